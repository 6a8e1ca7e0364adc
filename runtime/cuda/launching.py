"""Carrying out the steps of a routine, in memory that is already there.

The steps that wait for the GPU cut the others into segments, in the bodies of loops and branches
too. Each segment is started as a whole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

from ...errors import BrazeError
from ..capacities import check_fit
from .device import Kernels
from .frame import Frame
from .plan import Branch, Launch, Read, Repeat, Resize, Step, Stop, While
from .segments import Segment, never_waits

Action = Callable[[Frame], None]
Start = Callable[[Segment, Frame], None]


def launch_each(segment: Segment, frame: Frame) -> None:
    """The `Start` that needs no graph."""
    segment.launch_each(frame.addresses, frame.sizes, frame.variables)


def prepare(steps: Sequence[Step], kernels: Kernels, start: Start) -> Action:
    actions: list[Action] = []
    for is_segment, group in groupby(steps, never_waits):
        if is_segment:
            actions.append(partial(start, Segment(list(group), kernels)))
        else:
            actions += [_prepare(step, kernels, start) for step in group]

    def run(frame: Frame) -> None:
        for action in actions:
            action(frame)

    return actions[0] if len(actions) == 1 else run


def _prepare(step: Step, kernels: Kernels, start: Start) -> Action:
    assert not isinstance(step, Launch)
    match step:
        case Repeat():
            return partial(_repeat, step, prepare(step.body, kernels, start))
        case Branch():
            return partial(_branch, step, prepare(step.body, kernels, start))
        case While():
            return partial(_while, step, prepare(step.body, kernels, start))
        case Read():
            return partial(_read, step)
        case Resize():
            return partial(_resize, step)
        case Stop():
            return partial(_stop, step)


def _repeat(step: Repeat, body: Action, frame: Frame) -> None:
    for value in range(frame.value(step.start), frame.value(step.stop)):
        frame.variables[step.counter] = value
        body(frame)


def _branch(step: Branch, body: Action, frame: Frame) -> None:
    if frame.value(step.margin) > 0:
        body(frame)


def _while(step: While, body: Action, frame: Frame) -> None:
    frame.variables[step.counter], goes_on = 0, frame.value(step.condition)
    while goes_on:
        body(frame)
        goes_on = frame.value(step.again)
        frame.variables[step.counter] += 1


def _read(step: Read, frame: Frame) -> None:
    address = frame.addresses[step.pointer.buffer] + frame.value(step.pointer.offset)
    frame.variables[step.variable] = frame.read(address, step.nbytes)


def _resize(step: Resize, frame: Frame) -> None:
    found = {name: frame.value(size) for name, size in step.sizes.items()}
    check_fit(found, frame.sizes)
    frame.sizes.update(found)


def _stop(step: Stop, _frame: Frame) -> None:
    raise BrazeError(step.message)
