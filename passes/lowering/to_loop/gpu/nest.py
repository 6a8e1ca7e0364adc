"""The walk over a schedule for a block of threads, which gives each its share of a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.loop.builder import Values
from .....dialects.te import Loop, Stage, loops_in, placements
from .....dialects.te.legality import is_whole_tile
from .....dialects.te.thread_legality import block_size
from ..iteration import Run, Span, first_step, runs_of, step_of, steps_in
from ..nest import Nest, Write
from ..stages import Total
from .stages import BlockStages


class BlockNest(Nest):
    def __init__(self, stages: BlockStages, new_name: Callable[[], str]) -> None:
        super().__init__(stages, new_name)
        self.block, self.distributed = stages.block, stages.distributed

    def write_body(self, body: Sequence[Loop | Stage]) -> None:
        if body is not self.stages.kernel.schedule:
            return super().write_body(body)
        for node in body:
            self.block.resize(block_size(self.stages.kernel, next(placements([node]))[0]))
            # A reduction needs the place of such a tile before it has reached the loop.
            for each in filter(is_whole_tile, loops_in([node])):
                (run,) = runs_of(each, None)
                self.stages.spans[each] = self._span(each, run, self.block.digit(each))
            super().write_body([node])

    def _span(self, node: Loop, run: Run, step: Size) -> Span:
        span = super()._span(node, run, step)
        if not node.interleaved:
            return span
        start = span.start - self.block.digit(node) * (node.step - node.interleaved)
        pitch = node.interleaved * node.threads
        return span._replace(start=start, run=node.interleaved, pitch=pitch)

    def _write_loop(self, node: Loop) -> None:
        outer = self.blocks
        if node.shared:
            self.blocks = self._common_blocks()
        super()._write_loop(node)
        self.blocks = outer

    def _write_steps(
        self, node: Loop, run: Run, block: Span | None, totals: Sequence[Total], carried: Values
    ) -> Values:
        """A loop inside a `by` loop counts from 0, so that ptxas knows its trips and unrolls it."""
        first, most, count = 0, run.stop, run.stop
        if block and not block.is_whole and not run.is_tail:
            first = first_step(node, block)
            most = count = block.size // step_of(node)
            if block.overhangs:
                count = self._bounds().simplify(expr.minimum(most, run.stop - first))
        elif node.threads == 1:
            return super()._write_steps(node, run, block, totals, carried)
        write = partial(self._write_iteration, node, run, totals)

        def distribute(trip: Size, values: Values) -> Values:
            if node.threads == 1:
                return write(first + trip, values)
            return self._distribute(
                node, trip, most, count, lambda step: write(first + step, values)
            )

        most_trips = expr.ceildiv(most, node.threads)
        trips = count // node.threads if _has_whole_rounds(node) else most_trips
        return self._repeat(node, (0, trips), most_trips, carried, distribute)

    def _write_share(
        self, node: Loop, run: Run, block: Span | None, number: Size, write: Write
    ) -> None:
        if node.threads == 1:
            return super()._write_share(node, run, block, number, write)
        first, most = (first_step(node, block), steps_in(node, block)) if block else (0, run.stop)
        count = self._bounds().simplify(expr.minimum(most, run.stop - first))
        self._distribute(node, number - first, most, count, lambda step: write(first + step, []))

    def _distribute(
        self, node: Loop, trip: Size, most: Size, count: Size, write: Callable[[Size], Values]
    ) -> Values:
        """Write the step that this thread takes in one trip round the loop.

        The loop has `count` steps, and `most` is an upper bound on that. A thread whose step is
        past the end repeats the last one, and `distributed` keeps it from storing.
        """
        digit = self.block.digit(node)
        if _has_whole_rounds(node):
            return write(trip * node.threads + digit)
        if digit != self.block.thread:
            digit = self._named(digit, node.threads, node.axis)
        step = trip * node.threads + digit
        if not self._bounds().proves(count - 1 - step):
            self.distributed[node] = step, count
            step = self._named(expr.minimum(step, count - 1), most, node.axis)
        values = write(step)
        self.distributed.pop(node, None)
        return values


def _has_whole_rounds(node: Loop) -> bool:
    """Whether all its threads have a step in each trip, even in the last block of the axis."""
    return node.threads == 1 or bool(node.interleaved) or node.kind == "by"
