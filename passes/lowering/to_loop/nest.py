"""The walk over a schedule that writes a kernel's loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from xdsl.ir import Block

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds, unflatten
from ....dialects.core.sizes.expr import Size
from ....dialects.loop.builder import Value, Values
from ....dialects.te import Loop, Stage, placements
from ....dialects.te.kernel import uniform_loops
from ....dialects.te.legality import is_whole_tile
from ....dialects.te.parallel_legality import encloses_parallel
from ....dialects.te.skipping import common_slacks, greatest
from .iteration import Run, Span, first_step, runs_of, step_of, task_counts
from .joining import Joined, join_reductions
from .phases import Phases
from .stages import Stages, Total

Write = Callable[[Size, Values], Values]
"""Writes a loop's body for one step, and gives the carried values after it."""


class Nest:
    def __init__(self, stages: Stages, new_name: Callable[[], str]) -> None:
        self.stages = stages
        self.builder = stages.builder
        self.phases = None
        if stages.storage.in_phases:
            self.phases = Phases(stages.op, stages.private_buffers, new_name)
        self.blocks: dict[str, Span] = {}
        """For each axis, the span of the innermost loop over it."""
        self.firsts: dict[Loop, Size] = {}
        """Where each loop began, this time round. A sliding one may begin late."""
        self.shares: dict[Loop, Size] = {}
        """For each parallel loop, the iteration that the current task stands for."""
        self.is_between_phases = bool(self.phases)
        self.is_in_tail = False
        self.streaming_axis: str | None = None
        """That of the `streaming` loop around the current place, if there is one."""

    def write_body(self, body: Sequence[Loop | Stage]) -> None:
        for node in body:
            is_outer = isinstance(node, Loop) and self.is_between_phases and encloses_parallel(node)
            if self.phases and self.is_between_phases and not is_outer:
                self.is_between_phases = False
                with self.builder.at(block := Block()):
                    self.write_body([node])
                self.is_between_phases = True
                self.builder.insert(self.phases.outline(block))
            elif isinstance(node, Stage):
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
        counts = task_counts(loops, self.blocks)

        def body(task: Size) -> None:
            digits = unflatten(task, counts)
            for each, digit, count in zip(loops, digits, counts, strict=True):
                self.shares[each] = self._named(digit, count, each.axis)
            self._write_loop(outermost)
            self.shares.clear()

        name = outermost.axis if len(loops) == 1 else "task"
        options = {"balanced": outermost.balanced or None, "work": outermost.work}
        self.builder.parallel(expr.product(counts), body, name=name, **options)

    def _write_loop(self, node: Loop) -> None:
        parts = node.parts if isinstance(node, Joined) else [node]
        reducing = [stage for part in parts for stage in self.stages.reducing[part]]
        starting = [stage for stage in reducing if stage not in self.stages.accumulators]
        for stage in starting:
            self.stages.start_reduction(stage)
        block = self.blocks.get(node.axis)
        self.firsts[node] = block.start if block else 0
        totals = [*reducing, *self.stages.start_running_totals(node)]
        carried = self.stages.carried(totals)
        done: Size = 0
        for run in runs_of(node, block):
            if node in self.shares:
                write = partial(self._write_iteration, node, run, totals)
                # In a block, the tasks are numbered from its first step, and else through the runs.
                skipped = run.first - first_step(node, block) if block else done
                self._write_share(node, run, block, self.shares[node] - skipped, write)
                done = done + run.length
            else:
                carried = self._write_steps(node, run, block, totals, carried)
        self.stages.restore(totals, carried)
        for stage in starting:
            self.stages.finish_reduction(stage)

    def _range(self, node: Loop, run: Run, block: Span | None) -> tuple[Size, Size]:
        """The steps of a run that lie in the block around the loop."""
        first, stop = run.first, run.stop
        if block and not block.is_whole:
            first = first_step(node, block)
            stop = first + block.size // step_of(node)
            if block.overhangs:
                stop = self._bounds().simplify(expr.minimum(stop, run.stop))
        return first, stop

    def _write_steps(
        self, node: Loop, run: Run, block: Span | None, totals: Sequence[Total], carried: Values
    ) -> Values:
        first, stop = self._range(node, run, block)
        write = partial(self._write_iteration, node, run, totals)
        if run.is_tail:
            return self.builder.when(
                run.first, stop, lambda *old: write(run.first, [*old]), carried
            )
        if node.sliding:
            first = self.firsts[node] = self._kept_from_before(node)
        return self._repeat(node, (first, stop), run.stop, carried, write)

    def _repeat(
        self, node: Loop, bounds: tuple[Size, Size], most: Size, carried: Values, write: Write
    ) -> Values:
        """The steps within `bounds`, which are all below `most`."""
        first, stop = bounds
        if node.unroll > 1:
            trips = self._bounds().simplify(expr.maximum(stop - first, 0) // node.unroll)

            def unrolled(trip: Size, values: Values) -> Values:
                for copy in range(node.unroll):
                    values = write(bounds[0] + trip * node.unroll + copy, values)
                return values

            most_trips = trips if isinstance(trips, int) else most // node.unroll
            plain = Loop(node.axis)
            if trips != 0:
                carried = self._repeat(plain, (0, trips), most_trips, carried, unrolled)
            if (first := first + trips * node.unroll) == stop:
                return carried
        if stop - first == 1:
            return write(first, carried)

        def body(counter: Size, *values: Value) -> Values:
            return write(counter, [*values])

        return self.builder.repeat(first, stop, body, carried, name=node.axis, extent=most)

    def _kept_from_before(self, node: Loop) -> Size:
        """How much of a sliding window the iteration before has computed, if there was one."""
        ring, now = self.stages.halos.rings[node], self.stages.halo_starts()
        along, step, last = self.stages.halos.starts[ring.start]
        start = self.stages.spans[along].start
        before = now | {ring.start: expr.minimum(start - step, last) if step > 1 else start - 1}
        moved = expr.substitute(ring.origin, now) - expr.substitute(ring.origin, before)
        overlap = expr.maximum(ring.stage.axes[ring.axis] - moved, 0)
        is_forward = expr.minimum(expr.maximum(moved + 1, 0), 1)
        is_later = expr.minimum(start - self.firsts[along], 1)
        return self._bounds().simplify(overlap * is_forward * is_later)

    def _write_share(
        self, node: Loop, run: Run, block: Span | None, number: Size, write: Write
    ) -> None:
        """The task's iteration, if it is among those of this run."""

        def body() -> Values:
            step = 0 if run.is_tail else self._named(number, run.length, node.axis)
            return write(run.first + step, [])

        def below_end() -> Values:
            is_certain = self._bounds().proves(run.length - 1 - number)
            return body() if is_certain else self.builder.when(number, run.length, body)

        if self._bounds().proves(number):
            below_end()
        else:
            self.builder.when(-1, number, below_end)

    def _write_iteration(
        self,
        node: Loop,
        run: Run,
        totals: Sequence[Total],
        step: Size,
        carried: Values,
        part: Sequence[Loop | Stage] | None = None,
    ) -> Values:
        """With `part`, only that much of the loop's body."""
        span, inside = self._span(node, run, step), node.body if part is None else part
        outer_blocks = self.blocks
        self.blocks = outer_blocks | {node.axis: span}
        parts = node.parts if isinstance(node, Joined) else [node]
        self.stages.spans.update(dict.fromkeys(parts, span))
        self.stages.restore(totals, carried)
        for each in parts:
            self._write_prefetches(each)
        outer_axis = self.streaming_axis
        self.streaming_axis = node.axis if node.streaming else outer_axis
        if run.is_tail and node.tails and node.kind == "rows":
            together = step_of(node) // run.size if node.joined else 1
            self._write_tail(join_reductions(node.body, together))
        elif node.skipping and (slack := self._slack(node)) is not None:

            def body(*values: Value) -> Values:
                self.stages.restore(totals, [*values])
                self.write_body(inside)
                return self.stages.carried(totals)

            self.stages.restore(totals, self.builder.when(-1, slack, body, carried))
        else:
            self.write_body(inside)
        for each in [each for each in parts if not is_whole_tile(each)]:
            del self.stages.spans[each]
        self.blocks, self.streaming_axis = outer_blocks, outer_axis
        return self.stages.carried(totals)

    def _span(self, node: Loop, run: Run, step: Size) -> Span:
        return Span(run.segment[0] + step * step_of(node), run.size, run.segment, run.overhangs)

    def _write_prefetches(self, node: Loop) -> None:
        """A tail of few rows is bound by its loads, so it has only those that are meant for it."""
        for source, offset in node.prefetches:
            axis = self.streaming_axis
            is_for_tails = axis is not None and axis not in expr.variables(offset)
            if is_for_tails == self.is_in_tail:
                starts = {axis: block.start for axis, block in self.blocks.items()}
                at = expr.substitute(offset, starts | self.stages.halo_starts())
                self.stages.prefetch(source, self._bounds().simplify(at))

    def _slack(self, node: Loop) -> Size | None:
        """It is negative if this iteration of a loop that skips has nothing to add."""
        extents = {a: n for stage, _ in placements(node.body) for a, n in stage.all_axes.items()}
        box: dict[str, tuple[Size, Size]] = {axis: (0, size) for axis, size in extents.items()}
        box |= {axis: (span.start, span.size) for axis, span in self._common_blocks().items()}
        bounds = [greatest(slack, box) for slack in common_slacks(node)]
        known = [each for each in bounds if each is not None]
        return reduce(expr.minimum, known) if known else None

    def _common_blocks(self) -> dict[str, Span]:
        """The spans that all the threads of a GPU's block have in common."""
        around = tuple(each for each in self.stages.spans if not is_whole_tile(each))
        return {each.axis: self.stages.spans[each] for each in uniform_loops(around)}

    def _write_tail(self, body: Sequence[Loop | Stage]) -> None:
        was_in_tail, self.is_in_tail = self.is_in_tail, True
        self.write_body(body)
        self.is_in_tail = was_in_tail

    def _named(self, value: Size, count: Size, name: str) -> Size:
        """A counter for a value that is known to be below `count`."""
        if count == 1:
            return 0
        index = self.builder.index(value)
        index.ssa.name_hint = name
        return self.builder.variable(index, count)

    def _bounds(self) -> Bounds:
        return Bounds(self.builder.extents)
