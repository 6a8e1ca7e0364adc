"""Running a GPU's block of threads: each in turn, up to the next place where they meet.

So a thread that reads another's work without a `loop.sync` finds memory that is not yet written.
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
from ...dialects.core.types.values import is_buffer
from ...dialects.loop.control import Counting
from ...dialects.loop.threads import block_threads
from .frame import Body, Frame, Step
from .memory import NOBODY

Together = Callable[[list[Frame]], None]
"""Takes the frame of every thread through some operations."""

_MEETINGS = (loop.ThreadOp, loop.SyncOp, loop.ExchangeOp, loop.AllocOp, loop.ParallelOp)


class Interpreter(Protocol):
    def sequence(self, ops: Sequence[Operation]) -> Step: ...

    def iterations(self, op: loop.IfOp | Counting) -> Callable[[Frame], list[list[Array]]]: ...


def thread_block(block: Block, interpreter: Interpreter) -> Body:
    """The body of a kernel that starts with `loop.thread`."""
    body, threads = _together(block, interpreter), block_threads(block.first_op)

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


def _together(block: Block, interpreter: Interpreter) -> Together:
    ops = [op for op in block.ops if not op.has_trait(IsTerminator)]
    steps: list[Together] = []
    for meets, run in groupby(ops, lambda op: any(isinstance(o, _MEETINGS) for o in op.walk())):
        if meets:
            steps += [_meeting(op, interpreter) for op in run]
        else:
            steps.append(_in_turn(interpreter.sequence(list(run))))

    def run_all(frames: list[Frame]) -> None:
        for step in steps:
            step(frames)

    return run_all


def _in_turn(step: Step) -> Together:
    def run(frames: list[Frame]) -> None:
        for frame in frames:
            step(frame)

    return run


def _meeting(op: Operation, interpreter: Interpreter) -> Together:
    if isinstance(op, loop.IfOp | Counting):
        return _region(op, interpreter)

    def run(frames: list[Frame]) -> None:
        for thread, frame in enumerate(frames):
            if isinstance(op, loop.ThreadOp):
                frame[op.result] = np.array(thread, np.int64)
            elif isinstance(op, loop.ExchangeOp):
                frame[op.result] = frames[thread ^ op.distance.data][op.input]
            elif isinstance(op, loop.AllocOp):
                frame[op.result].forget()

    return run


def _region(op: loop.IfOp | Counting, interpreter: Interpreter) -> Together:
    body = _together(op.block, interpreter)
    forgetting = private_memory(op) if isinstance(op, loop.ParallelOp) else None

    def run(frames: list[Frame]) -> None:
        # Made for each run, as a size that comes from the data may have changed.
        trips, *others = map(interpreter.iterations(op), frames)
        if any(other != trips for other in others):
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
