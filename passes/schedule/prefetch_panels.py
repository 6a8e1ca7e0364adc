"""Fetching weights from memory before they are needed.

Several tiles that read one panel share the fetching of the next. A single tile, as in a matrix
times a vector, reads each weight once: it streams, asking for the memory a fixed distance ahead.
That is a third faster for narrow weights, whose decoding keeps the processor from looking far ahead
by itself. With f32 it does look far enough, and prefetches only get in its way.
"""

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
# Fewer weights than this stay in the last cache between runs, and prefetches only add loads.
MIN_STREAMED_BYTES = 8 * 2**20
# What a core reads while it waits for memory once: about 20 bytes a nanosecond, for 100 of those.
STREAM_AHEAD_BYTES = 2048
# A longer burst of prefetches would only wait for the core's miss buffers.
MAX_STREAM_LINES = 16


@kernel_pass("prefetch-panels", scheduled=True)
def PrefetchPanels(s: Schedule) -> None:
    """Spread the fetching of a contraction's next panel over all the tiles that read this one.

        te.for i rows 6 {      te.for i rows 6 {
          te.for k {             te.for k {
            te.run %sum            te.prefetch %packed, offset = next + (i floordiv 6) * K + k
                                   te.run %sum

    Otherwise the first tile waits for memory, and memory is idle during the rest. If the panel is
    decoded into a copy, what is fetched is the stored one.

    If a model's weights are too many for the caches, a tile that reads a panel of narrow ones alone
    fetches every cache line of it 2 KiB ahead. With an open number of rows, that is for the tails,
    and the loop becomes `streaming`. A GPU has other warps to run meanwhile, and gets no prefetch.
    """
    if s.target.is_gpu or any(loop.prefetches for loop in te.loops_in(s.body())):
        return
    for stage in filter(factors, s.stages):
        path = s.loops(stage)
        for reader, load in stored_operands(s, stage):
            is_large = expr.hint(load.source.spec.nbytes) > s.target.l1_bytes
            for loops in _places(s, path) if is_large else ():
                if (offset := _next_panel(load, stage, loops)) is not None:
                    s.prefetch(Operand(reader, load), loops[-1], offset=offset)
                    break
    if s.weight_bytes >= MIN_STREAMED_BYTES:
        for stage in [stage for stage in s.stages if stage.combiner]:
            for load in stage.loads():
                if load.source in s.constants and not load.operands and load.dtype.bits < 32:
                    _stream(s, stage, load)


def _stream(s: Schedule, stage: te.Stage, load: Load) -> None:
    """Prefetch for a load whose elements one tile reads alone, or a tail may."""
    path, used = s.loops(stage), expr.variables(*load.index)
    sharing = [loop for loop in path if loop.axis in stage.axes.keys() - used]
    rows = sharing[-1] if sharing else None
    has_tails = rows is not None and rows.kind == "rows" and bool(rows.tails)
    if not (has_tails or all(_number(stage, [loop])[1] == 1 for loop in sharing)):
        return
    inside = path[path.index(rows) + 1 :] if rows else path
    line = CACHE_LINE_BYTES // load.dtype.itemsize
    # The innermost loop that takes a whole cache line at each step, or else the nearest to that.
    walks = [(loop, n) for loop in inside[::-1] if (n := _advance(load, stage, path, loop))]
    walks = [(loop, n) for loop, n in walks if n <= MAX_STREAM_LINES * line]
    if not walks:
        return
    loop, advance = max(walks, key=lambda walk: min(walk[1], line))
    unreached = used - {each.axis for each in path[: path.index(loop) + 1]}
    here = expr.substitute(flatten(load.index, load.source.shape), dict.fromkeys(unreached, 0))
    ahead = here + STREAM_AHEAD_BYTES // load.dtype.itemsize
    for start in range(0, advance, line):
        s.prefetch(Operand(stage, load), loop, offset=ahead + start)
    if rows and has_tails:
        s.tails(rows, rows.tails, joined=rows.joined, streaming=True)


def _advance(load: Load, stage: te.Stage, path: list[te.Loop], loop: te.Loop) -> int:
    """The elements that each step of a sum's loop moves on by, if it skips none, and else 0."""
    if not any(loop.axis in each.reduced for each, _ in te.placements(loop.body)):
        return 0
    offset, used = flatten(load.index, load.source.shape), expr.variables(*load.index)
    first, second, third = (
        expr.substitute(offset, dict.fromkeys(used, 0) | {loop.axis: n * loop.step})
        for n in range(3)
    )
    covered = {each.axis: each.step for each in path[: path.index(loop) + 1]}
    read = expr.product(covered.get(axis, stage.all_axes[axis]) for axis in used)
    advance = second - first
    is_dense = isinstance(advance, int) and 0 < advance <= expr.hint(read)
    return expr.fixed(advance) if is_dense and third - second == advance else 0


def _places(s: Schedule, path: list[te.Loop]) -> list[list[te.Loop]]:
    """The sum of one block is short, so the loop over the blocks may come often enough."""
    others = [node for node in s.body(s.parent(path[-1])) if isinstance(node, te.Stage)]
    is_block = len(path) > 1 and any(path[-2].axis in each.reduced for each in others)
    return [path[:-1], path] if is_block else [path]


def stored_operands(s: Schedule, stage: te.Stage) -> list[tuple[te.Stage, Load]]:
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
    if len(sharing) == 1 and not isinstance(tiles, int):
        for block in path[: path.index(lanes[0])]:
            if block.axis == sharing[0].axis:  # Each block of rows goes through all the panels.
                most = block.step // sharing[0].step
                tile, tiles = tile % most, expr.minimum(tiles, most)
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
