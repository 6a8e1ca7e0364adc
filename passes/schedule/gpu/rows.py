"""Several nests in turn, by a group of threads for each of the rows that they share."""

from __future__ import annotations

import math
from dataclasses import replace

from braze.dialects import expr
from braze.dialects.expr import Size
from braze.dialects.targets import (
    WARP_THREADS,
)
from braze.passes.analysis import (
    Nest,
    work,
)

from .contraction import schedule_contraction, sides_of
from .injective import schedule_injective
from .reduction import MIN_TERMS, schedule_reduction
from .spreading import (
    BLOCK_THREADS,
    SECTOR_ELEMENTS,
    Context,
    Share,
    bound,
    main_load,
    ordered,
    power_above,
    spread,
    threads_for,
)

# A row of up to this many elements is one warp's, which needs no shared memory to reduce it.
MAX_WARP_ROW = 1024
# Smaller blocks than usual, as each row keeps its stages in shared memory.
ROW_BLOCK_THREADS = 128
# A block of contractions takes a warp's worth of rows, or half as many if they would have more
# elements than this, and so leave the tiles no shared memory.
MAX_BLOCK_ELEMENTS = 10 * 1024


def schedule_nest(nest: Nest, threads: int | None, context: Context) -> None:
    """In the way of the nest's family, for a group of `threads` or else for a whole kernel."""
    s = context.s
    if axis := s.kernel.serial_axis(nest.head):
        across = context.extents({a: size for a, size in nest.axes.items() if a != axis})
        return s.reorder(
            *bound(s, nest.head, spread(across, threads or 1)), s.loop(nest.head, axis)
        )
    if not nest.reductions:
        return schedule_injective(nest.head, threads, context)
    # Staging takes the whole block.
    has_block = threads is None or any(step > 1 for step in context.blocks.values())
    if has_block and (sides := sides_of(nest, context)):
        return schedule_contraction(nest, sides, threads, context)
    return schedule_reduction(nest, threads, context)


def schedule_rows(nests: list[Nest], shared: dict[str, Size], context: Context) -> None:
    extents, blocks = context.extents(shared), dict.fromkeys(shared, 1)
    rows = max(math.prod(extents.values()), 1)
    heaviest = max(nests, key=lambda nest: (nest.has_contraction, nest.work))
    sides = sides_of(heaviest, context)
    if tiled := [axis for side in sides or () for axis in side if axis in shared]:
        row = sum(expr.hint(nest.head.size) for nest in nests[:-1]) // rows
        fits = WARP_THREADS * row <= MAX_BLOCK_ELEMENTS
        blocks[tiled[-1]] = WARP_THREADS if fits else WARP_THREADS // 2
        shares, threads = [Share(axis) for axis in shared], ROW_BLOCK_THREADS
    else:
        threads = _threads_of_a_row(nests, shared, context)
        together = min(threads_for(rows * threads, shared), ROW_BLOCK_THREADS)
        load = main_load(max(heaviest.stages, key=work))
        shares = spread(ordered(extents, load), max(together // threads, 1))
    for nest in nests:
        bound(context.s, nest.head, shares)
    sizes = {share.axis: blocks[share.axis] for share in shares}
    context.s.join_nests([context.s.block(nest.head, sizes) for nest in nests])
    for nest in nests:
        schedule_nest(nest, threads, replace(context, blocks=blocks))


def _threads_of_a_row(nests: list[Nest], shared: dict[str, Size], context: Context) -> int:
    stages = [s for nest in nests for s in nest.stages if not context.s.kernel.serial_axis(s)]
    if not stages:
        return 1
    heaviest = max(stages, key=work)
    row = expr.product([size for axis, size in heaviest.all_axes.items() if axis not in shared])
    threads = power_above(expr.hint(row) / MIN_TERMS)
    long = [axis for axis, size in shared.items() if expr.hint(size) >= SECTOR_ELEMENTS]
    if (load := main_load(heaviest)) and load.consecutive_axis(long):
        return min(threads, WARP_THREADS // SECTOR_ELEMENTS)
    if not shared and expr.symbols(row):
        return BLOCK_THREADS
    is_short = shared and expr.hint(row) <= MAX_WARP_ROW
    return min(threads, WARP_THREADS if is_short else BLOCK_THREADS)
