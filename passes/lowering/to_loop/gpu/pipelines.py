"""Loops whose copies to shared memory start some iterations before they are needed.

With `pipelined 3`, the buffers have three slots, and a step has one barrier:

    copy 0; commit; copy 1; commit
    for step {
      wait until at most 1 group is unfinished
      sync                       slot step is full, and nobody still reads slot step - 1
      copy step + 2; commit      an empty group near the end, so that the count stays right
      compute step
    }

A warpgroup's product also runs on by itself. If it is all that a step computes, it is waited for
only in the next step. Its slot is then busy for longer, and the copies are one step less ahead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .....dialects import loop
from .....dialects.core.sizes.expr import Size
from .....dialects.core.types.dtypes import DType
from .....dialects.loop.builder import Value, Values
from .....dialects.targets.tensor_cores import WARPGROUP_THREADS
from .....dialects.te import Loop, Stage, placements
from .....dialects.te.kernel import Path
from .....dialects.te.thread_legality import copies_of, slots_of
from .....dialects.te.warp_legality import warp_instruction, warp_product
from ..iteration import Run, Span
from ..stages import Total
from .fragments import WarpStages
from .nest import BlockNest


class PipelinedNest(BlockNest):
    """It writes the barriers for staged copies itself, as `--place-barriers` knows no slots."""

    def __init__(self, stages: WarpStages, new_name: Callable[[], str]) -> None:
        super().__init__(stages, new_name)
        self.staging = stages
        self.fences = any(map(_is_for_warpgroup, stages.kernel.stages)) or None
        self.is_copying = False

    def _write_loop(self, node: Loop) -> None:
        staged = self.staging.staged_in(node) if node.shared and not self.is_copying else []
        if not staged:
            return super()._write_loop(node)
        self.builder.build(loop.SyncOp)
        super()._write_loop(node)
        # The first wait of a pipeline is for all the copies that started before it, too.
        paths, reads = self.stages.storage.paths, self.stages.kernel.reads()
        later = [(paths[r], paths[stage]) for stage in staged for r, _ in reads[stage]]
        if not all(_is_after_a_wait(*pair) for pair in later):
            self.builder.build(loop.CommitCopiesOp)
            self._wait(0)

    def _write_steps(
        self, node: Loop, run: Run, block: Span | None, totals: Sequence[Total], carried: Values
    ) -> Values:
        if not node.pipelined:
            return super()._write_steps(node, run, block, totals, carried)
        b, copies, (first, stop) = self.builder, copies_of(node), self._range(node, run, block)
        rest, count = node.body[len(copies) :], self._bounds().simplify(stop - first)
        staged = [stage for each in copies for stage in self.staging.staged_in(each)]
        overlapping = self._overlapping(node, rest, totals)
        ahead = node.pipelined - 1 - len(overlapping)

        def write(step: Size, slot: Size, body: Sequence[Loop | Stage], values: Values) -> Values:
            self.staging.slots |= dict.fromkeys(staged, slot)
            own = totals if body is rest else []
            return self._write_iteration(node, run, own, first + step, values, body)

        def fill(step: Size, slot: Size) -> None:
            self.is_copying = True
            if self._bounds().proves(count - 1 - step):
                write(step, slot, copies, [])
            elif not self._bounds().proves(step - count):
                b.when(step, count, lambda: write(step, slot, copies, []))
            self.is_copying = False
            b.build(loop.CommitCopiesOp)

        def waited(values: Values, pending: int) -> Values:
            return [b.build(loop.WaitMmaOp, [x], [x.ssa.type], pending=pending)[0] for x in values]

        def body(step: Size, reading: Value, filling: Value, *values: Value) -> Values:
            full, free = (b.variable(x.cast(DType.I64), node.pipelined) for x in (reading, filling))
            self._wait(ahead - 1)
            if not overlapping:
                fill(step + ahead, free)
            sums = write(step, full, rest, [*values])
            if overlapping:
                fill(step + ahead, free)
                sums = waited(sums, 1)
            return [
                *[b.select(x < node.pipelined - 1, x + 1, 0) for x in (reading, filling)],
                *sums,
            ]

        self.staging.overlapping.update(overlapping)
        b.build(loop.SyncOp)  # The previous run of this loop may still be reading the slots.
        b.repeat(0, ahead, lambda step: fill(step, step), name="ahead", extent=ahead)
        # The slots are counted along, since a remainder would take a division in each step.
        slots, most = [b.constant(n, DType.I32) for n in (0, ahead)], self._bounds().range(count)[1]
        _, _, *carried = b.repeat(0, count, body, [*slots, *carried], name=node.axis, extent=most)
        return waited(carried, 0) if overlapping else carried

    def _overlapping(
        self, node: Loop, rest: Sequence[Loop | Stage], totals: Sequence[Total]
    ) -> list[Stage]:
        """The loop's one stage, if it is one product of a warpgroup from shared memory."""
        (stage, inner), *others = placements(rest)
        is_one = not others and [stage] == list(totals) and node.pipelined > 2
        if not (is_one and _is_for_warpgroup(stage) and [o.step for o in inner] == [node.step]):
            return []
        left = warp_product(stage, self.stages.storage.paths[stage]).left
        return [stage] if self.staging.in_shared_memory(left) and not node.skipping else []

    def _wait(self, pending: int) -> None:
        self.builder.build(loop.WaitCopiesOp, pending=pending, fence=self.fences)
        self.builder.build(loop.SyncOp)


def _is_after_a_wait(reader: Path, copy: Path) -> bool:
    """A pipeline waits before it computes, but not before it starts its own copies."""
    return slots_of(reader) == 1 and any(each.pipelined and each not in copy for each in reader)


def _is_for_warpgroup(stage: Stage) -> bool:
    row = warp_instruction(stage)
    return row is not None and row.threads == WARPGROUP_THREADS
