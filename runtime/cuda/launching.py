"""Carrying out the steps of a routine, in memory that is already there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...errors import BrazeError
from ..capacities import check_fit
from .device import Kernels
from .plan import Branch, Launch, Read, Repeat, Resize, Step, Stop, While

# CUDA's limit for a grid's first axis. Kernels stride over the grid, so fewer blocks are right too.
_MOST_BLOCKS = 2**31 - 1

# Evaluating a launch's expressions takes longer than the launch. This many results are kept for
# each, which covers the steps of a long scan.
_GEOMETRIES_KEPT = 2048


class Frame(NamedTuple):
    """One run of a routine."""

    addresses: Sequence[int]
    """The address of each buffer."""
    error: int
    scratch: int
    read: Callable[[int, int], int]
    """The integer at an address, of so many bytes. It raises an error that a kernel flagged."""
    sizes: dict[str, int]
    variables: dict[str, int]

    def value(self, size: Size) -> int:
        return expr.evaluate(size, self.sizes, self.variables)


Action = Callable[[Frame], None]


def prepare(steps: Sequence[Step], launcher_of: Kernels) -> Action:
    actions = [_prepare(step, launcher_of) for step in steps]

    def run(frame: Frame) -> None:
        for action in actions:
            action(frame)

    return run


def _prepare(step: Step, launcher_of: Kernels) -> Action:
    match step:
        case Launch():
            return _prepare_launch(step, launcher_of)
        case Repeat():
            return partial(_repeat, step, prepare(step.body, launcher_of))
        case Branch():
            return partial(_branch, step, prepare(step.body, launcher_of))
        case While():
            return partial(_while, step, prepare(step.body, launcher_of))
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


def _prepare_launch(step: Launch, launcher_of: Kernels) -> Action:
    parameters = len(step.buffers) + 2 + len(step.sizes)
    start = launcher_of(step.entry, parameters, step.shared_bytes, step.is_cooperative)
    numbers, offsets = [each.buffer for each in step.buffers], [p.offset for p in step.buffers]
    used = (step.blocks, *offsets, *step.sizes)
    symbols, variables = sorted(expr.symbols(*used)), sorted(expr.variables(*used))

    @lru_cache(_GEOMETRIES_KEPT)
    def geometry(*values: int) -> tuple[int, list[int], list[int]]:
        sizes = dict(zip(symbols, values, strict=False))
        indices = dict(zip(variables, values[len(symbols) :], strict=True))
        blocks, *rest = (expr.evaluate(each, sizes, indices) for each in used)
        return min(blocks, _MOST_BLOCKS), rest[: len(offsets)], rest[len(offsets) :]

    def launch(frame: Frame) -> None:
        blocks, shifts, sizes = geometry(
            *map(frame.sizes.__getitem__, symbols), *map(frame.variables.__getitem__, variables)
        )
        if blocks > 0:
            pointers = [frame.addresses[n] + by for n, by in zip(numbers, shifts, strict=True)]
            start(blocks, step.threads, [*pointers, frame.error, frame.scratch, *sizes])

    return launch
