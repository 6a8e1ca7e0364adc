"""Arrays in a GPU's memory: Braze's results, and the inputs that other libraries lend it.

Both go by version 3 of `__cuda_array_interface__`, or by DLPack.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ...dialects.core.types.spec import Port
from ...errors import BrazeError
from .. import dlpack
from ..arrays import exportable, is_tensor, plain_tensor
from ..signature import as_array, check_rank, wrong_type
from .device import SIMULATOR, Device
from .pool import Block, Shelf

_HOST = dlpack.CPU, 0


class DeviceArray:
    """A result that stays on the GPU. PyTorch, CuPy and other models take it without a copy."""

    __slots__ = ("__weakref__", "_block", "_device", "_shelf", "dtype", "shape")

    def __init__(
        self,
        device: Device,
        shelf: Shelf,
        block: Block,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self._device = device
        self._shelf = shelf
        self._block = block

    def __del__(self) -> None:
        self._shelf.give_back(self._block)

    def __copy__(self) -> DeviceArray:
        return self  # A second object would give the block back a second time.

    def __reduce__(self) -> tuple[Any, ...]:
        raise BrazeError("an array on the GPU cannot be pickled or copied: take its numpy() first")

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        raise TypeError("numpy cannot read an array on the GPU: take its numpy() first")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._block.is_shared = True
        address = self._block.address if math.prod(self.shape) else 0
        typestr = self.dtype.str
        return {"version": 3, "shape": self.shape, "typestr": typestr, "data": (address, False)}

    def __dlpack_device__(self) -> tuple[int, int]:
        """No other library can read the simulator's memory, so they get a copy on the host."""
        return _HOST if self._device.gpu == SIMULATOR else (dlpack.CUDA, self._device.gpu)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The array is complete, so the consumer's stream has nothing to wait for."""
        own = self.__dlpack_device__()
        wanted = own if dl_device is None else dl_device
        if wanted == _HOST and copy is not False:
            array = self.numpy()
            return dlpack.export_array(array, array.ctypes.data, self.shape, self.dtype, _HOST)
        if wanted != own or wanted == _HOST or copy:
            raise BufferError("a result can be shared on its own GPU, or copied to the host")
        self._block.is_shared = True
        return dlpack.export_array(self, self._block.address, self.shape, self.dtype, own)

    def numpy(self) -> NDArray[Any]:
        """A copy in the host's memory."""
        array = np.empty(self.shape, self.dtype)
        self._device.download(self._block.address, array)
        return exportable(array)


def address_on(device: Device, array: DeviceArray) -> int | None:
    """For Braze's own use, which the pool need not wait for. `None` if it is elsewhere."""
    return array._block.address if array._device.gpu == device.gpu else None


class Borrowed(NamedTuple):
    """A caller's array that is already on a GPU."""

    address: int
    shape: tuple[int, ...]
    gpu: int | None
    """`None` if it does not say."""
    stream: int | None = None
    owner: object = None
    is_writable: bool = True


def as_input(port: Port, value: Any) -> Borrowed | NDArray[Any]:
    if type(value) is np.ndarray:
        return as_array(port, value)
    if isinstance(value, DeviceArray):
        _check(port, value.dtype.name, value.shape, None, 1)
        return Borrowed(value._block.address, value.shape, value._device.gpu)
    protocol = "__dlpack_device__"
    try:
        value = plain_tensor(value) if is_tensor(value) else value
        kind, gpu = value.__dlpack_device__() if hasattr(value, protocol) else (None, None)
        gpu = gpu if kind in (dlpack.CUDA, dlpack.CUDA_MANAGED) else None
        protocol = "__cuda_array_interface__"
        if (interface := getattr(value, protocol, None)) is not None:
            return _borrow(port, interface, gpu, value)
        if gpu is not None:
            protocol = "__dlpack__"
            found = dlpack.import_array(value)
            _check(port, found.type_name, found.shape, found.strides, 1)
            return Borrowed(found.address, found.shape, gpu, None, found.owner, found.is_writable)
    except (AttributeError, BufferError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise BrazeError(f"input {port.name!r} has no valid {protocol}: {error}") from None
    return as_array(port, value)


def _borrow(port: Port, interface: Mapping[str, Any], gpu: int | None, owner: object) -> Borrowed:
    shape, dtype = tuple(map(int, interface["shape"])), port.spec.dtype
    # Types are compared as strings, since bf16 has no code and comes as two opaque bytes.
    given = np.dtype(interface["typestr"])
    name = dtype.numpy_name if given.str[1:] == dtype.numpy.str[1:] else given.name
    _check(port, name, shape, interface.get("strides"), dtype.itemsize)
    if interface.get("mask") is not None or given.byteorder == ">":
        raise BrazeError(f"input {port.name!r} must be little-endian and have no mask")
    stream = interface.get("stream")
    if stream is not None and (not isinstance(stream, int) or stream <= 0):
        raise ValueError(f"it does not allow {stream!r} as a stream")
    address, is_read_only = interface["data"]
    return Borrowed(int(address), shape, gpu, stream, owner, not is_read_only)


def _check(
    port: Port, type_name: str, shape: tuple[int, ...], strides: Sequence[int] | None, unit: int
) -> None:
    """`unit` is the stride from one element to the next."""
    if type_name != port.spec.dtype.numpy_name:
        raise wrong_type(port, type_name)
    check_rank(port, shape)
    if strides is not None and math.prod(shape):
        axes = zip(shape, strides, expr.strides(shape), strict=True)
        if any(extent > 1 and have != want * unit for extent, have, want in axes):
            raise BrazeError(f"input {port.name!r} is on the GPU, and must be contiguous there")
