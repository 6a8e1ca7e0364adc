"""A GPU program as plain data: its PTX, its buffers, and the launches that the host makes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, get_args

from ...dialects.core.sizes.expr import Size
from ..formats.container import Block
from ..signature import Signature


@dataclass(frozen=True)
class Temporary:
    """A buffer that the memory plan puts in the arena. Both count bytes."""

    offset: Size
    nbytes: Size


@dataclass(frozen=True)
class Pointer:
    """A byte of a routine's buffer. The offset may depend on variables, such as counters."""

    buffer: int
    offset: Size = 0


@dataclass(frozen=True, eq=False)
class Launch:
    """Its parameters are the buffers, the error word, the scratch memory and the sizes."""

    kernel: str
    entry: str
    blocks: Size
    threads: int
    buffers: Sequence[Pointer]
    sizes: Sequence[Size]
    scratch_bytes: Size


@dataclass(frozen=True, eq=False)
class Repeat:
    counter: str
    start: Size
    stop: Size
    body: Sequence[Step]


@dataclass(frozen=True, eq=False)
class Read:
    """Wait for the GPU, and give a variable the value of an integer there."""

    variable: str
    pointer: Pointer
    nbytes: int


@dataclass(frozen=True, eq=False)
class Branch:
    """Runs if `margin`, a slack by the name that saved files have, is above 0."""

    margin: Size
    body: Sequence[Step]


@dataclass(frozen=True, eq=False)
class While:
    """Runs unless `condition` is 0, until `again` is. The counter ends as the number of steps."""

    counter: str
    condition: Size
    again: Size
    body: Sequence[Step]


@dataclass(frozen=True, eq=False)
class Resize:
    """Give sizes from the data new values, all at once."""

    sizes: Mapping[str, Size]


@dataclass(frozen=True, eq=False)
class Stop:
    message: str


Step: TypeAlias = Launch | Repeat | Read | Branch | While | Resize | Stop


@dataclass(frozen=True)
class Routine:
    """`@main` or `@init`. Its inputs and outputs are the first buffers, and these are the rest."""

    steps: Sequence[Step]
    temporaries: Mapping[int, Temporary]
    constants: Mapping[int, int]
    """The place of each among the plan's constants."""
    globals: Mapping[int, str]

    @property
    def launches(self) -> list[Launch]:
        """By call site."""
        return list(_launches(self.steps))


PARTS = {kind.__name__: kind for kind in (Temporary, Pointer, Routine, *get_args(Step))}
"""Saved models hold these by the names of the classes and their fields, so none may change."""


@dataclass(frozen=True)
class LaunchPlan:
    ptx: str
    signature: Signature
    main: Routine
    init: Routine | None
    constants: Sequence[Block]
    """Copies, so that a model does not depend on what happens to its source."""
    global_bytes: Mapping[str, int]
    messages: Sequence[str]
    is_simulated: bool = False

    @property
    def nbytes(self) -> int:
        """Of its code and weights."""
        return len(self.ptx) + sum(block.size for block in self.constants)


def _launches(steps: Sequence[Step]) -> Iterator[Launch]:
    for step in steps:
        if isinstance(step, Launch):
            yield step
        elif isinstance(step, Repeat | Branch | While):
            yield from _launches(step.body)
