"""DLPack's capsules, read and made with ctypes.

A capsule needs a deleter that any thread can call, even while Python shuts down. numpy has one. So
numpy makes the capsule, of an array that it never reads, and the device and the type are then put
right in its `DLTensor`.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dialects.core.types.dtypes import DType

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
"""Types of device."""

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_CODES = {kind: code for code, kind in _KINDS.items()}
_DTYPES = {dtype.numpy_name: dtype for dtype in DType}
_LEGACY_STREAM = 1
# In a versioned capsule: where its flags are, and those for "read-only" and "a copy".
_FLAGS_OFFSET, _UNWRITABLE = 24, 0b11
# Where the `DLTensor` is, by the capsule's name. The second is from version 1 on.
_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}

_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Imported(NamedTuple):
    owner: object
    """It holds the memory until it is dropped. So does a capsule that is never marked as used."""
    address: int
    type_name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In elements."""
    device_type: int
    is_writable: bool
    """A capsule without a version cannot say. JAX and TensorFlow give those, and are immutable."""


def _tensor_in(capsule: object) -> _Tensor:
    name = _name_of(capsule)
    pointer = _pointer_of(capsule, name)
    if _OFFSETS[name] and (major := c_int32.from_address(pointer).value) != 1:
        raise ValueError(f"its capsule is of version {major}")
    return _Tensor.from_address(pointer + _OFFSETS[name])


def import_array(value: Any) -> Imported:
    """An array on a GPU. Its producer makes the default stream wait for it."""
    return _imported(value, stream=_LEGACY_STREAM)


def _imported(value: Any, **options: int) -> Imported:
    try:
        capsule = value.__dlpack__(**options, max_version=(1, 0))
    except TypeError:
        capsule = value.__dlpack__(**options)
    tensor, label = _tensor_in(capsule), _name_of(capsule)
    flags = _pointer_of(capsule, label) + _FLAGS_OFFSET
    kind, rank = _KINDS.get(tensor.code), tensor.rank
    name = kind if kind == "bool" else f"{kind}{tensor.bits}" if kind else f"code {tensor.code}"
    return Imported(
        capsule,
        tensor.data + tensor.byte_offset,
        name if tensor.lanes == 1 else f"{name}x{tensor.lanes}",
        tuple(tensor.shape[:rank]),
        tuple(tensor.strides[:rank]) if tensor.strides else None,
        tensor.device_type,
        bool(_OFFSETS[label]) and not c_uint64.from_address(flags).value & _UNWRITABLE,
    )


def host_view(value: Any) -> NDArray[Any]:
    """As `np.from_dlpack`, which has no bfloat16 and takes a null address for any values."""
    return view_of(_imported(value))


def view_of(found: Imported) -> NDArray[Any]:
    if found.device_type not in (CPU, CUDA_HOST):
        raise BufferError("it is not in the host's memory")
    if found.type_name not in _DTYPES:
        raise BufferError(f"its element type, {found.type_name}, is not supported")
    dtype = _DTYPES[found.type_name].numpy
    if 0 in found.shape:
        return np.empty(found.shape, dtype)
    if not found.address:
        raise BufferError("it has no memory")
    strides = found.strides and tuple([stride * dtype.itemsize for stride in found.strides])
    data = found.address, not found.is_writable
    return _bits_at(found.owner, data, found.shape, dtype, strides or None).view(dtype)


def export_host_array(array: NDArray[Any], **options: Any) -> object:
    """As `array.__dlpack__`, for a type that numpy itself lacks."""
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    _tensor_in(capsule).code = _code_of(array.dtype)
    return capsule


def export_array(
    owner: object,
    address: int,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    device: tuple[int, int],
) -> object:
    """The capsule, and then its consumer, keep `owner` alive."""
    capsule = _bits_at(owner, (address, False), shape, dtype).__dlpack__()
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device = device
    tensor.code = _code_of(dtype)
    return capsule


def _code_of(dtype: np.dtype[Any]) -> int:
    return _CODES[dtype.name.rstrip("0123456789")]


def _bits_at(
    owner: object,
    data: tuple[int, bool],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    strides: tuple[int, ...] | None = None,
) -> NDArray[Any]:
    """Unsigned integers that keep `owner` alive. `data` is their address, and "read-only"."""
    typestr = f"<u{dtype.itemsize}"
    interface = {"version": 3, "shape": shape, "typestr": typestr, "data": data, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
