"""Fetching the next panel of weights from memory while the current one is in use."""

from __future__ import annotations

from ...dialects import expr, te
from ...dialects.expr import Size, flatten
from ...dialects.scalar.terms import Load
from ...dialects.targets import CACHE_LINE_BYTES
from ..analysis import factors
from . import Operand, Schedule, kernel_pass

# If more tiles than this read a panel, the first one's wait is too small a share to matter.
MAX_TILES = 64


@kernel_pass("prefetch-panels", scheduled=True)
def PrefetchPanels(s: Schedule) -> None:
    """Spread the fetching of a contraction's next panel over all the tiles that read this one.

        te.for i rows 6 {      te.for i rows 6 {
          te.for k {             te.for k {
            te.run %sum            te.prefetch %packed, offset = next + (i floordiv 6) * K + k
                                   te.run %sum

    Otherwise the first tile waits for memory, and memory is idle during the rest. A GPU has
    other warps to run meanwhile, and gets no prefetch.
    """
    if s.target.is_gpu or any(loop.prefetches for loop in te.loops_in(s.body())):
        return
    for stage in s.stages:
        for load in factors(stage) or ():
            if isinstance(load, Load) and load.source in s.kernel.arguments:
                path, is_large = (
                    s.loops(stage),
                    expr.hint(load.source.spec.nbytes) > s.target.l1_bytes,
                )
                if is_large and (offset := _next_panel(load, stage, path)) is not None:
                    s.prefetch(Operand(stage, load), path[-1], offset=offset)


def _next_panel(load: Load, stage: te.Stage, path: list[te.Loop]) -> Size | None:
    """The offset to fetch, if the reduction reads one dense panel and several tiles do so."""
    offset = flatten(load.index, load.source.shape)
    used = expr.variables(offset)
    lanes = [loop for loop in path if loop.kind == "lanes" and loop.axis in used]
    depth = expr.product(stage.reduced.values())
    if len(lanes) != 1 or load.operands or not isinstance(depth, int):
        return None
    width = load.source.shape[-1]
    step = flatten(tuple(map(expr.variable, stage.reduced)), tuple(stage.reduced.values()))
    start = offset - step * width - load.index[-1]
    if (
        not isinstance(width, int)
        or width > lanes[0].step
        or expr.variables(start) & {*stage.reduced}
    ):
        return None
    tile, tiles = _tile_number(stage, [loop for loop in path if loop.axis not in used])
    advance, size = expr.ceildiv(width, tiles), depth * width
    line = CACHE_LINE_BYTES // load.dtype.itemsize
    if isinstance(tiles, int) and not (1 < tiles <= MAX_TILES and expr.hint(advance) <= line):
        return None
    return start + size + tile * expr.ceildiv(size, tiles) + step * expr.minimum(advance, line)


def _tile_number(stage: te.Stage, loops: list[te.Loop]) -> tuple[Size, Size]:
    """Which of the tiles that read a panel the loops have reached, and how many there are.
    Tails do not prefetch."""
    walking = [loop for loop in loops if loop.kind != "by" and loop.axis in stage.axes]
    counts = tuple(
        expr.ceildiv(stage.axes[loop.axis] - max(loop.tails, default=0), loop.step)
        for loop in walking
    )
    numbers = [expr.variable(loop.axis) // loop.step for loop in walking]
    return flatten(numbers, counts), expr.product(counts)
