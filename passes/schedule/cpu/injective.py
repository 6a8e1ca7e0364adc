"""The injective family: each element on its own, as many at once as the registers hold.

Each axis is tried as the lanes, and the one whose loads and stores cost least wins. Where an access
runs across the lanes, as in a transpose, the tile becomes a square that is transposed in registers.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.te import Stage
from ....passes.analysis import (
    TRANSPOSE_COST,
    Access,
    Nest,
    in_memory_order,
    is_window,
    loads_of,
    stores_of,
)
from .tiling import Context, Plan, Tiling, arrange
from .versions import for_long_sizes

# An instruction's result is ready after about four cycles, so that many vectors are interleaved.
VECTORS_IN_FLIGHT = 4
# A short axis is taken whole, up to this many vectors, which saves a copy of the code for its tail.
MAX_VECTORS = 7
# A vector that is only partly used needs a masked store, which costs about this many plain ones.
MASK_COST = 4


def plan_injective(nest: Nest, context: Context) -> Plan:
    stage = nest.head
    stores = stores_of(stage, context.s.kernel)
    accesses = loads_of(stage.values, stage.bounds()) + stores
    tiling = choose_lanes(stage, stage.axes, accesses, context)
    if len(tiling.lanes) == 1:
        (axis,) = tiling.lanes
        # An open axis may be short. Idle vectors cost most in a scatter, and in a peeled loop,
        # which gets no tails.
        is_wasteful = stores[0].stride(axis) != 1 or axis in _broken_axes(stage)
        if is_wasteful and expr.symbols(stage.axes[axis]):
            tiling = replace(tiling, lanes={axis: context.width(stage)})
    order = in_memory_order(stage.axes, stores[0])
    return Plan(tiling, lambda: arrange(tiling.apply(stage, order, context), [stage], context))


def choose_lanes(
    stage: Stage, axes: Mapping[str, expr.Size], accesses: Sequence[Access], context: Context
) -> Tiling:
    """The cheapest tile over `axes`. Its cost is that of the whole stage."""
    extents, width = context.extents(axes), context.width(stage)
    arithmetic = terms.cost([*stage.values, *stage.merge_terms()])
    cases = context.cases(stage)
    tilings = [Tiling(costs=[_cost(case, {}, arithmetic + len(accesses), 1) for case in cases])]
    for lanes in _candidates(axes, extents, width, _vectors(stage.values, context)):
        if len(lanes) > 1 and list(lanes)[-1] in _broken_axes(stage):
            continue
        others = [axis for axis in extents if axis not in lanes and extents[axis] >= width // 2]
        # A tile has one axis of rows, so only the accesses along that one are transposed.
        across = [a for a in accesses if a.cost(lanes, others, width) == TRANSPOSE_COST]
        row_axis = across[0].consecutive_axis(others) if across and len(lanes) == 1 else None
        rows = {row_axis: width} if row_axis else {}
        each = arithmetic + sum(access.cost(lanes, [*rows], width) for access in accesses)
        costs = [_cost(case, lanes, each, width) for case in cases]
        tilings.append(Tiling(dict.fromkeys(lanes, width) if rows else lanes, rows, costs))
    return for_long_sizes(min(tilings, key=lambda tiling: tiling.cost), tilings, stage, context)


def _cost(extents: Mapping[str, int], lanes: Iterable[str], each: float, width: int) -> float:
    """The cost of a whole stage, where `each` is that of one vector."""
    run = max(math.prod(extents[axis] for axis in lanes), 1)
    each_run = math.ceil(run / width) * each + MASK_COST * bool(run % width)
    return math.prod(extents.values()) / run * each_run


def _broken_axes(stage: Stage) -> set[str]:
    """The axes that are peeled or read through a window, so that no vector can span two rows."""
    guards = [term.data for term in terms.in_order(stage.values) if isinstance(term, terms.Guard)]
    windows = [i for load in stage.loads() for i in load.index if is_window(i, stage)]
    return set(expr.variables(*guards, *windows)) & stage.axes.keys()


def _candidates(
    axes: Mapping[str, expr.Size], extents: Mapping[str, int], width: int, vectors: int
) -> Iterator[dict[str, int]]:
    """Each axis alone, and each short one together with another, so that `[N, 3]` fills vectors."""
    for axis, extent in reversed(list(extents.items())):
        is_static = isinstance(axes[axis], int)
        is_short = is_static and extent <= min(MAX_VECTORS, 2 * vectors) * width
        yield {axis: max(extent, 1) if is_short else vectors * width}
        runs = width // math.gcd(extent, width)
        if is_static and 1 < extent == axes[axis] and 1 < runs <= MAX_VECTORS * width // extent:
            runs *= max(vectors * width // (runs * extent), 1)
            yield from ({outer: runs, axis: extent} for outer in extents if outer != axis)


def _vectors(values: Sequence[Term], context: Context) -> int:
    """Fewer vectors are in flight when more values are alive at once."""
    ordered = [term for term in terms.in_order(values) if not isinstance(term, terms.Constant)]
    last_use = {operand: term for term in ordered for operand in term.operands}
    alive: set[Term] = set()
    most = 1
    for term in ordered:
        alive -= {operand for operand in term.operands if last_use[operand] is term}
        alive.add(term)
        most = max(most, len(alive))
    return max(min(VECTORS_IN_FLIGHT, context.s.target.registers // most), 1)
