"""Running a GPU's block of threads: each in turn, up to the next place where they meet.

So a thread that reads another's work without a `loop.sync` finds memory that is not yet written.
In a kernel that asks for `lockstep`, every load and store is such a place. Where blocks wait for
each other, they run in turn in the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Protocol

import numpy as np
from xdsl.ir import Block, Operation
from xdsl.traits import IsTerminator

from ...dialects import loop
from ...dialects.core.locations import error_at
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import is_buffer, spec_of
from ...dialects.loop.control import Counting
from ...dialects.loop.grid import WAITS, waits_for_blocks
from ...dialects.loop.memory import MemoryOp
from ...dialects.loop.threads import block_threads
from .frame import Body, Frame, Step
from .grid import arrivals_check
from .memory import NOBODY, Buffer
from .warps import COLLECTIVES, Together, collective_step

_MEETINGS = (
    *(loop.ThreadOp, loop.SyncOp, loop.ExchangeOp, loop.AllocOp, loop.ParallelOp),
    *WAITS,
    *COLLECTIVES,
)


class Interpreter(Protocol):
    sizes: dict[str, int]

    def sequence(self, ops: Sequence[Operation]) -> Step: ...

    def iterations(self, op: loop.IfOp | Counting) -> Callable[[Frame], list[list[Array]]]: ...


def thread_block(block: Block, thread: loop.ThreadOp, interpreter: Interpreter) -> Body:
    """The body of a kernel that starts with `thread`."""
    body, threads = _Block(interpreter, thread.is_lockstep).together(block), thread.count.data

    def run(frame: Frame, arguments: Sequence[Any]) -> list[Any]:
        frame.update(zip(block.args, arguments, strict=True))
        body([dict(frame) for _ in range(threads)])
        return []

    return run


def private_memory(op: loop.ParallelOp) -> Callable[[Frame], Callable[[], None]]:
    """Before the loop, gives what to call after each iteration.

    Any iteration may be a thread's or a block's first, so none can read what another left behind.
    """
    used = {value for inner in op.walk() for value in inner.operands if is_buffer(value)}
    private = [value for value in used if isinstance(value.owner, loop.AllocOp)]

    def start(frame: Frame) -> Callable[[], None]:
        before = [(frame[value].writers, frame[value].writers.copy()) for value in private]

        def forget() -> None:
            for writers, saved in before:
                np.copyto(writers, NOBODY, where=writers != saved)

        return forget

    return start


class _Block:
    """Turns a kernel's operations into steps that take all its threads along."""

    def __init__(self, interpreter: Interpreter, is_lockstep: bool) -> None:
        self.interpreter = interpreter
        self.stops = (*_MEETINGS, MemoryOp) if is_lockstep else _MEETINGS
        """No thread goes past one of these before all have reached it."""

    def together(self, block: Block) -> Together:
        return self.through([op for op in block.ops if not op.has_trait(IsTerminator)])

    def through(self, ops: Sequence[Operation]) -> Together:
        steps: list[Together] = []
        for stops, run in groupby(ops, lambda op: contains(op, self.stops)):
            if stops:
                steps += map(self._stop, run)
            else:
                steps.append(self._in_turn(list(run)))

        def run_all(frames: list[Frame]) -> None:
            for step in steps:
                step(frames)

        return run_all

    def _in_turn(self, ops: Sequence[Operation]) -> Together:
        step = self.interpreter.sequence(ops)

        def run(frames: list[Frame]) -> None:
            for frame in frames:
                step(frame)

        return run

    def _stop(self, op: Operation) -> Together:
        if isinstance(op, loop.ParallelOp) and waits_for_blocks(op):
            return _Grid(self, block_threads(op)).blocks(op)
        if isinstance(op, loop.IfOp | Counting):
            return self._region(op)
        if isinstance(op, MemoryOp):
            return self._in_turn([op])
        if isinstance(op, COLLECTIVES):  # Made for each run, as a size may come from the data.
            return lambda frames: collective_step(op, self.interpreter.sizes)(frames)

        def run(frames: list[Frame]) -> None:
            for thread, frame in enumerate(frames):
                if isinstance(op, loop.ThreadOp):
                    frame[op.result] = np.array(thread, np.int64)
                elif isinstance(op, loop.ExchangeOp):
                    frame[op.result] = frames[thread ^ op.distance.data][op.input]
                elif isinstance(op, loop.AllocOp):
                    frame[op.result].forget()

        return run

    def _region(self, op: loop.IfOp | Counting) -> Together:
        body = self.together(op.block)
        apart = None if contains(op, _MEETINGS) else self._in_turn([op])
        forgetting = private_memory(op) if isinstance(op, loop.ParallelOp) else None

        def run(frames: list[Frame]) -> None:
            # Made for each run, as a size that comes from the data may have changed.
            trips, *others = map(self.interpreter.iterations(op), frames)
            if any(other != trips for other in others):
                if apart:
                    return apart(frames)
                raise error_at(op, "the threads of a block must all take the same way through this")
            forget = forgetting and forgetting(frames[0])
            carried: list[list[Any]] = [[frame[value] for value in op.initial] for frame in frames]
            for counters in trips:
                for frame, values in zip(frames, carried, strict=True):
                    frame.update(zip(op.block.args, counters + values, strict=True))
                body(frames)
                carried = [[frame[value] for value in op.yielded] for frame in frames]
                if forget:
                    forget()
            for frame, values in zip(frames, carried, strict=True):
                frame.update(zip(op.results, values, strict=True))

        return run


class _Grid(_Block):
    """Its steps take the threads of all the blocks along, one block's frames after another's."""

    def __init__(self, block: _Block, threads: int) -> None:
        super().__init__(block.interpreter, is_lockstep=False)
        self.block, self.threads, self.stops = block, threads, WAITS

    def blocks(self, op: loop.ParallelOp) -> Together:
        body, used = self.together(op.block), {x for inner in op.walk() for x in inner.operands}
        private = [value for value in used if isinstance(value.owner, loop.AllocOp)]

        def run(frames: list[Frame]) -> None:
            everyone: list[Frame] = []
            for (counter,) in self.interpreter.iterations(op)(frames[0]):
                own: Frame = {op.counter: counter}
                for each in private:
                    own[each] = Buffer.alone(frames[0][each].elements.size, spec_of(each).dtype)
                everyone += [frame | own for frame in frames]
            if everyone:
                body(everyone)

        return run

    def _in_turn(self, ops: Sequence[Operation]) -> Together:
        step = self.block.through(ops)

        def run(frames: list[Frame]) -> None:
            for first in range(0, len(frames), self.threads):
                step(frames[first : first + self.threads])

        return run

    def _stop(self, op: Operation) -> Together:
        if not isinstance(op, loop.GridSyncOp):
            return self._in_turn([op]) if isinstance(op, loop.ReceiveOp) else super()._stop(op)
        arrive, check = self.interpreter.sequence([op]), arrivals_check(op, self.interpreter.sizes)

        def run(frames: list[Frame]) -> None:
            for step in (arrive, check):
                for frame in frames[:: self.threads]:
                    step(frame)

        return run


def contains(op: Operation, kinds: tuple[type[Operation], ...]) -> bool:
    return any(isinstance(each, kinds) for each in op.walk())
