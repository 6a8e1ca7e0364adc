"""A product with so few columns that lanes along them would stay mostly empty.

In `z[i, j] = sum(a[i, k] * b[k, j])` each column of `b` is copied into a row. The lanes then run
along `k`, and each result is a dot product:

    for each block of i, for j
      copy b[k, j] to panel[k]
      for each tile of i
        for k in lanes: multiply and add
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.te import Stage
from ....passes.analysis import Nest, factors, in_memory_order, loads_of
from ....passes.schedule import Operand
from .reduction import LANE_REDUCTION_COST, reduce_together
from .tiling import Context, Plan, Tiling

# Eight accumulators keep the multiply-adds busy, and four rows share each load of the copy.
TILE_ROWS, TILE_VECTORS = 4, 2
# Of a multiply-add in that tile, with its loads, as `contraction.py` counts.
PRODUCT_COST = 2.2
# Each block copies each column again, an element at a time, and is a task for a thread.
BLOCK_ROWS = 64


def plan_dots(nest: Nest, context: Context) -> Plan | None:
    stage = nest.reductions[0]
    if context.blocks or len(nest.reductions) > 1 or not (pair := _operands(stage)):
        return None
    (depth,), width = stage.reduced, context.width(stage)
    matrix, narrow = (terms.free_variables([load]) for load in pair)
    order = in_memory_order(stage.axes, loads_of(pair[:1], stage.bounds())[0])
    rows, columns = ([a for a in order if a not in used] for used in (narrow, matrix))
    if not rows or not 1 < math.prod(expr.hint(stage.axes[axis]) for axis in columns) < width:
        return None
    batches, row = [axis for axis in order if axis not in rows + columns], rows[-1]
    is_free = pair[1].source in context.s.constants

    def cost(case: Mapping[str, int]) -> float:
        each = math.ceil(case[depth] / width) * PRODUCT_COST + LANE_REDUCTION_COST
        copies = 0 if is_free else math.ceil(case[row] / BLOCK_ROWS) * case[depth]
        return math.prod(case[a] for a in stage.axes if a != row) * (case[row] * each + copies)

    def apply() -> None:
        s = context.s
        loops = Tiling(rows={row: TILE_ROWS}).apply(nest.head, batches + rows, context)
        s.reorder(*loops, *(across := [s.loop(nest.head, axis) for axis in columns]))
        block, tiles = s.split(loops[-1], BLOCK_ROWS)
        s.reorder(*loops[:-1], block, *across, tiles)
        s.pack(Operand(stage, pair[1]), across[-1], [*batches, *columns, depth])
        reduce_together([stage], Tiling({depth: TILE_VECTORS * width}), context)

    return Plan(Tiling({}, {row: TILE_ROWS}, list(map(cost, context.cases(stage)))), apply)


def _operands(stage: Stage) -> list[terms.Load] | None:
    """Two plain loads of floats, of which only the first is consecutive along the sum."""
    loads = [f for f in factors(stage) or () if isinstance(f, terms.Load) and not f.operands]
    if len(loads) != 2 or len(stage.reduced) != 1 or not loads[0].dtype.is_float:
        return None
    (depth,) = stage.reduced
    is_strided = {x: loads_of([x], stage.bounds())[0].stride(depth) != 1 for x in loads}
    is_mixed = len(set(is_strided.values())) == 2
    uses_depth = all(depth in terms.free_variables([load]) for load in loads)
    return sorted(loads, key=lambda load: is_strided[load]) if is_mixed and uses_depth else None
