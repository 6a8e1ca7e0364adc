"""The simulator as a `Device`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import ClassVar
from weakref import WeakValueDictionary

import numpy as np

from ...errors import BrazeError
from ..cuda.device import Device, Kernels, Launcher
from ..float_environment import default_float_environment
from .counts import Counts
from .faults import SimulationError
from .kernel import Kernel
from .memory import ALLOCATION_BITS, Buffer, Layout, region_start
from .syntax import parse
from .types import Array

_LARGEST_ALLOCATION = 1 << ALLOCATION_BITS - 1


class _Allocation(Buffer):
    @property
    def address(self) -> int:
        return self.layout.address


@dataclass(frozen=True, eq=False)
class _Launcher:
    launch: Callable[[int, int, Sequence[int]], None]
    resident_blocks: Callable[[int], int]

    def __call__(self, blocks: int, threads: int, arguments: Sequence[int]) -> None:
        self.launch(blocks, threads, arguments)


class SimulatedDevice(Device):
    """Does its work at once, on the CPU. An address is never used again after it is freed."""

    checks_bounds = True
    # All have one memory, as the models of one GPU have, so that one can read another's results.
    _allocations: ClassVar[WeakValueDictionary[int, Buffer]] = WeakValueDictionary()
    _regions: ClassVar = count(1)

    def __init__(self) -> None:
        self.counts: dict[str, Counts] = {}
        """For each kernel, since this was last cleared."""

    def allocate(self, nbytes: int) -> _Allocation:
        return self._allocate(nbytes, "an allocation", "global")

    def _allocate(self, nbytes: int, name: str, space: str) -> _Allocation:
        region = next(self._regions)
        try:
            if nbytes > _LARGEST_ALLOCATION:
                raise MemoryError
            allocation = _Allocation(
                Layout(name, space, region_start(region, ALLOCATION_BITS), nbytes)
            )
        except MemoryError:
            raise BrazeError(f"not enough simulated device memory for {nbytes} bytes") from None
        self._allocations[region] = allocation
        return allocation

    def upload(self, address: int, array: Array) -> None:
        if array.size:
            buffer, span = self._span("upload", address, array.nbytes)
            buffer.fill(span.start, array.reshape(-1).view(np.uint8))

    def download(self, address: int, array: Array) -> None:
        if array.size:
            buffer, span = self._span("download", address, array.nbytes)
            if not buffer.written[span].all():
                raise SimulationError(
                    f"uninitialised download: nothing wrote byte {buffer.written[span].argmin()} "
                    f"of {array.nbytes}"
                )
            array.reshape(-1).view(np.uint8)[:] = buffer.bytes[span]

    def copy(self, address: int, source: int, nbytes: int) -> None:
        if nbytes:
            buffer, span = self._span("copy", address, nbytes)
            origin, taken = self._span("copy", source, nbytes)
            buffer.fill(span.start, origin.bytes[taken], origin.written[taken])

    def _span(self, action: str, address: int, nbytes: int) -> tuple[Buffer, slice]:
        buffer = self._allocations.get(address >> ALLOCATION_BITS)
        if buffer is None:
            raise SimulationError(f"out-of-bounds {action} at {address:#x}, where no memory is")
        offset = address - buffer.layout.address
        if not 0 <= offset <= buffer.layout.nbytes - nbytes:
            raise SimulationError(
                f"out-of-bounds {action} of {nbytes} bytes at offset {offset} "
                f"of an allocation of {buffer.layout.nbytes} bytes"
            )
        return buffer, slice(offset, offset + nbytes)

    def load(self, ptx: str) -> Kernels:
        module = parse(ptx)
        tables = {}
        for variable in module.variables:
            if variable.initial is not None:
                tables[variable] = self._allocate(variable.nbytes, variable.name, variable.space)
                self.upload(tables[variable].address, variable.initial)

        def launcher(
            name: str, parameters: int, shared_bytes: int = 0, is_cooperative: bool = False
        ) -> Launcher:
            entry = module.functions.get(name)
            if entry is None or not entry.is_entry or len(entry.parameters) != parameters:
                raise SimulationError(f"the PTX has no entry {name} of {parameters} parameters")
            kernel = Kernel(module, entry, tables, shared_bytes, is_cooperative)

            @default_float_environment()
            def launch(blocks: int, threads: int, arguments: Sequence[int]) -> None:
                counts = self.counts.setdefault(name, Counts())
                kernel.launch(blocks, threads, arguments, self._allocations, counts)

            return _Launcher(launch, kernel.resident_blocks)

        return launcher

    def wait_for(self, stream: int) -> None:
        """Nothing is ever under way."""

    def synchronize(self) -> None:
        """Nothing is ever under way."""

    def timed(self, work: Callable[[], object]) -> float:
        """The simulator's own time, which says nothing of a GPU's."""
        start = time.perf_counter()
        work()
        return time.perf_counter() - start
