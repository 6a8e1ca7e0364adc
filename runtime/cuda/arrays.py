"""Arrays in a GPU's memory, as version 3 of `__cuda_array_interface__` describes them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ...dialects.core.types.spec import Port
from ...errors import BrazeError
from ..signature import as_array, check_rank, wrong_type
from .device import Allocation, Device


class DeviceArray:
    """A result that stays on the GPU. PyTorch, CuPy and other models take it without a copy."""

    def __init__(
        self, device: Device, memory: Allocation, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self._device = device
        self._memory = memory

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        address = self._memory.address if math.prod(self.shape) else 0
        typestr = self.dtype.str
        return {"version": 3, "shape": self.shape, "typestr": typestr, "data": (address, False)}

    def numpy(self) -> NDArray[Any]:
        """A copy in the host's memory."""
        array = np.empty(self.shape, self.dtype)
        self._device.download(self._memory.address, array)
        return array


class Borrowed(NamedTuple):
    """A caller's array that is already on the GPU."""

    address: int
    shape: tuple[int, ...]
    nbytes: int
    stream: int | None


def as_input(port: Port, value: Any) -> Borrowed | NDArray[Any]:
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
        return as_array(port, value) if interface is None else _borrow(port, interface)
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        reason = f"has no valid __cuda_array_interface__: {error}"
        raise BrazeError(f"input {port.name!r} {reason}") from None


def _borrow(port: Port, interface: Mapping[str, Any]) -> Borrowed:
    shape, dtype = tuple(map(int, interface["shape"])), port.spec.dtype
    # Types are compared as strings, since bf16 has no code and comes as two opaque bytes.
    if (given := np.dtype(interface["typestr"])).str[1:] != dtype.numpy.str[1:]:
        raise wrong_type(port, given.name)
    check_rank(port, shape)
    if interface.get("mask") is not None or given.byteorder == ">":
        raise BrazeError(f"input {port.name!r} must be little-endian and have no mask")
    size = math.prod(shape)
    if size and (strides := interface.get("strides")) is not None:
        axes = zip(shape, strides, expr.strides(shape), strict=True)
        if any(extent > 1 and have != want * dtype.itemsize for extent, have, want in axes):
            raise BrazeError(f"input {port.name!r} is on the GPU, and must be contiguous there")
    address = int(interface["data"][0])
    return Borrowed(address, shape, size * dtype.itemsize, interface.get("stream"))
