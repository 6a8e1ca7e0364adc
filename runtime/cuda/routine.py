"""`@main` or `@init` on a device: its weights, its memory and its error word."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import BrazeError
from .device import Allocation, Device, Incoming, Kernels, Outgoing
from .frame import Frame
from .launching import launch_each, prepare
from .plan import LaunchPlan, Routine, resident_variable
from .replay import Replays
from .segments import LoadedLaunch
from .workspace import Layout, Layouts, Workspace

_NO_ERROR = np.zeros(1, np.uint32)


@dataclass(slots=True)
class Placement:
    """What the runs with certain sizes have in common."""

    key: Hashable
    sizes: dict[str, int]
    layout: Layout
    addresses: Sequence[int] = ()
    generation: int | None = None
    """The workspace's, when the addresses were found."""


class LoadedRoutine:
    """A run is `frame`, `start` and `finish`, in the device's `with`."""

    def __init__(
        self,
        device: Device,
        kernels: Kernels,
        plan: LaunchPlan,
        globals_: Mapping[str, Allocation],
        routine: Routine,
    ) -> None:
        self.workspace = Workspace(device)
        self.layouts = Layouts(routine, plan.signature.data_sizes)
        # `@init` runs once, so a CUDA graph of it would cost more than it saves.
        graph = device.graph if routine is plan.main else None
        self.start = prepare(routine.steps, kernels, Replays(graph).run if graph else launch_each)
        self._device, self._transfers = device, device.transfers()
        self._residents = {
            resident_variable(x.entry): LoadedLaunch(x, kernels).launcher.resident_blocks(x.threads)
            for x in routine.launches
            if x.is_cooperative
        }
        self._messages = plan.messages
        self._data_sizes = dict.fromkeys(plan.signature.data_sizes, 0)
        uploaded = {n: _upload(device, plan.constants[n]) for n in set(routine.constants.values())}
        self._statics = {number: uploaded[each] for number, each in routine.constants.items()}
        self._statics |= {number: globals_[name] for number, name in routine.globals.items()}
        self._temporaries = sorted(routine.temporaries)
        self._numbers = sorted([*self._statics, *self._temporaries])
        self._fixed = {number: memory.address for number, memory in self._statics.items()}
        self._error = _upload(device, _NO_ERROR)
        self._is_error_clear = True

    def placement(self, key: Hashable, sizes: dict[str, int]) -> Placement:
        return Placement(key, sizes, self.layouts.at(sizes))

    def frame(self, placement: Placement, ports: list[int], copies: list[Incoming]) -> Frame:
        """Make room for a run, and send the copies that it needs first."""
        if placement.generation != self.workspace.generation:
            self._place(placement)
        if not self._is_error_clear:
            copies.append((self._error.address, _NO_ERROR, _NO_ERROR.nbytes))
        if copies:
            self._transfers.send(copies)
        self._is_error_clear = not self._messages  # until this run has ended well
        sizes = placement.sizes | self._data_sizes if self._data_sizes else placement.sizes
        return Frame(
            placement.key, ports, placement.addresses, self._read, sizes, {**self._residents}
        )

    def _place(self, placement: Placement) -> None:
        workspace, layout = self.workspace, placement.layout
        found = dict(zip(self._temporaries, workspace.temporaries(layout), strict=True))
        found |= self._fixed
        scratch = workspace.address("scratch", layout.scratch_bytes)
        placement.addresses = [*map(found.__getitem__, self._numbers), self._error.address, scratch]
        placement.generation = None if self._device.checks_bounds else workspace.generation

    def finish(self, copies: list[Outgoing]) -> None:
        """Wait for the launches and these copies, and raise the error that a kernel flagged."""
        self._receive(copies)
        self._is_error_clear = True

    def _read(self, address: int, nbytes: int) -> int:
        # After an error the data means nothing, and a loop might never end.
        self._receive([(word := np.zeros(1, f"<i{nbytes}"), address, nbytes)])
        return word.item()

    def _receive(self, copies: list[Outgoing]) -> None:
        if not self._messages:
            return self._transfers.receive(copies)
        word = np.empty_like(_NO_ERROR)
        self._transfers.receive([(word, self._error.address, word.nbytes), *copies])
        if number := word.item():
            raise BrazeError(self._messages[number - 1])


def load_main(plan: LaunchPlan, device: Device) -> LoadedRoutine:
    """Upload the weights, and run `@init`."""
    with device:
        kernels = device.load(plan.ptx)
        globals_ = {name: device.allocate(size) for name, size in plan.global_bytes.items()}
        if plan.init:
            init = LoadedRoutine(device, kernels, plan, globals_, plan.init)
            init.start(init.frame(init.placement(None, {}), [], []))
            init.finish([])
        return LoadedRoutine(device, kernels, plan, globals_, plan.main)


def _upload(device: Device, data: NDArray[Any]) -> Allocation:
    memory = device.allocate(data.nbytes)
    device.upload(memory.address, data)
    return memory
