"""Several nests in turn, by a group of threads for each of the rows that they share."""

from __future__ import annotations

import math
from dataclasses import replace

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.targets.target import WARP_THREADS
from ....dialects.te import Loop, Stage
from ...analysis.nests import Nest, work
from ..cpu.tiling import Context, nested
from .contraction import contraction_loops, sides_of
from .injective import injective_loops
from .reduction import MIN_TERMS, reduction_loops
from .spreading import (
    BLOCK_THREADS,
    SECTOR_ELEMENTS,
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


def nest_loops(nest: Nest, threads: int | None, context: Context) -> list[Loop | Stage]:
    """The loops of the nest's family, for a group of `threads` or else for a whole kernel."""
    if axis := context.kernel.serial_axis(nest.head):
        across = context.extents({a: size for a, size in nest.axes.items() if a != axis})
        return nested([*spread(across, threads or 1), Loop(axis)], [nest.head])
    if not nest.reductions:
        return injective_loops(nest.head, threads, context)
    # Staging takes the whole block.
    has_block = threads is None or any(step > 1 for step in context.blocks.values())
    if has_block and (sides := sides_of(nest, context)):
        return contraction_loops(nest, sides, threads, context)
    return reduction_loops(nest, threads, context)


def schedule_rows(
    nests: list[Nest], shared: dict[str, Size], context: Context
) -> list[Loop | Stage]:
    extents, blocks = context.extents(shared), dict.fromkeys(shared, 1)
    rows = max(math.prod(extents.values()), 1)
    heaviest = max(nests, key=lambda nest: (nest.has_contraction, nest.work))
    sides = sides_of(heaviest, context)
    if tiled := [axis for side in sides or () for axis in side if axis in shared]:
        row = sum(expr.hint(nest.head.size) for nest in nests[:-1]) // rows
        fits = WARP_THREADS * row <= MAX_BLOCK_ELEMENTS
        blocks[tiled[-1]] = step = WARP_THREADS if fits else WARP_THREADS // 2
        outer = [Loop(axis, "by", step) if axis == tiled[-1] else Loop(axis) for axis in shared]
        threads = ROW_BLOCK_THREADS
    else:
        threads = _threads_of_a_row(nests, shared, context)
        together = min(threads_for(rows * threads, shared), ROW_BLOCK_THREADS)
        load = main_load(max(heaviest.stages, key=work))
        outer = spread(ordered(extents, load), max(together // threads, 1))
    context = replace(context, blocks=blocks)
    return nested(outer, [node for nest in nests for node in nest_loops(nest, threads, context)])


def _threads_of_a_row(nests: list[Nest], shared: dict[str, Size], context: Context) -> int:
    stages = [s for nest in nests for s in nest.stages if not context.kernel.serial_axis(s)]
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
