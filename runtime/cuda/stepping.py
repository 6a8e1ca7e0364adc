"""A session's calls on a GPU. The state stays in the device's memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.core.types.spec import Port
from ...errors import BrazeError
from ..capacities import OutOfMemory
from ..state.machine import Shapes, Step
from .arrays import Borrowed, as_input
from .device import Allocation
from .runner import Runner

# Zeros are uploaded in pieces of this many bytes, so that the host needs no room for them all.
_ZEROS = 2**24


class GpuMachine:
    """The device has one stream, so whatever uses it holds the runner's lock."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._device = runner, runner.device

    def convert(self, port: Port, value: Any) -> Borrowed | NDArray[Any]:
        return as_input(port, value)

    def allocate(self, nbytes: int, zeros: int) -> Allocation:
        with self._runner.lock:
            try:
                block = self._device.allocate(nbytes)
            except BrazeError as error:
                raise OutOfMemory(str(error)) from None
            for at in range(0, zeros, _ZEROS):
                self._device.upload(block.address + at, np.zeros(min(zeros - at, _ZEROS), np.uint8))
        return block

    def write(self, block: Allocation, array: NDArray[Any]) -> None:
        with self._runner.lock:
            self._device.upload(block.address, array)

    def read(self, block: Allocation, array: NDArray[Any]) -> None:
        with self._runner.lock:
            self._device.download(block.address, array)

    def copy(
        self,
        block: Allocation,
        stride: int,
        source: Allocation,
        source_stride: int,
        rows: int,
        nbytes: int,
    ) -> None:
        if stride == source_stride == nbytes:
            rows, nbytes = 1, rows * nbytes
        with self._runner.lock:
            for row in range(rows):
                old = source.address + row * source_stride
                self._device.copy(block.address + row * stride, old, nbytes)

    def step(self, held: Mapping[int, Allocation]) -> Step:
        return lambda arrays, sizes, _: self._runner.step(held, arrays, sizes)

    def prepared(self, step: Step, shapes: Shapes, sizes: Mapping[str, int]) -> None:
        return None
