"""What a launch plan needs of a GPU, real or simulated.

A device has one stream: its work runs in the order that it was asked for. `download`, `synchronize`
and `timed` wait for it, and so may `upload`, `allocate` and freeing memory. A launch or a `copy`
never does. Every failure is a `BrazeError`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

ALIGNMENT = 256
"""The alignment of every allocation, in bytes, as CUDA promises."""

Launcher = Callable[[int, int, Sequence[int]], None]
"""Starts a kernel, given its blocks, the threads of a block, and its 64-bit parameters."""


class Kernels(Protocol):
    """Loaded PTX, which gives an entry's launcher."""

    def __call__(
        self, entry: str, parameters: int, /, shared_bytes: int = 0, is_cooperative: bool = False
    ) -> Launcher: ...


class Allocation(Protocol):
    """Device memory, which is freed with this object."""

    @property
    def address(self) -> int: ...


class Device(Protocol):
    @property
    def checks_bounds(self) -> bool:
        """Whether it reports an access outside an allocation, which an arena would hide."""
        ...

    def allocate(self, nbytes: int) -> Allocation:
        """Uninitialised memory. `nbytes` may be 0."""
        ...

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """Copy a contiguous array, which the caller may change as soon as this returns."""
        ...

    def download(self, address: int, array: NDArray[Any]) -> None:
        """Fill a contiguous array."""
        ...

    def copy(self, address: int, source: int, nbytes: int) -> None: ...

    def load(self, ptx: str) -> Kernels: ...

    def wait_for(self, stream: int) -> None:
        """Make later work wait for a stream, numbered as in `__cuda_array_interface__`."""
        ...

    def synchronize(self) -> None: ...

    def timed(self, work: Callable[[], object]) -> float:
        """The seconds that the device spends on what `work` starts."""
        ...
