"""`@main` or `@init` on a device: its weights, its memory and its error word."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import BrazeError
from .device import Allocation, Device, Kernels
from .launching import Frame, prepare
from .plan import LaunchPlan, Routine
from .workspace import Layout, Workspace

# Calls with open sizes reuse the layouts of this many different sets of shapes.
_LAYOUTS_KEPT = 256
_ERROR_WORD = np.dtype(np.uint32)


class LoadedRoutine:
    def __init__(
        self,
        device: Device,
        launcher_of: Kernels,
        plan: LaunchPlan,
        globals_: Mapping[str, Allocation],
        routine: Routine,
    ) -> None:
        self.workspace = Workspace(device)
        self.start = prepare(routine.steps, launcher_of)
        self._device = device
        self._messages = plan.messages
        self._data_sizes = data_sizes = plan.signature.data_sizes
        uploaded = {n: _upload(device, plan.constants[n]) for n in set(routine.constants.values())}
        self._statics = {number: uploaded[each] for number, each in routine.constants.items()}
        self._statics |= {number: globals_[name] for number, name in routine.globals.items()}
        self._error = device.allocate(_ERROR_WORD.itemsize)
        self._is_error_clear = False
        self._layout = lru_cache(_LAYOUTS_KEPT)(
            lambda sizes: Layout.of(routine, data_sizes, dict(sizes))
        )

    def layout(self, sizes: Mapping[str, int]) -> Layout:
        return self._layout(tuple(sizes.items()))

    def frame(self, ports: Sequence[int], sizes: Mapping[str, int]) -> Frame:
        """Make room for a run, given the addresses of its inputs and outputs."""
        layout = self.layout(sizes)
        others = {number: memory.address for number, memory in self._statics.items()}
        others |= self.workspace.temporaries(layout)
        scratch = self.workspace.memory("scratch", layout.scratch_bytes).address
        addresses = [*ports, *(others[number] for number in sorted(others))]
        if not self._is_error_clear:
            self._device.upload(self._error.address, np.zeros(1, _ERROR_WORD))
        self._is_error_clear = False  # until this run has ended well
        sizes = {**sizes, **dict.fromkeys(self._data_sizes, 0)}
        return Frame(addresses, self._error.address, scratch, self._read, sizes, {})

    def finish(self) -> None:
        """Wait for the launches, and raise the error that a kernel flagged."""
        self._check_error()
        self._is_error_clear = True

    def _check_error(self) -> None:
        if number := self._download(self._error.address, _ERROR_WORD.itemsize):
            raise BrazeError(self._messages[number - 1])

    def _read(self, address: int, nbytes: int) -> int:
        self._check_error()  # After an error the data means nothing, and a loop might never end.
        return self._download(address, nbytes)

    def _download(self, address: int, nbytes: int) -> int:
        word = np.zeros(1, f"<i{nbytes}")
        self._device.download(address, word)
        return word.item()


def _upload(device: Device, data: NDArray[Any]) -> Allocation:
    memory = device.allocate(data.nbytes)
    device.upload(memory.address, data)
    return memory
