"""From a caller's inputs to their shapes and their memory, in as little time as that can take.

A small model's whole call takes about as long as reading three tensors' `__cuda_array_interface__`.
So PyTorch's tensors and Braze's own results are asked directly. Whatever is unusual about one of
them sends it the general way, which has the messages. PyTorch is never imported here.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ...dialects.core.types.spec import Port
from ...errors import BrazeError
from ..signature import Signature, check_rank
from .arrays import Borrowed, DeviceArray, address_on, as_input
from .device import NO_GPU, SIMULATOR, Device, Memory

Shapes = tuple[tuple[int, ...], ...]
Input = Borrowed | NDArray[Any]


class _Shaped(NamedTuple):
    shape: tuple[int, ...]


class Binder:
    def __init__(self, signature: Signature, device: Device) -> None:
        self._signature, self._device = signature, device
        self._names = {port.name for port in signature.inputs}
        self._ports = [(port.name, port, port.spec.dtype.numpy) for port in signature.inputs]
        self._tensor: Any = None
        self._torch_types: dict[str, object] = {}
        self._torch_stream: Callable[[int], int] | None = None

    def bind(self, inputs: Mapping[str, Any], held: list[Input]) -> tuple[Shapes, list[Memory]]:
        """Check all but the shapes, and make the device wait for the inputs' producers.

        `held` gets what must stay alive until the run is over.
        """
        if type(inputs) is not dict or inputs.keys() != self._names:
            self._signature.check_names(inputs)
        if self._torch_stream is None and "torch" in sys.modules:
            self._meet_torch()
        device, tensor, types = self._device, self._tensor, self._torch_types
        shapes: list[tuple[int, ...]] = []
        memory: list[Memory] = []
        streams: set[int | None] = set()
        for name, port, dtype in self._ports:
            value = inputs[name]
            if (
                type(value) is tensor
                and value.dtype is types[name]
                and value.is_cuda
                and value.get_device() == device.gpu
                and not value.is_neg()
                and (address := _dense_address(value))
            ) or (
                type(value) is DeviceArray
                and value.dtype is dtype
                and (address := address_on(device, value))
            ):
                memory.append(address)
                streams.add(None)
            else:
                held.append(value := as_input(port, value))
                memory.append(self._memory(port, value, streams))
            shapes.append(value.shape)
        self._wait_for(streams)
        return tuple(shapes), memory

    def accept(self, ports: Sequence[Port], arrays: Sequence[Input]) -> list[Memory]:
        """The same for inputs that have been through `as_input`."""
        if self._torch_stream is None and "torch" in sys.modules:
            self._meet_torch()
        streams: set[int | None] = set()
        memory = [self._memory(*pair, streams) for pair in zip(ports, arrays, strict=True)]
        self._wait_for(streams)
        return memory

    def sizes(self, shapes: Shapes) -> dict[str, int]:
        """Check the shapes, and find each open size's value."""

        def shaped(port: Port, shape: Sequence[int]) -> _Shaped:
            check_rank(port, tuple(shape))
            return _Shaped(tuple(shape))

        named = {name: shape for (name, _, _), shape in zip(self._ports, shapes, strict=True)}
        return self._signature.bind_as(named, shaped)[1]

    def _memory(self, port: Port, array: Input, streams: set[int | None]) -> Memory:
        if not isinstance(array, Borrowed):
            return array
        if math.prod(array.shape):
            gpu = self._device.gpu_of(array.address) if array.gpu is None else array.gpu
            if gpu != self._device.gpu:
                places = f"{_place(gpu)}, and the model is {_place(self._device.gpu)}"
                raise BrazeError(f"input {port.name!r} is {places}")
            streams.add(array.stream)
        return array.address

    def _wait_for(self, streams: set[int | None]) -> None:
        """An array that names no stream is taken to be made on PyTorch's current one."""
        if None in streams and self._torch_stream:
            streams.add(self._torch_stream(self._device.gpu))
        for stream in streams:
            if stream:
                self._device.wait_for(stream)

    def _meet_torch(self) -> None:
        """Until PyTorch has started CUDA, it has no tensor on a GPU and no stream."""
        torch: Any = sys.modules["torch"]
        has_started = getattr(getattr(torch, "cuda", None), "is_initialized", bool)()
        if has_started and self._device.gpu != SIMULATOR:
            self._torch_types = {n: getattr(torch, t.name, None) for n, _, t in self._ports}
            self._tensor = torch.Tensor

            def current_stream(gpu: int) -> int:
                return torch.cuda.current_stream(gpu).cuda_stream

            # The public call takes microseconds. Triton and Inductor use this private one too.
            self._torch_stream = getattr(torch._C, "_cuda_getCurrentRawStream", current_stream)


def _dense_address(tensor: Any) -> int:
    """0 unless it is contiguous. A sparse tensor raises."""
    try:
        return tensor.data_ptr() if tensor.is_contiguous() else 0
    except RuntimeError:
        return 0


def _place(gpu: int) -> str:
    return {SIMULATOR: "in the simulator", NO_GPU: "in no GPU's memory"}.get(gpu, f"on GPU {gpu}")
