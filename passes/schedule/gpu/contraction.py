"""The contraction family: tiles of the operands pass through shared memory.

A block of 16 by 16 threads, each with a register tile of 4 by 4, computes 64 by 64 results. For
every 8 steps of the reduction it copies 64 by 8 elements of each operand to shared memory, where
16 threads read each of them.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.targets import WARP_THREADS
from ....dialects.te import Stage
from ....passes.analysis import Nest, factors, loads_of, work
from ....passes.schedule import Operand
from .spreading import (
    BLOCK_THREADS,
    MAX_LANES,
    MAX_TILE_COST,
    SECTOR_ELEMENTS,
    Context,
    Share,
    bound,
    power_above,
    power_below,
    spread,
    store_order,
)
from .staging import can_stage, stage_operand

# An operand that lies along the reduced axis is read a sector at a time.
DEPTH = SECTOR_ELEMENTS
# It is then written to shared memory transposed. With this pad its rows are in different banks,
# and still aligned for vector loads.
PAD = 4
COLUMN_THREADS = 16
# With fewer rows, columns or terms than this, too little is used again to pay for the barriers.
MIN_EXTENT = 8
# Eight rows a thread save a third of the reads of shared memory, where that leaves enough blocks.
ROWS, TALL_ROWS = 4, 8
# The accumulators of all the nest's reductions, as 32-bit registers.
MAX_ACCUMULATORS = 64


class Sides(NamedTuple):
    """The kept axes that only one factor has. The stores run along the columns if they can."""

    rows: dict[str, int]
    columns: dict[str, int]


def sides_of(nest: Nest, context: Context) -> Sides | None:
    """Those of the nest's heaviest contraction, if it has one that is worth tiles."""
    stage = max(filter(factors, nest.reductions), key=work, default=None)
    if stage is None:
        return None
    kept = store_order(nest.head, context.extents(nest.axes), context.s.kernel)
    first, second = (terms.free_variables([factor]) for factor in stage.values[0].operands)
    sides = [
        {a: n for a, n in kept.items() if a in own} for own in (first - second, second - first)
    ]
    sizes = [math.prod(side.values()) for side in (*sides, context.extents(stage.reduced))]
    if min(sizes) < MIN_EXTENT:
        return None
    return Sides(*sorted(sides, key=lambda side: list(kept).index(list(side)[-1])))


def has_enough_blocks(nest: Nest, sides: Sides, context: Context) -> bool:
    """Whether tiles for a whole kernel would keep enough of the GPU busy. An open size may."""
    if not isinstance(nest.head.size, int):
        return True
    tile = {share.axis: share.step * share.threads for share in _shares(nest, sides, None, context)}
    blocks = math.prod(math.ceil(n / tile.get(a, 1)) for a, n in context.extents(nest.axes).items())
    itemsize = max(stage.values[0].dtype.itemsize for stage in nest.reductions)
    return context.costs.is_worth_staging(sum(map(work, nest.reductions)), max(blocks, 1), itemsize)


def schedule_contraction(nest: Nest, sides: Sides, threads: int | None, context: Context) -> None:
    s, shares = context.s, _shares(nest, sides, threads, context)
    tile = {share.axis: share.step * share.threads for share in shares if share.threads > 1}
    tile = {axis: min(size, context.blocks.get(axis, size)) for axis, size in tile.items()}
    kept = store_order(nest.head, context.extents(nest.axes), s.kernel)
    loops = [s.loop(nest.head, axis) for axis in kept]
    outer = [s.split(each, tile[each.axis])[0] if each.axis in tile else each for each in loops]
    s.reorder(*outer, *[each for each in bound(s, nest.head, shares) if each.threads > 1])
    for stage in nest.reductions:
        _reduce(stage, sides, tile, math.prod(share.threads for share in shares), context)


def _shares(nest: Nest, sides: Sides, threads: int | None, context: Context) -> list[Share]:
    height, width = (math.prod(side.values()) for side in sides)
    last_row, last_column = (list(side.values())[-1] for side in sides)
    words = sum(max(stage.values[0].dtype.itemsize // 4, 1) for stage in nest.reductions)
    epilogue = max(terms.cost(nest.head.values), 1)
    elements = power_below(min(MAX_ACCUMULATORS / words, MAX_TILE_COST / epilogue))
    lanes = power_below(min(MAX_LANES, last_column, width / MIN_EXTENT, elements))
    across = min(COLUMN_THREADS, power_above(width / lanes))
    threads = threads or min(max(power_above(height / ROWS) * across, WARP_THREADS), BLOCK_THREADS)
    down = threads // across
    is_large = expr.hint(nest.head.size) >= context.costs.workers * threads * TALL_ROWS * lanes
    most = min(TALL_ROWS if is_large else ROWS, elements // lanes, power_above(last_row))
    rows = power_below(min(most, power_above(height) / down))
    *outer, last = spread(sides.rows, down, rows)
    return [*outer, last._replace(has_rows=True), *spread(sides.columns, across, lanes)]


def _reduce(
    stage: Stage, sides: Sides, tile: dict[str, int], threads: int, context: Context
) -> None:
    """Stage each factor of a reduction that has only rows or only columns."""
    s, extents = context.s, context.extents(stage.reduced)
    accesses = loads_of(stage.values, stage.bounds())

    def merit(axis: str) -> tuple[int, bool]:
        return min(extents[axis], DEPTH), any(access.stride(axis) == 1 for access in accesses)

    staged: list[Term] = []
    deep = max(extents, key=merit, default="")
    layout = [deep, *(a for a in stage.all_axes if a != deep and a not in tile), *tile]
    for factor in dict.fromkeys(factors(stage) or ()):
        used = terms.free_variables([factor])
        has_one_side = used.isdisjoint(sides.rows) != used.isdisjoint(sides.columns)
        if deep in used and has_one_side and can_stage(factor, s.kernel):
            staged.append(factor)
    if staged:
        steps = s.split(s.loop(stage, deep), DEPTH)
        s.reorder(*[s.loop(stage, axis) for axis in extents if axis != deep], *steps)
        for factor in staged:
            blocks = tile | {deep: DEPTH}
            stage_operand(s, Operand(stage, factor), steps[0], layout, blocks, threads, PAD)
