"""Fetching the next panel of weights from memory while the current one is in use."""

from __future__ import annotations

from ...dialects import expr, te
from ...dialects.expr import Size, flatten
from ...dialects.scalar import terms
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

    Otherwise the first tile waits for memory, and memory is idle during the rest. If the panel is
    decoded into a copy, what is fetched is the stored one. A GPU has other warps to run meanwhile,
    and gets no prefetch.
    """
    if s.target.is_gpu or any(loop.prefetches for loop in te.loops_in(s.body())):
        return
    for stage in filter(factors, s.stages):
        path = s.loops(stage)
        for reader, load in _stored_operands(s, stage):
            is_large = expr.hint(load.source.spec.nbytes) > s.target.l1_bytes
            for loops in _places(s, path) if is_large else ():
                if (offset := _next_panel(load, stage, loops)) is not None:
                    s.prefetch(Operand(reader, load), loops[-1], offset=offset)
                    break


def _places(s: Schedule, path: list[te.Loop]) -> list[list[te.Loop]]:
    """The sum of one block is short, so the loop over the blocks may come often enough."""
    others = [node for node in s.body(s.parent(path[-1])) if isinstance(node, te.Stage)]
    is_block = len(path) > 1 and any(path[-2].axis in each.reduced for each in others)
    return [path[:-1], path] if is_block else [path]


def _stored_operands(s: Schedule, stage: te.Stage) -> list[tuple[te.Stage, Load]]:
    """The loads of arguments behind each factor. Of several, the largest is the panel."""
    producers, found = s.kernel.producers(), list[tuple[te.Stage, Load]]()
    for factor in factors(stage) or ():
        loads = [(stage, load) for load in terms.loads([factor])]
        copies = [producers[load.source] for _, load in loads if load.source in producers]
        loads += [(copy, load) for copy in copies if not copy.combiner for load in copy.loads()]
        loads = [(reader, load) for reader, load in loads if load.source in s.kernel.arguments]
        found += sorted(loads, key=lambda pair: -expr.hint(pair[1].source.spec.nbytes))[:1]
    return found


def _next_panel(load: Load, stage: te.Stage, path: list[te.Loop]) -> Size | None:
    """The offset to fetch, if the load reads one dense panel and several tiles use that."""
    used, shape = expr.variables(*load.index), load.source.shape
    kept = [loop for loop in path if loop.axis in stage.axes and loop.kind != "by"]
    lanes = [loop for loop in kept if loop.kind == "lanes" and loop.axis in used]
    if len(lanes) != 1 or load.operands:
        return None
    outer = {loop.axis for loop in kept[: kept.index(lanes[0]) + 1]}
    # The panel is the last axes of its tensor, from the first that the sum walks.
    first = next((n for n, i in enumerate(load.index) if expr.variables(i) - outer), len(shape))
    across = [n for n in range(first, len(shape)) if expr.variables(load.index[n]) & outer]
    size, is_strip = expr.product(shape[first:]), len(across) == 1
    if not (isinstance(size, int) and is_strip and expr.fixed(shape[across[0]]) <= lanes[0].step):
        return None
    start = flatten((*load.index[:first], *[0] * (len(shape) - first)), shape)
    sharing = [loop for loop in kept if loop.axis not in used]
    tile, tiles = _number(stage, sharing)
    walking = [loop for loop in path if loop.axis not in outer and loop not in sharing]
    step, steps = _number(stage, walking)
    advance, line = expr.ceildiv(size, tiles * steps), CACHE_LINE_BYTES // load.dtype.itemsize
    if isinstance(tiles, int) and not (1 < tiles <= MAX_TILES and expr.hint(advance) <= line):
        return None
    return start + size + tile * expr.ceildiv(size, tiles) + step * expr.minimum(advance, line)


def _number(stage: te.Stage, loops: list[te.Loop]) -> tuple[Size, Size]:
    """Which iteration the loops have reached, and how many there are. Tails do not prefetch."""
    walking = [loop for loop in loops if loop.kind != "by" and loop.axis in stage.all_axes]
    counts = tuple(
        expr.ceildiv(stage.all_axes[loop.axis] - max(loop.tails, default=0), loop.step)
        for loop in walking
    )
    numbers = [expr.variable(loop.axis) // loop.step for loop in walking]
    return flatten(numbers, counts), expr.product(counts)
