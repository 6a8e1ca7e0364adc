"""Element types."""

from __future__ import annotations

from enum import Enum
from functools import cache, cached_property
from typing import Any

import numpy as np

from ....errors import BrazeError


class DType(Enum):
    """An element type. Its value is its spelling in IR; signed integers are MLIR's signless."""

    BOOL = "i1"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    U8 = "ui8"
    U16 = "ui16"
    U32 = "ui32"
    U64 = "ui64"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"

    __hash__ = object.__hash__  # `Enum` hashes in Python, and every `Spec` holds one of these.

    def __str__(self) -> str:
        return self.value

    @cached_property
    def bits(self) -> int:
        return int(self.value.lstrip("uibf"))

    @cached_property
    def itemsize(self) -> int:
        """Bytes in memory, where a bool is one byte, 0 or 1."""
        return max(self.bits // 8, 1)

    @cached_property
    def is_float(self) -> bool:
        return "f" in self.value

    @cached_property
    def is_half(self) -> bool:
        """Whether it is a float of 16 bits."""
        return self.is_float and self.bits == 16

    @cached_property
    def is_integer(self) -> bool:
        return not self.is_float and self is not DType.BOOL

    @cached_property
    def is_signed(self) -> bool:
        return self.is_integer and not self.value.startswith("u")

    @cached_property
    def numpy_name(self) -> str:
        if self is DType.BOOL:
            return "bool"
        return {"i": "int", "u": "uint", "f": "float", "b": "bfloat"}[self.value[0]] + str(
            self.bits
        )

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is DType.BF16:
            import ml_dtypes  # slow to import, and only this type needs it

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self.numpy_name)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value."""
        if self.is_float:
            return -np.inf, np.inf
        if self.is_signed:
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    @staticmethod
    @cache  # numpy works out a type's name each time
    def of(dtype: np.dtype[Any]) -> DType:
        if dtype.name not in _BY_NUMPY_NAME:
            raise BrazeError(f"the element type {dtype} is not supported")
        return _BY_NUMPY_NAME[dtype.name]

    @staticmethod
    def named(name: Any) -> DType:
        """From a user's spelling: `"f32"`, `"float32"` or `np.float32`."""
        if isinstance(name, DType):
            return name
        if not isinstance(name, str):
            return DType.of(np.dtype(name))
        known = {dtype.value: dtype for dtype in DType}
        if name not in known | _BY_NUMPY_NAME:
            raise BrazeError(f"there is no element type {name}: expected {', '.join(known)}")
        return (known | _BY_NUMPY_NAME)[name]


_BY_NUMPY_NAME = {dtype.numpy_name: dtype for dtype in DType}
