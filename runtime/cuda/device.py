"""What a launch plan needs of a GPU, real or simulated.

A device has one stream: its work runs in the order that it was asked for. `download`, `synchronize`
and `timed` wait for it, and so may `upload`, `allocate` and freeing memory. A launch or a `copy`
never does. Every failure is a `BrazeError`.

The methods that have a body here suit a device that does its work at once, as the simulator does.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

ALIGNMENT = 256
"""The alignment of every allocation, in bytes, as CUDA promises."""
KERNEL_ALIGNMENT = 16
"""The alignment that a kernel assumes of an input."""

SIMULATOR, NO_GPU = -1, -2
"""Where memory can be, besides on the GPUs, which count from 0."""

Memory = int | NDArray[Any]
"""An address on the device, or a contiguous array on the host."""


class Launcher(Protocol):
    def __call__(self, blocks: int, threads: int, arguments: Sequence[int], /) -> None:
        """Start a kernel, given its blocks, the threads of a block, and its 64-bit parameters."""
        ...

    def resident_blocks(self, threads: int, /) -> int:
        """How many of its blocks the GPU holds at once."""
        ...


class Kernels(Protocol):
    """Loaded PTX, which gives an entry's launcher."""

    def __call__(
        self, entry: str, parameters: int, /, shared_bytes: int = 0, is_cooperative: bool = False
    ) -> Launcher: ...


class Allocation(Protocol):
    """Device memory, which is freed with this object."""

    @property
    def address(self) -> int: ...


class Node(NamedTuple):
    """A launch in a graph."""

    launcher: Launcher
    blocks: int
    threads: int
    parameters: array[int]


class Graph(Protocol):
    """Launches that start with one call, and run in order."""

    def launch(self) -> None: ...

    def update(self, number: int, blocks: int) -> None:
        """Give a node these blocks, and the values that its `parameters` have now."""
        ...


class Device(Protocol):
    gpu: int = SIMULATOR
    graph: Callable[[Sequence[Node]], Graph] | None = None
    """Makes a graph, if the device has such a thing."""
    checks_bounds: bool
    """Whether it reports an access outside an allocation, which an arena would hide."""

    def __enter__(self) -> None:
        """Get ready for many calls from this thread. Graphs and transfers work only in here."""
        return None

    def __exit__(self, kind: object, error: BaseException | None, trace: object, /) -> None:
        return None

    def allocate(self, nbytes: int) -> Allocation:
        """Uninitialised memory. `nbytes` may be 0."""
        ...

    def gpu_of(self, address: int) -> int:
        return self.gpu

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """Copy a contiguous array, which the caller may change as soon as this returns."""
        ...

    def download(self, address: int, array: NDArray[Any]) -> None:
        """Fill a contiguous array."""
        ...

    def copy(self, address: int, source: int, nbytes: int) -> None: ...

    def transfers(self) -> Transfers:
        return Transfers(self)

    def load(self, ptx: str) -> Kernels: ...

    def wait_for(self, stream: int) -> None:
        """Make later work wait for a stream, numbered as in `__cuda_array_interface__`."""
        ...

    def hold_up(self, stream: int) -> None:
        """Make that stream's later work wait for what the device has been asked to do."""
        return None

    def synchronize(self) -> None: ...

    def synchronize_all(self) -> None:
        """Wait for every stream, other libraries' too."""
        self.synchronize()

    def timed(self, work: Callable[[], object]) -> float:
        """The seconds that the device spends on what `work` starts."""
        ...


Incoming = tuple[int, Memory, int]
Outgoing = tuple[Memory, int, int]
"""A copy: where to, where from, and how many bytes."""


class Transfers:
    """The copies before and after a run, for one thread at a time.

    Those of one batch may happen in any order, so none may read what another writes.
    """

    def __init__(self, device: Device) -> None:
        self._device = device

    def send(self, copies: Sequence[Incoming]) -> None:
        for address, source, nbytes in copies:
            if isinstance(source, int):
                self._device.copy(address, source, nbytes)
            else:
                self._device.upload(address, source)

    def receive(self, copies: Sequence[Outgoing]) -> None:
        """Also wait for all that the device was asked to do."""
        for target, address, nbytes in copies:
            if isinstance(target, int):
                self._device.copy(target, address, nbytes)
            else:
                self._device.download(address, target)
        self._device.synchronize()
