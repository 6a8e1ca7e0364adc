"""The walk over a schedule for a block of threads: its share of iterations, and its barriers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.loop.builder import Values
from .....dialects.te import Loop, Stage
from .....dialects.te.kernel import placements
from ..iteration import Run, Span, first_step, step_of, steps_in
from ..nest import Nest, Write
from .stages import BlockStages


class BlockNest(Nest):
    def __init__(self, stages: BlockStages, new_name: Callable[[], str]) -> None:
        super().__init__(stages, new_name)
        self.block, self.distributed = stages.block, stages.distributed
        self.awaited = stages.awaited()

    def write_body(self, body: Sequence[Loop | Stage]) -> None:
        """Wait before reading what other threads wrote, and before it is written again."""
        if self.is_between_phases:
            return super().write_body(body)
        written, has_waited = set[Stage](), False
        for node in body:
            stages = [stage for stage, _ in placements([node])]
            if any(self.awaited[stage] & written for stage in stages):
                self.block.sync()
                written, has_waited = set[Stage](), True
            super().write_body([node])
            written.update(stages)
        if has_waited and self.stages.spans:
            self.block.sync()

    def _write_loop(self, node: Loop) -> None:
        outer = self.blocks
        if node.shared:
            spans = self.stages.spans.items()
            self.blocks = {each.axis: span for each, span in spans if each.threads == 1}
        super()._write_loop(node)
        self.blocks = outer

    def _write_run(
        self, node: Loop, run: Run, block: Span | None, carried: Values, write: Write
    ) -> Values:
        """A loop in a block counts from 0, so that ptxas sees how often it runs and unrolls it."""
        first, most, count = 0, run.stop, run.stop
        if block and not block.is_whole and not run.is_tail:
            first = first_step(node, block)
            most = count = block.size // step_of(node)
            if block.overhangs:
                count = self._bounds().simplify(expr.minimum(most, run.stop - first))
        elif node.threads == 1:
            return super()._write_run(node, run, block, carried, write)

        def distribute(trip: Size, values: Values) -> Values:
            if node.threads == 1:
                return write(first + trip, values)
            return self._distribute(
                node, trip, most, count, lambda step: write(first + step, values)
            )

        most_trips = expr.ceildiv(most, node.threads)
        trips = count if node.threads == 1 else most_trips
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
        """Write this thread's iteration in one trip, of `count` in all, which is up to `most`."""
        digit = self.block.digit(node)
        if digit != self.block.thread:
            digit = self._named(digit, node.threads, node.axis)
        step = trip * node.threads + digit
        if not self._bounds().proves(count - 1 - step):
            self.distributed[node] = step, count
            step = self._named(expr.minimum(step, count - 1), most, node.axis)
        values = write(step)
        self.distributed.pop(node, None)
        return values
