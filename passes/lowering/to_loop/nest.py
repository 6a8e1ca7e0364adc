"""The walk over a schedule that writes a kernel's loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from ....dialects import loop
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds, unflatten
from ....dialects.core.sizes.expr import Size
from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.kernel import placements
from .iteration import Run, Span, runs_of, step_of, trips_of
from .joining import Joined, join_reductions
from .stages import Stages, Total
from .writer import Values


def lower_kernel(kernel: Kernel) -> loop.KernelOp:
    stages = Stages(kernel)
    Nest(stages).write_body(kernel.schedule or [])
    return stages.op


class Nest:
    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        self.writer = stages.writer
        self.blocks: dict[str, Span] = {}
        """For each axis, the span of the innermost loop over it."""
        self.shares: dict[Loop, Size] = {}
        """For each parallel loop, the iteration that the current task stands for."""
        self.is_in_tail = False
        """A tail of few rows is bound by its loads, so it leaves prefetching to the whole tiles."""

    def write_body(self, body: Sequence[Loop | Stage]) -> None:
        for node in body:
            if isinstance(node, Stage):
                self.stages.compute(node)
            elif node.parallel and node not in self.shares:
                self._write_parallel(node)
            else:
                self._write_loop(node)

    def _write_parallel(self, outermost: Loop) -> None:
        """Directly nested parallel loops become one loop over all their iterations."""
        loops = [outermost]
        while isinstance(inner := next(iter(loops[-1].body)), Loop) and inner.parallel:
            loops.append(inner)
        counts = tuple(map(trips_of, loops))

        def body(task: SSAValue, _: Values) -> Values:
            digits = unflatten(self.writer.counter(task), counts)
            for each, digit, count in zip(loops, digits, counts, strict=True):
                self.shares[each] = self._named(digit, count, each.axis)
            self._write_loop(outermost)
            return []

        name = outermost.axis if len(loops) == 1 else "task"
        self.writer.share(name, expr.product(counts), outermost, body)

    def _write_loop(self, node: Loop) -> None:
        reducing = [stage for stage, _ in placements(node.body) if node.axis in stage.reduced]
        starting = [stage for stage in reducing if stage not in self.stages.accumulators]
        for stage in starting:
            self.stages.start_reduction(stage)
        block = self.blocks.get(node.axis)
        totals = [*reducing, *self.stages.start_running_totals(node)]
        carried = self.stages.carried(totals)
        done: Size = 0
        for run in runs_of(node, block):
            write = partial(self._write_iteration, node, run, totals)
            if node in self.shares:
                self._write_share(node, run, self.shares[node] - done, write)
                done = done + run.length
            else:
                carried = self._write_run(node, run, block, carried, write)
        self.stages.restore(totals, carried)
        for stage in starting:
            self.stages.finish_reduction(stage)

    def _write_run(
        self, node: Loop, run: Run, block: Span | None, carried: Values, write: partial[Values]
    ) -> Values:
        first, stop = run.first, run.stop
        if block and not block.is_whole:
            first = (block.start - block.segment[0]) // step_of(node)
            stop = first + block.size // step_of(node)
            if block.overhangs:
                stop = self._bounds().simplify(expr.minimum(stop, run.stop))
        if run.is_tail:
            return self.writer.when(run.first, stop, carried, partial(write, run.first))
        if stop - first == 1:
            return write(first, carried)

        def body(counter: SSAValue, values: Values) -> Values:
            return write(self.writer.counter(counter, run.stop), values)

        return self.writer.repeat(node.axis, (first, stop), carried, body)

    def _write_share(self, node: Loop, run: Run, number: Size, write: partial[Values]) -> None:
        """The task's iteration, if it is among those of this run."""

        def body(_: Values) -> Values:
            step = 0 if run.is_tail else self._named(number, run.length, node.axis)
            return write(run.first + step, [])

        def below_end(_: Values) -> Values:
            is_certain = self._bounds().proves(run.length - 1 - number)
            return body([]) if is_certain else self.writer.when(number, run.length, [], body)

        if self._bounds().proves(number):
            below_end([])
        else:
            self.writer.when(-1, number, [], below_end)

    def _write_iteration(
        self, node: Loop, run: Run, totals: Sequence[Total], step: Size, carried: Values
    ) -> Values:
        span = Span(run.segment[0] + step * step_of(node), run.size, run.segment, run.overhangs)
        outer_blocks = self.blocks
        self.blocks = outer_blocks | {node.axis: span}
        parts = node.parts if isinstance(node, Joined) else [node]
        self.stages.spans.update(dict.fromkeys(parts, span))
        self.stages.restore(totals, carried)
        for source, offset in () if self.is_in_tail else node.prefetches:
            starts = {axis: block.start for axis, block in self.blocks.items()}
            self.stages.prefetch(source, self._bounds().simplify(expr.substitute(offset, starts)))
        if run.is_tail and node.tails and node.kind == "rows":
            self._write_tail(join_reductions(node.body, step_of(node) // run.size))
        else:
            self.write_body(node.body)
        for part in parts:
            del self.stages.spans[part]
        self.blocks = outer_blocks
        return self.stages.carried(totals)

    def _write_tail(self, body: Sequence[Loop | Stage]) -> None:
        was_in_tail, self.is_in_tail = self.is_in_tail, True
        self.write_body(body)
        self.is_in_tail = was_in_tail

    def _named(self, value: Size, count: Size, name: str) -> Size:
        """A counter for a value that is known to be below `count`."""
        if count == 1:
            return 0
        index = self.writer.index(value)
        index.name_hint = name
        return self.writer.counter(index, count)

    def _bounds(self) -> Bounds:
        return Bounds(self.writer.extents)
