"""Several nests in one loop over their shared axes.

A group of threads takes a slice through each nest in turn, and what passes between them stays in
shared memory. In a softmax of `x[i, j]` along `j`, a warp takes each `x[i, :]`.
"""

from __future__ import annotations

import math
from dataclasses import replace

from ....dialects import expr
from ....dialects.expr import Size
from ....dialects.targets import WARP_THREADS
from ....passes.analysis import Nest, work
from .injective import schedule_injective
from .matrix_vector import has_few_vectors, matrix_vector_shape, schedule_matrix_vector
from .reduction import MIN_TERMS, schedule_reduction
from .spreading import (
    BLOCK_THREADS,
    SECTOR_ELEMENTS,
    Context,
    bound,
    main_load,
    ordered,
    power_above,
    spread,
    threads_for,
)

# A slice of up to this many elements is one warp's, which needs no shared memory to reduce it.
MAX_WARP_SLICE = 1024
# Smaller blocks than usual, as each slice keeps its stages in shared memory.
SLICE_BLOCK_THREADS = 128


def schedule_nest(nest: Nest, threads: int | None, context: Context) -> None:
    """Hand a nest to its family, with the `threads` of one slice, or `None` for a whole grid."""
    s = context.s
    if axis := s.kernel.serial_axis(nest.head):
        across = context.extents({a: size for a, size in nest.axes.items() if a != axis})
        return s.reorder(
            *bound(s, nest.head, spread(across, threads or 1)), s.loop(nest.head, axis)
        )
    if not nest.reductions:
        return schedule_injective(nest.head, threads, context)
    shape = matrix_vector_shape(nest, context) if threads is None else None
    if shape and has_few_vectors(shape, context):
        return schedule_matrix_vector(nest, shape, context)
    return schedule_reduction(nest, threads, context)


def schedule_shared_loops(nests: list[Nest], shared: dict[str, Size], context: Context) -> None:
    extents = context.extents(shared)
    slices = max(math.prod(extents.values()), 1)
    heaviest = max(nests, key=lambda nest: (nest.has_contraction, nest.work))
    threads = _threads_of_a_slice(nests, shared, context)
    together = min(threads_for(slices * threads, shared, context), SLICE_BLOCK_THREADS)
    load = main_load(max(heaviest.stages, key=work))
    shares = spread(ordered(extents, load), max(together // threads, 1))
    for nest in nests:
        bound(context.s, nest.head, shares)
    sizes = {share.axis: 1 for share in shares}
    context.s.join_nests([context.s.block(nest.head, sizes) for nest in nests])
    for nest in nests:
        schedule_nest(nest, threads, replace(context, outer_axes=frozenset(shared)))


def _threads_of_a_slice(nests: list[Nest], shared: dict[str, Size], context: Context) -> int:
    stages = [s for nest in nests for s in nest.stages if not context.s.kernel.serial_axis(s)]
    if not stages:
        return 1
    heaviest = max(stages, key=work)
    length = expr.product([size for axis, size in heaviest.all_axes.items() if axis not in shared])
    threads = power_above(expr.hint(length) / MIN_TERMS)
    long = [axis for axis, size in shared.items() if expr.hint(size) >= SECTOR_ELEMENTS]
    if (load := main_load(heaviest)) and load.consecutive_axis(long):
        return min(threads, WARP_THREADS // SECTOR_ELEMENTS)
    if not shared and expr.symbols(length):
        return BLOCK_THREADS
    is_short = shared and expr.hint(length) <= MAX_WARP_SLICE
    return min(threads, WARP_THREADS if is_short else BLOCK_THREADS)
