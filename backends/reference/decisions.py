"""Closures for what the data decides between kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from ...dialects import loop
from ...runtime.capacities import check_fit
from .frame import Body, Frame, Step, index_function


def while_step(op: loop.WhileOp, body: Body) -> Step:
    def step(frame: Frame) -> None:
        steps, again = 0, frame[op.condition]
        while again:
            (again,) = body(frame, [np.array(steps)])
            steps += 1
        frame[op.result] = np.array(steps)

    return step


def size_step(op: loop.SizeOp, sizes: dict[str, int]) -> Step:
    values = {name: index_function(op, size, sizes) for name, size in op.assignments.items()}

    def step(frame: Frame) -> None:
        found = {name: int(value(frame)) for name, value in values.items()}
        check_fit(found, sizes)
        sizes.update(found)

    return step


def resized_step(
    make: Callable[[], Step | None], names: Sequence[str], sizes: Mapping[str, int]
) -> Step:
    """A closure holds sizes as numbers, so it is made again when one of these changes."""
    step_for = lru_cache(maxsize=1)(lambda *_: make())

    def resized(frame: Frame) -> None:
        if step := step_for(*[sizes[name] for name in names]):
            step(frame)

    return resized
