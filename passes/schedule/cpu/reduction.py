"""The reduction family: lanes along the reduced axis or across it, whichever moves less.

For `y[i] = sum(x[i, k])` the lanes run along `k`, and are added together at the end. For
`y[j] = sum(x[k, j])` they run along `j`, and each lane is a result of its own.
"""

from __future__ import annotations

import math
from dataclasses import replace

from ....dialects.scalar import terms
from ....dialects.te import Stage
from ....passes.analysis import Access, Nest, in_memory_order, loads_of, stores_of, work
from .injective import choose_lanes
from .tiling import Context, Plan, Tiling, arrange

# The shuffles and additions that combine the lanes of a tile, and their waiting for each other.
LANE_REDUCTION_COST = 12
# Further rows save few loads, and each needs accumulators of its own.
MAX_ROWS = 4
# The end of an open axis is loaded through masks, which is slow. So a tile that can have rows is
# this narrow along one, and has more of them instead.
MAX_OPEN_VECTORS = 2


def plan_reduction(nest: Nest, context: Context) -> Plan:
    heaviest = max(nest.reductions, key=work)
    accesses = loads_of(heaviest.values, heaviest.bounds())
    kept = choose_lanes(heaviest, nest.axes, accesses, context)
    results = [math.prod(case.get(a, 1) for a in nest.axes) for case in context.cases(heaviest)]
    along = _along(heaviest, context)
    fold = _fold_cost(heaviest, along)
    folded = Tiling(costs=[cost + n * fold for cost, n in zip(along.costs, results, strict=True)])
    if is_along := folded.cost < kept.cost:
        kept = folded
    lanes = along.lanes if is_along else kept.lanes
    order = in_memory_order(nest.axes, stores_of(nest.head, context.s.kernel)[0])
    inner = {stage: _along(stage, context) if is_along else Tiling() for stage in nest.reductions}
    # A tile that transposes has its rows already, whether along a kept axis or a reduced one.
    if not any(tiling.rows for tiling in (kept, *inner.values())):
        most = MAX_OPEN_VECTORS * context.width(heaviest)
        narrow = {
            a: n if isinstance(nest.axes[a], int) or len(kept.lanes) > 1 else min(n, most)
            for a, n in kept.lanes.items()
        }
        if rows := _rows(heaviest, order, narrow or lanes, accesses, context):
            kept = replace(kept, lanes=narrow, rows=rows)

    def apply() -> None:
        arrange(kept.apply(nest.head, order, context), nest.stages, context)
        for stage, tiling in inner.items():
            reduce_together([stage], tiling, context)

    return Plan(kept, apply)


def reduce_together(stages: list[Stage], tiling: Tiling, context: Context) -> None:
    """One loop nest over the reduced axes, which the stages have in common."""
    nests = [tiling.apply(stage, stage.reduced, context) for stage in stages]
    context.s.join_nests(nests)
    arrange(nests[0], stages, context)


def _along(stage: Stage, context: Context) -> Tiling:
    """The tile with its lanes along the reduced axes. Each vector of it is an accumulator."""
    return choose_lanes(stage, stage.reduced, loads_of(stage.values, stage.bounds()), context)


def _fold_cost(stage: Stage, along: Tiling) -> float:
    """Of combining the lanes of one result. Each halving takes a merge once more."""
    halvings = math.log2(math.prod(along.lanes.values()))
    return LANE_REDUCTION_COST + halvings * terms.cost(stage.merge_terms())


def _rows(
    stage: Stage, order: list[str], lanes: dict[str, int], accesses: list[Access], context: Context
) -> dict[str, int]:
    """Several results at once, along an axis where they share a load, as in a depthwise conv."""
    extents = context.extents(stage.axes)
    vectors = math.ceil(math.prod(lanes.values()) / context.width(stage))
    rows = min(MAX_ROWS, context.s.target.registers // 2 // vectors)
    vectors_read = [a for a in accesses if a.varies_along(lanes)]
    # Where the lanes are results, a broadcast is worth sharing too: it changes with every term.
    is_across = lanes.keys() <= stage.axes.keys()
    shareable = [
        a for a in accesses if a in vectors_read or (is_across and a.varies_along(stage.reduced))
    ]
    for axis in reversed([axis for axis in order if axis in extents and axis not in lanes]):
        # If the data gives each row's address, several rows need a gather, and one only a load.
        if any(axis in a.scattered and a.scattered.isdisjoint(lanes) for a in vectors_read):
            continue
        if rows > 1 and any(a.stride(axis) == 0 for a in shareable):
            return {axis: rows}
    return {}
