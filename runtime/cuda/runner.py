"""A launch plan loaded on a device, ready to run.

What follows from the inputs' shapes is worked out once, as a `_Call`. A call with known shapes then
only finds its addresses, starts its graph, and waits once.
"""

from __future__ import annotations

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.capacity import room_for
from ..capacities import Capacities
from ..destinations import by_number, check_shape, handed_back
from .arrays import DeviceArray, address_on
from .binding import Binder, Input, Shapes
from .destinations import borrow_outputs, check_apart
from .device import KERNEL_ALIGNMENT, Allocation, Device, Incoming, Memory, Outgoing
from .frame import Frame
from .launching import Action
from .plan import LaunchPlan
from .pool import Pool, Shelf
from .routine import Placement, load_main
from .staging import Staging

# A model with open sizes keeps what it worked out for this many different sets of shapes.
_CALLS_KEPT = 256


@dataclass(slots=True)
class _Call:
    placement: Placement
    nbytes: Sequence[int]
    """Of each input and then each output."""
    staged: set[int]
    outputs: Sequence[tuple[Shelf, tuple[int, ...], np.dtype[Any]]]
    """If the data decides a shape, it is the largest that there is room for."""


class Runner:
    """Calls from several threads take turns."""

    def __init__(self, plan: LaunchPlan, device: Device) -> None:
        self.plan = plan
        self.device = device
        self.lock = threading.Lock()
        self._main = load_main(plan, device)
        signature = plan.signature
        self._binder, self._staging = Binder(signature, device), Staging(plan)
        self._pool = Pool(device, len(signature.outputs))
        self._capacities = Capacities(signature.data_sizes) if signature.data_sizes else None
        self._rooms = [room_for(spec, signature.data_sizes) for _, spec in signature.outputs]
        self._nbytes = [spec.nbytes for spec in (*(p.spec for p in signature.inputs), *self._rooms)]
        self._donations = list(signature.donations.items())
        self._calls: dict[object, _Call] = {}
        self._latest: Mapping[str, int] = defaultdict(lambda: 1)

    @property
    def scratch_bytes(self) -> int:
        """Open sizes are those of the latest call, or else 1."""
        layout = self._main.layouts.at(self._latest)
        return layout.arena_bytes + layout.scratch_bytes

    def run(self, inputs: Mapping[str, Any]) -> list[NDArray[Any]]:
        return self._run(inputs, self._to_host)

    def run_on_device(self, inputs: Mapping[str, Any], out: Any = None) -> list[Any]:
        if out is None:
            return self._run(inputs, self._on_device)
        given = by_number(self.plan.signature.outputs, out)
        return handed_back(self._run(inputs, partial(self._into, given)), given)

    def time(self, inputs: Mapping[str, Any]) -> float:
        """The seconds from the first launch to the end of the last, without any transfer."""
        seconds: list[float] = []

        def start(frame: Frame) -> None:
            seconds.append(self.device.timed(partial(self._main.start, frame)))

        # The first run may have to build its graphs.
        for _ in range(2 if self.device.graph else 1):
            self._run(inputs, partial(self._on_device, start=start))
        return seconds[-1]

    def step(
        self, state: Mapping[int, Allocation], arrays: Sequence[Input], sizes: dict[str, int]
    ) -> list[NDArray[Any]]:
        """A session's call. `state` has some of the inputs and outputs, by their places.

        The state's sizes change in every call. They are no part of the key, so the graphs stay.
        """
        main, inputs = self._main, self.plan.signature.inputs
        given = [place for place in range(len(inputs)) if place not in state]
        made = [place for place in range(len(inputs), len(self._nbytes)) if place not in state]
        with self.lock, self.device:
            self._latest = sizes
            ports = {place: block.address for place, block in state.items()}
            memory = self._binder.accept([inputs[place] for place in given], arrays)
            copies: list[Incoming] = []
            for place, source in zip(given, memory, strict=True):
                if type(source) is int and source % KERNEL_ALIGNMENT == 0:
                    ports[place] = source
                else:
                    nbytes = expr.evaluate(self._nbytes[place], sizes)
                    ports[place] = main.workspace.address(("port", place), nbytes)
                    copies.append((ports[place], source, nbytes))
            for place in made:
                nbytes = expr.evaluate(self._nbytes[place], sizes)
                ports[place] = main.workspace.address(("port", place), nbytes)
            placement = main.placement(tuple(array.shape for array in arrays), sizes)
            frame = main.frame(placement, [ports[place] for place in range(len(ports))], copies)
            main.start(frame)
            sizes.update(frame.sizes)
            return self._download(frame, [place - len(inputs) for place in made])

    def _run(
        self, inputs: Mapping[str, Any], attempt: Callable[[_Call, list[Memory]], list[Any]]
    ) -> list[Any]:
        held: list[Input] = []
        with self.lock, self.device:
            shapes, memory = self._binder.bind(inputs, held)
            if self._capacities is None:
                return attempt(self._calls.get(shapes) or self._prepare(shapes, shapes, {}), memory)

            def with_room(room: Mapping[str, int]) -> list[Any]:
                key = shapes, *room.values()
                return attempt(self._calls.get(key) or self._prepare(key, shapes, room), memory)

            return self._capacities.run(with_room)

    def _prepare(self, key: object, shapes: Shapes, room: Mapping[str, int]) -> _Call:
        sizes = {**self._binder.sizes(shapes), **room}
        nbytes = [expr.evaluate(size, sizes) for size in self._nbytes]
        outputs = [
            (self._pool.shelf(n), tuple(expr.evaluate(s, sizes) for s in shape), dtype.numpy)
            for n, (shape, dtype) in zip(nbytes[len(shapes) :], self._rooms, strict=True)
        ]
        if len(self._calls) >= _CALLS_KEPT:
            del self._calls[next(iter(self._calls))]
        call = self._calls[key] = _Call(
            self._main.placement(tuple(sizes.values()), sizes),
            nbytes,
            self._staging.choose(sizes, nbytes) if self.device.graph else set(),
            outputs,
        )
        return call

    def _frame(self, call: _Call, memory: Sequence[Memory], outputs: list[int]) -> Frame:
        """Send the inputs that the kernels cannot read where they are, or had better not."""
        ports: list[int] = []
        copies: list[Incoming] = []
        for source in memory:
            place = len(ports)
            if type(source) is int and source % KERNEL_ALIGNMENT == 0 and place not in call.staged:
                ports.append(source)
            else:
                ports.append(self._own_buffer(call, place))
                copies.append((ports[place], source, call.nbytes[place]))
        for output, given in self._donations:
            copies.append((outputs[output], memory[given], call.nbytes[given]))
        self._latest = call.placement.sizes
        return self._main.frame(call.placement, ports + outputs, copies)

    def _own_buffer(self, call: _Call, place: int) -> int:
        return self._main.workspace.address(("port", place), call.nbytes[place])

    def _to_host(self, call: _Call, memory: list[Memory]) -> list[NDArray[Any]]:
        outputs = [self._own_buffer(call, place) for place in range(len(memory), len(call.nbytes))]
        frame = self._frame(call, memory, outputs)
        self._main.start(frame)
        return self._download(frame, range(len(outputs)))

    def _download(self, frame: Frame, numbers: Sequence[int]) -> list[NDArray[Any]]:
        outputs = frame.ports[len(self.plan.signature.inputs) :]
        arrays = {n: np.empty(self._shape(n, frame), self._rooms[n].dtype.numpy) for n in numbers}
        self._main.finish([(array, outputs[n], array.nbytes) for n, array in arrays.items()])
        return list(arrays.values())

    def _into(self, given: Mapping[int, Any], call: _Call, memory: list[Memory]) -> list[Any]:
        """Kernels write into the caller's aligned arrays, if the shapes are known beforehand."""
        signature = self.plan.signature
        arrays = borrow_outputs(signature, self._binder, given)
        check_apart(signature, arrays, memory, call.nbytes)
        direct: dict[int, int] = {}
        for n, array in () if self._capacities else arrays.items():
            check_shape(signature.outputs[n].name, array.shape, call.outputs[n][1])
            if array.address % KERNEL_ALIGNMENT == 0:
                direct[n] = array.address
        results = self._on_device(call, memory, direct=direct)
        copies: list[Outgoing] = []
        for n in arrays.keys() - direct.keys():
            check_shape(signature.outputs[n].name, arrays[n].shape, (result := results[n]).shape)
            nbytes = math.prod(result.shape) * result.dtype.itemsize
            copies.append((arrays[n].address, address_on(self.device, result) or 0, nbytes))
        if copies:
            self._main.finish(copies)
        return results

    def _on_device(
        self,
        call: _Call,
        memory: list[Memory],
        start: Action | None = None,
        direct: Mapping[int, int] = {},
    ) -> list[Any]:
        """`direct` has addresses for some outputs, whose results are then `None`."""
        device, take = self.device, self._pool.take
        # The arrays come first, since it is they that give the blocks back if the run fails.
        arrays: list[Any] = []
        outputs: list[int] = []
        for shelf, shape, dtype in call.outputs:
            if len(outputs) in direct:
                arrays.append(None)
                outputs.append(direct[len(outputs)])
            else:
                arrays.append(DeviceArray(device, shelf, block := take(shelf), shape, dtype))
                outputs.append(block.address)
        staged: dict[int, int] = {}
        for place in call.staged:
            if (number := place - len(memory)) >= 0:
                staged[number], outputs[number] = outputs[number], self._own_buffer(call, place)
        frame = self._frame(call, memory, outputs)
        (start or self._main.start)(frame)
        if self._capacities:
            for number, array in enumerate(arrays):
                array.shape = self._shape(number, frame)
        copies: list[Outgoing] = []
        for n, address in staged.items():
            _, shape, dtype = call.outputs[n]
            nbytes = math.prod(arrays[n].shape if self._capacities else shape) * dtype.itemsize
            copies.append((address, outputs[n], nbytes))
        self._main.finish(copies)
        return arrays

    def _shape(self, output: int, frame: Frame) -> tuple[int, ...]:
        return tuple(map(frame.value, self.plan.signature.outputs[output].spec.shape))
