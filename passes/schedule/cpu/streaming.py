"""A large matrix times a few vectors, which takes as long as reading the matrix does.

Constant weights are packed for this. A matrix that is an input is read where it lies: for
`y[i, j] = sum(x[i, k] * w[j, k])` the lanes run along `k`. A core fetches ahead within each page
that it reads, so a tile takes rows of `w` that lie far apart, and the next tile the rows after
those. With 1,536 rows, the first tile has 0, 192, 384 and so on, and the second 1, 193, 385.
"""

from __future__ import annotations

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.te import Stage
from ....passes.analysis import Nest, factors, loads_of, work
from .packing import is_constant
from .reduction import reduce_together
from .tiling import Context, Plan, Tiling, arrange

# A core gets a fifth more from memory with this many streams than with one, and no more with more.
STREAMS = 8
# Each stream must have several pages.
MIN_STREAMED_BYTES = 2**18
# With more vectors it pays to transpose the matrix, and so to share its loads among them.
MAX_VECTORS = 6


def plan_streaming(nest: Nest, context: Context) -> Plan | None:
    """The nest must be the only one of its kernel."""
    stage = max(nest.reductions, key=work, default=None)
    if stage is None or (axis := _streamed_axis(stage, context)) is None:
        return None
    tiling, s = Tiling(rows={axis: STREAMS}), context.s
    lanes = max(s.target.registers // 2 // STREAMS, 1) * context.width(stage)

    def apply() -> None:
        s.permute(s.loop(nest.head, axis), STREAMS, expr.fixed(nest.axes[axis]) // STREAMS)
        *others, rows = tiling.apply(nest.head, nest.axes, context)
        arrange([rows, *others], nest.stages, context)
        for each in nest.reductions:
            reduce_together([each], Tiling(dict.fromkeys(each.reduced, lanes)), context)

    is_alike = all(each.reduced == stage.reduced for each in nest.reductions)
    return Plan(tiling, apply) if is_alike else None


def _streamed_axis(stage: Stage, context: Context) -> str | None:
    """The axis of the matrix's rows."""
    pair = factors(stage)
    if not pair or len(stage.reduced) != 1 or expr.symbols(*stage.all_axes.values()):
        return None
    ((depth, length),) = stage.reduced.items()
    if any(load.stride(depth) != 1 for load in loads_of(pair, stage.bounds())):
        return None
    for matrix, vectors in (pair, pair[::-1]):
        own = terms.free_variables([matrix]) & stage.axes.keys()
        if len(own) != 1 or not own.isdisjoint(terms.free_variables([vectors])):
            continue
        rows, dtype = expr.fixed(stage.axes[axis := min(own)]), terms.unconverted(matrix).dtype
        is_large = rows * expr.fixed(length) * dtype.itemsize >= MIN_STREAMED_BYTES
        is_few = expr.fixed(stage.size) <= MAX_VECTORS * rows
        is_plain = dtype.is_float and not is_constant(matrix, context)
        if is_large and is_few and is_plain and rows % STREAMS == 0:
            return axis
    return None
