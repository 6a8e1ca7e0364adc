"""A GPU program as plain data: its PTX, its buffers, and the launches that the host makes.

`@main` and `@init` each become a `Routine`, a list of steps for the host. Most are a `Launch` of
one kernel. A scan is a `Repeat` around launches, and a branch on the data is a `Read` of the
condition followed by a `Branch`. Sizes are expressions, which each call evaluates.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, get_args

import numpy as np

from ...dialects.core.sizes.expr import Size
from ..formats.container import Block
from ..signature import Signature

MOST_BLOCKS = 2**31 - 1
"""CUDA's limit for a launch. A kernel that may need more blocks strides over its grid."""


@dataclass(frozen=True)
class Temporary:
    """A buffer that the memory plan puts in the arena. Its offset and size are in bytes."""

    offset: Size
    nbytes: Size


@dataclass(frozen=True)
class Pointer:
    """An address in a routine's buffer. The offset may depend on variables, such as counters."""

    buffer: int
    offset: Size = 0


@dataclass(frozen=True, eq=False)
class Launch:
    """Start a kernel. Its parameters are the buffers, the error word, the scratch and the sizes."""

    kernel: str
    entry: str
    blocks: Size
    threads: int
    buffers: Sequence[Pointer]
    sizes: Sequence[Size]
    scratch_bytes: Size
    shared_bytes: int = 0
    """Each block's dynamic shared memory."""
    is_cooperative: bool = False
    """Whether the blocks wait for each other, so that all must be on the GPU at once."""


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
    """Runs its body if `margin` is above 0. Saved models hold that name, so it cannot change."""

    margin: Size
    body: Sequence[Step]


@dataclass(frozen=True, eq=False)
class While:
    """Runs its body if `condition` is not 0, and repeats it while `again` is not 0.

    The counter ends as the number of steps.
    """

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
    """`@main` or `@init`. Its buffers are numbered: inputs and outputs, and then those here."""

    steps: Sequence[Step]
    temporaries: Mapping[int, Temporary]
    constants: Mapping[int, int]
    """For each buffer that is a constant, its position in `LaunchPlan.constants`."""
    globals: Mapping[int, str]

    @property
    def launches(self) -> list[Launch]:
        """Each launch in the steps, once, even if it is in a loop."""
        return list(launches_in(self.steps))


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
    native: LaunchPlan | None = None
    """The same program for the GPU that is there, to run instead. Only the cache stores it."""

    @property
    def nbytes(self) -> int:
        """The size of its code and weights."""
        code = len(self.ptx) + (len(self.native.ptx) if self.native else 0)
        return code + sum(block.size for block in self.blocks)

    @property
    def blocks(self) -> list[Block]:
        """Its constants, and then those that only `native` has."""
        own, more = set(map(id, self.constants)), self.native.constants if self.native else ()
        return [*self.constants, *(block for block in more if id(block) not in own)]

    def with_native(self, native: LaunchPlan) -> LaunchPlan:
        """The two share the constants that they both have, which is most often all."""
        known = {(block.size, zlib.crc32(block.data)): block for block in self.constants}

        def shared(block: Block) -> Block:
            twin = known.get((block.size, zlib.crc32(block.data)))
            return twin if twin is not None and np.array_equal(twin, block) else block

        return replace(self, native=replace(native, constants=list(map(shared, native.constants))))


def resident_variable(entry: str) -> str:
    """Each run starts with this variable as the most blocks that a cooperative kernel can have."""
    return f"resident_{entry}"


def launches_in(steps: Sequence[Step]) -> Iterator[Launch]:
    for step in steps:
        if isinstance(step, Launch):
            yield step
        elif isinstance(step, Repeat | Branch | While):
            yield from launches_in(step.body)
