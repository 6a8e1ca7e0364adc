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

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
"""Types of device."""

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_CODES = {kind: code for code, kind in _KINDS.items()}
_LEGACY_STREAM = 1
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
    capsule: object
    """It is never marked as used, so it holds the memory until it is dropped."""
    address: int
    type_name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In elements."""


def _tensor_in(capsule: object) -> _Tensor:
    name = _name_of(capsule)
    pointer = _pointer_of(capsule, name)
    if _OFFSETS[name] and (major := c_int32.from_address(pointer).value) != 1:
        raise ValueError(f"its capsule is of version {major}")
    return _Tensor.from_address(pointer + _OFFSETS[name])


def import_array(value: Any) -> Imported:
    """An array on a GPU. Its producer makes the default stream wait for it."""
    try:
        capsule = value.__dlpack__(stream=_LEGACY_STREAM, max_version=(1, 0))
    except TypeError:
        capsule = value.__dlpack__(stream=_LEGACY_STREAM)
    tensor = _tensor_in(capsule)
    kind, rank = _KINDS.get(tensor.code), tensor.rank
    name = kind if kind == "bool" else f"{kind}{tensor.bits}" if kind else f"code {tensor.code}"
    return Imported(
        capsule,
        tensor.data + tensor.byte_offset,
        name if tensor.lanes == 1 else f"{name}x{tensor.lanes}",
        tuple(tensor.shape[:rank]),
        tuple(tensor.strides[:rank]) if tensor.strides else None,
    )


def export_array(
    owner: object,
    address: int,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    device: tuple[int, int],
) -> object:
    """The capsule, and then its consumer, keep `owner` alive."""
    typestr = f"<u{dtype.itemsize}"
    interface = {"version": 3, "shape": shape, "typestr": typestr, "data": (address, False)}
    capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).__dlpack__()
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device = device
    tensor.code = _CODES[dtype.name.rstrip("0123456789")]
    return capsule
