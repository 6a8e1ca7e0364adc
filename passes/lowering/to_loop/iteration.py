"""How a scheduled loop cuts its axis into full steps and tails."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.te import Loop
from ....dialects.te.kernel import placements
from ....dialects.te.legality import extent_of


class Span(NamedTuple):
    """The part of an axis that one iteration covers."""

    start: Size
    size: int
    segment: tuple[Size, Size]
    """The range between two peeled points that it lies in."""
    overhangs: bool = False
    """Whether it may reach past the segment's end."""
    run: int = 0
    pitch: int = 0
    """If it is interleaved, its indices come in runs, whose starts are `pitch` apart."""

    def index_at(self, place: Size) -> Size:
        """The index of the span's element number `place`."""
        within = place // self.run * self.pitch + place % self.run if self.run else place
        return self.start + within

    def place(self, index: Size) -> Size:
        within = index - self.start
        return within // self.pitch * self.run + within % self.pitch if self.run else within

    @property
    def is_whole(self) -> bool:
        return expr.is_nonnegative(self.size - (self.segment[1] - self.segment[0]))


class Run(NamedTuple):
    """Iterations that share their code: steps `first` up to `stop` of a segment."""

    segment: tuple[Size, Size]
    first: Size
    stop: Size
    size: int
    overhangs: bool = False
    is_tail: bool = False

    @property
    def length(self) -> Size:
        return self.stop - self.first


def step_of(loop: Loop) -> int:
    """A step longer than the whole axis would only make tiles and buffers larger."""
    extent = extent_of(loop)
    return max(min(loop.step, extent), 1) if isinstance(extent, int) else loop.step


def runs_of(loop: Loop, block: Span | None) -> list[Run]:
    """The runs of a loop, in the segment of the block around it or else in each of its own."""
    segments = [block.segment] if block else pairwise((0, *loop.peel, extent_of(loop)))
    runs = [run for segment in segments for run in _runs_in(loop, segment)]
    return [run for run in runs if run.length != 0]


def first_step(loop: Loop, block: Span) -> Size:
    """The number, within its segment, of the loop's first step in a block."""
    return 0 if block.is_whole else (block.start - block.segment[0]) // step_of(loop)


def steps_in(loop: Loop, block: Span) -> Size:
    """The most steps that the loop takes in a block."""
    length = block.segment[1] - block.segment[0] if block.is_whole else block.size
    return expr.ceildiv(length, step_of(loop))


def trips_of(loop: Loop, block: Span | None) -> Size:
    """How often a loop's body runs, at most. Its threads each take a step at once."""
    steps = [steps_in(loop, block)] if block else [run.length for run in runs_of(loop, None)]
    return expr.ceildiv(expr.total(steps), loop.threads)


def task_counts(loops: Sequence[Loop], blocks: Mapping[str, Span]) -> Shape:
    """The iterations of each of some nested loops. One may walk the blocks of another."""
    counts, outer = list[Size](), dict[str, Loop]()
    for loop in loops:
        if block := outer.get(loop.axis):
            counts.append(expr.ceildiv(expr.minimum(block.step, extent_of(loop)), step_of(loop)))
        else:
            counts.append(trips_of(loop, blocks.get(loop.axis)))
        outer[loop.axis] = loop
    return tuple(counts)


def _runs_in(loop: Loop, segment: tuple[Size, Size]) -> list[Run]:
    length, step = segment[1] - segment[0], step_of(loop)
    full, steps, rest = length // step, expr.ceildiv(length, step), length % step
    if rest == 0:
        return [Run(segment, 0, full, step)]
    if loop.kind == "by" or loop.threads > 1:
        return [Run(segment, 0, steps, step, overhangs=True)]
    if not isinstance(rest, int):
        return _open_runs(loop, segment)
    # An accumulator keeps its shape through the whole loop, so its tail is masked.
    is_reduced = any(loop.axis in stage.reduced for stage, _ in placements(loop.body))
    if not is_reduced:
        tail = Run(segment, full, full + 1, rest, is_tail=True)
    else:
        tail = Run(segment, full, steps, step, overhangs=True, is_tail=True)
    return [Run(segment, 0, full, step), tail]


def _open_runs(loop: Loop, segment: tuple[Size, Size]) -> list[Run]:
    """The whole steps, and then a run for each tail. At most one of those has an iteration."""
    length, step = segment[1] - segment[0], step_of(loop)
    full = length // step

    def steps_leaving(most: int) -> Size:
        return (length + step - 1 - most) // step

    def tail(smaller: int, size: int) -> Run:
        is_taken = steps_leaving(smaller) - steps_leaving(min(size, step - 1))
        return Run(segment, full, full + is_taken, size, size > smaller + 1, is_tail=True)

    sizes = (0, *[size for size in loop.tails if size < step])
    if loop.kind == "rows" and sizes[-1] < step - 1:
        # Repeating the last row costs less than one more copy of the code.
        whole = Run(segment, 0, steps_leaving(sizes[-1]), step, overhangs=True)
        return [whole, *starmap(tail, pairwise(sizes))]
    return [Run(segment, 0, full, step), *starmap(tail, pairwise((*sizes, step)))]
