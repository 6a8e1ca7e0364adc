"""Arithmetic that several front ends have, and the graph dialect has no one operation for."""

from __future__ import annotations

from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Builder, Tensor


def as_real(x: Tensor) -> Tensor:
    """A float as it is, and anything else in f64."""
    return x if x.dtype.is_float else x.builder.cast(x, DType.F64)


def sign(x: Tensor) -> Tensor:
    """-1, 0 or 1, and NaN for NaN."""
    b = x.builder
    if x.dtype.is_float:
        return b.select(x > 0, 1, b.select(x < 0, -1, b.floor(x)))  # floor has no slope at 0
    return b.max(b.min(x, 1), max(x.dtype.limits[0], -1))


def exact_power(x: Tensor, exponent: int) -> Tensor:
    """By multiplication alone. The exponent is at least 1."""
    power = x
    for digit in f"{exponent:b}"[1:]:
        power = power * power * x if digit == "1" else power * power
    return power


def integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    """By squaring. A negative power is rounded towards 0, which leaves only those of 1 and -1."""
    b = base.builder
    power, square = b.constant(1, base.dtype), base
    for bit in range(base.dtype.bits):
        power = b.select(b.ne(b.shr(exponent, bit) & 1, 0), power * square, power)
        square = square * square
    return b.select((exponent < 0) & b.ne(abs(base), 1), 0, power)


def number(b: Builder, size: Size, dtype: DType = DType.I64) -> Tensor:
    """A size as a scalar."""
    return b.cast(b.sizes([size], ()), dtype)
