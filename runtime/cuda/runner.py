"""A launch plan loaded on a device, ready to run."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.capacity import room_for
from ..capacities import Capacities
from .arrays import Borrowed, DeviceArray, as_input
from .device import ALIGNMENT, Allocation, Device
from .launching import Frame
from .plan import LaunchPlan
from .routine import LoadedRoutine
from .workspace import Layout

Place = Callable[[int, int], Allocation]
"""Memory for an output, from its number and its bytes."""

Around = Callable[[Callable[[], None]], object]
"""A function that is given the work of a run and calls it, perhaps to time it."""


class Runner:
    """Uploads the weights and runs `@init`, once. Calls from several threads take turns."""

    def __init__(self, plan: LaunchPlan, device: Device) -> None:
        self.plan = plan
        self.device = device
        self.lock = threading.Lock()
        globals_ = {name: device.allocate(size) for name, size in plan.global_bytes.items()}
        load = partial(LoadedRoutine, device, device.load(plan.ptx), plan, globals_)
        if plan.init:
            init = load(plan.init)
            init.start(init.frame([], {}))
            init.finish()
        self._main = load(plan.main)
        data_sizes = plan.signature.data_sizes
        self._capacities = Capacities(data_sizes)
        self._output_bytes = [room_for(s, data_sizes).nbytes for _, s in plan.signature.outputs]
        self._latest: Mapping[str, int] = defaultdict(lambda: 1)

    @property
    def scratch_bytes(self) -> int:
        """Open sizes are those of the latest call, or else 1."""
        layout = Layout.of(self.plan.main, self.plan.signature.data_sizes, self._latest)
        return layout.arena_bytes + layout.scratch_bytes

    def run(self, inputs: Mapping[str, Any]) -> list[NDArray[Any]]:
        with self.lock:
            return [array.numpy() for array in self._call(inputs, self._reused_output)]

    def run_on_device(self, inputs: Mapping[str, Any]) -> list[DeviceArray]:
        with self.lock:
            return self._call(inputs, lambda _, nbytes: self.device.allocate(nbytes))

    def time(self, inputs: Mapping[str, Any]) -> float:
        """The seconds from the first launch to the end of the last, without any transfer."""
        seconds: list[float] = []
        with self.lock:
            self._call(inputs, self._reused_output, lambda w: seconds.append(self.device.timed(w)))
        return seconds[-1]

    def step(
        self,
        state: Mapping[int, Allocation],
        arrays: Sequence[Borrowed | NDArray[Any]],
        sizes: dict[str, int],
    ) -> list[NDArray[Any]]:
        """A session's call. `state` has some of the inputs and outputs, by their places."""
        signature, first = self.plan.signature, len(self.plan.signature.inputs)
        given = [place for place in range(first) if place not in state]
        made = [n for n in range(len(signature.outputs)) if first + n not in state]
        with self.lock:
            self._latest = sizes
            ports = {place: block.address for place, block in state.items()}
            ports |= {n: self._input(n, array) for n, array in zip(given, arrays, strict=True)}
            blocks = {
                n: self._reused_output(n, expr.evaluate(self._output_bytes[n], sizes)) for n in made
            }
            ports |= {first + n: block.address for n, block in blocks.items()}
            frame = self._main.frame([ports[place] for place in range(len(ports))], sizes)
            self._main.start(frame)
            self._main.finish()
            sizes.update(frame.sizes)
            return [self._output(n, block, frame).numpy() for n, block in blocks.items()]

    def _call(
        self, inputs: Mapping[str, Any], place: Place, around: Around = lambda work: work()
    ) -> list[DeviceArray]:
        arrays, sizes = self.plan.signature.bind_as(inputs, as_input)
        addresses = [self._input(number, array) for number, array in enumerate(arrays)]
        return self._capacities.run(
            lambda room: self._attempt(addresses, {**sizes, **room}, place, around)
        )

    def _attempt(
        self, inputs: Sequence[int], sizes: Mapping[str, int], place: Place, around: Around
    ) -> list[DeviceArray]:
        self._latest = sizes
        blocks = [place(n, expr.evaluate(size, sizes)) for n, size in enumerate(self._output_bytes)]
        for result, given in self.plan.signature.donations.items():
            nbytes = expr.evaluate(self._output_bytes[result], sizes)
            if nbytes and blocks[result].address != inputs[given]:
                self.device.copy(blocks[result].address, inputs[given], nbytes)
        frame = self._main.frame([*inputs, *(block.address for block in blocks)], sizes)
        around(partial(self._main.start, frame))
        self._main.finish()
        return [self._output(number, block, frame) for number, block in enumerate(blocks)]

    def _output(self, number: int, block: Allocation, frame: Frame) -> DeviceArray:
        shape, dtype = self.plan.signature.outputs[number].spec
        return DeviceArray(self.device, block, tuple(map(frame.value, shape)), dtype.numpy)

    def _reused_output(self, number: int, nbytes: int) -> Allocation:
        return self._main.workspace.memory(("output", number), nbytes)

    def _input(self, number: int, array: Borrowed | NDArray[Any]) -> int:
        if isinstance(array, Borrowed):
            if array.stream is not None:
                self.device.wait_for(array.stream)
            if array.address % ALIGNMENT == 0:
                return array.address
        address = self._main.workspace.memory(("input", number), array.nbytes).address
        if isinstance(array, Borrowed):
            self.device.copy(address, array.address, array.nbytes)
        else:
            self.device.upload(address, array)
        return address
