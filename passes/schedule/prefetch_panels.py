"""Fetching the next panel of weights from memory while the current one is in use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp

from ...dialects import te
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import flatten
from ...dialects.core.sizes.expr import Size
from ...dialects.scalar.terms import Load
from ...dialects.targets.target import CACHE_LINE_BYTES, target_of
from ...dialects.te.kernel import Path, placements
from ..analysis.nests import factors
from ..rewriting.base import Pass
from ..rewriting.kernels import replace_kernel

# If more tiles than this read a panel, the first one's wait is too small a share to matter.
MAX_TILES = 64


@dataclass(frozen=True)
class PrefetchPanels(Pass):
    """Spread the fetching of a contraction's next panel over all the tiles that read this one.

        te.for i rows 6 {      te.for i rows 6 {
          te.for k {             te.for k {
            te.run %sum            te.prefetch %packed, offset = next + (i floordiv 6) * K + k
                                   te.run %sum

    Otherwise the first tile waits for memory, and memory is idle during the rest. A GPU has
    other warps to run meanwhile, and gets no prefetch.
    """

    name = "prefetch-panels"
    needs_target: ClassVar[bool] = True

    def run(self, module: ModuleOp) -> None:
        target = target_of(module)
        if target.is_gpu:
            return
        for op in [op for op in module.ops if isinstance(op, te.KernelOp) and op.is_scheduled]:
            if any(isinstance(inner, te.PrefetchOp) for inner in op.walk()):
                continue
            kernel = op.read()
            found = [
                (path[-1], load.source, offset)
                for stage, path in placements(kernel.schedule or [])
                for load in factors(stage) or ()
                if isinstance(load, Load) and load.source in kernel.arguments
                if expr.hint(load.source.spec.nbytes) > target.l1_bytes
                if (offset := _next_panel(load, stage, path)) is not None
            ]
            for loop, source, offset in found:
                loop.prefetches.append((source, offset))
            if found:
                replace_kernel(op, [kernel])


def _next_panel(load: Load, stage: te.Stage, path: Path) -> Size | None:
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
