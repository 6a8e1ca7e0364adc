"""What a session needs of a back end: memory, and calls that use it."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ...dialects.core.types.spec import Port
from ..cpu import storage
from ..cpu.native.constants import BUSY, UNFIT
from ..destinations import Offer
from ..signature import as_array

Block = Any
"""The machine's own kind of memory, which is freed with this object."""

Step = Callable[[Sequence[Any], dict[str, int], Offer], list[NDArray[Any]]]
"""One call, given the user's inputs and all sizes. It adds the sizes that the data gives."""

Shapes = list[tuple[int, ...]]

Prepared = Callable[[object, Offer], list[NDArray[Any]] | int]
"""One call with certain sizes, given the user's inputs unchecked. A number is a failure."""

DECLINED = (UNFIT, BUSY)
"""The failures of a prepared call that has not begun."""


class Again(Exception):
    """A call was given up, perhaps midway, through no fault of the inputs."""


class Machine(Protocol):
    def convert(self, port: Port, value: Any) -> Any:
        """A user's input, with its type and rank checked."""
        ...

    def allocate(self, nbytes: int, zeros: int) -> Block:
        """The first `zeros` bytes are 0."""
        ...

    def write(self, block: Block, array: NDArray[Any]) -> None: ...

    def read(self, block: Block, array: NDArray[Any]) -> None: ...

    def copy(
        self, block: Block, stride: int, source: Block, source_stride: int, rows: int, nbytes: int
    ) -> None:
        """Copy `nbytes` of each row."""
        ...

    def step(self, held: Mapping[int, Block]) -> Step:
        """`held` has the state's buffers, by their place among all inputs and then outputs."""
        ...

    def prepared(self, step: Step, shapes: Shapes, sizes: Mapping[str, int]) -> Prepared | None:
        """A future call of this step, if all its work on the host can be done beforehand."""
        ...


class HostMemory:
    """The part of a machine that is the same for the CPU and for numpy."""

    def convert(self, port: Port, value: Any) -> NDArray[Any]:
        return as_array(port, value)

    def allocate(self, nbytes: int, zeros: int) -> storage.Block:
        """A large block is in small pages, or the gaps between its rows would be resident too."""
        if nbytes < storage.RECYCLED_BYTES:
            return storage.new_block(nbytes)
        with storage.allocating(nbytes):
            pages = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
        with suppress(AttributeError, OSError):  # Not every system has huge pages.
            pages.madvise(mmap.MADV_NOHUGEPAGE)
        return np.frombuffer(pages, np.uint8)

    def write(self, block: storage.Block, array: NDArray[Any]) -> None:
        np.ndarray(array.shape, array.dtype, block)[...] = array

    def read(self, block: storage.Block, array: NDArray[Any]) -> None:
        array[...] = np.ndarray(array.shape, array.dtype, block)

    def copy(
        self,
        block: storage.Block,
        stride: int,
        source: storage.Block,
        source_stride: int,
        rows: int,
        nbytes: int,
    ) -> None:
        old = source[: rows * source_stride].reshape(rows, source_stride)
        block[: rows * stride].reshape(rows, stride)[:, :nbytes] = old[:, :nbytes]
