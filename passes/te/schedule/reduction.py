"""The reduction family: lanes along the reduced axis or across it, whichever moves less."""

from __future__ import annotations

import math

from ....dialects.te import Loop, Stage
from ..nests import Nest, work
from .access import loads_of, stores_of
from .injective import choose_lanes, in_memory_order
from .tiling import Context, Tiling, nested, peeled

# The shuffles and additions that combine the lanes of a tile, and their waiting for each other.
LANE_REDUCTION_COST = 12


def schedule_reduction(nest: Nest, context: Context) -> tuple[Tiling, list[Loop | Stage]]:
    heaviest = max(nest.reductions, key=work)
    accesses = loads_of(heaviest.values, heaviest.bounds())
    kept = choose_lanes(heaviest, nest.axes, accesses, context)
    results = math.prod(context.extents(nest.axes).values())
    along_cost = _along(heaviest, context).cost + results * LANE_REDUCTION_COST
    is_along = along_cost < kept.cost
    if is_along:
        kept = Tiling(cost=along_cost)
    body: list[Loop | Stage] = []
    for stage in nest.reductions:
        body += reduction_loops(stage, _along(stage, context) if is_along else Tiling(), context)
    if not nest.head.combiner:
        body.append(nest.head)
    order = in_memory_order(nest.axes, stores_of(nest.head, context.kernel)[0])
    return kept, nested(peeled(kept.loops(order, context), nest.stages, context), body)


def reduction_loops(stage: Stage, tiling: Tiling, context: Context) -> list[Loop | Stage]:
    return nested(peeled(tiling.loops(stage.reduced, context), [stage], context), [stage])


def _along(stage: Stage, context: Context) -> Tiling:
    """Several vectors of lanes are several accumulators."""
    return choose_lanes(stage, stage.reduced, loads_of(stage.values, stage.bounds()), context)
