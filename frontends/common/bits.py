"""Functions of the bits that a number is stored as."""

from __future__ import annotations

import math

from ...dialects.core.types.dtypes import DType
from ...dialects.graph import BitcastOp, Tensor

_F64_FRACTION_BITS = 52
_F64_HALF_EXPONENT = 1022  # the exponent's field in 0.5


def integer_type(bits: int, is_signed: bool = True) -> DType:
    return DType(f"i{bits}" if is_signed or bits == 1 else f"ui{bits}")


def bits_of(x: Tensor) -> Tensor:
    """As signed integers of the same width."""
    return reinterpreted(x, integer_type(x.dtype.bits))


def reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """The narrower type has a last axis for the parts of the wider, the lowest first."""
    b = x.builder
    if dtype.bits == x.dtype.bits:
        is_exact = x.dtype is dtype or not (x.dtype.is_float or dtype.is_float)
        return b.cast(x, dtype) if is_exact else b.build(BitcastOp, x, dtype=dtype)
    narrow, wide = (integer_type(n, is_signed=False) for n in sorted((dtype.bits, x.dtype.bits)))
    shifts = b.constant(list(range(0, wide.bits, narrow.bits)), wide)
    if dtype.bits == narrow.bits:
        parts = b.shr(b.reshape(reinterpreted(x, wide), (*x.shape, 1)), shifts)
        return reinterpreted(b.cast(parts, narrow), dtype)
    parts = b.shl(b.cast(reinterpreted(x, narrow), wide), shifts)
    return reinterpreted(b.reduce("add", parts, [-1]), dtype)


def signbit(x: Tensor) -> Tensor:
    """`x < 0`, but true of -0.0 too."""
    return (bits_of(x) if x.dtype.is_float else x) < 0


def copysign(x: Tensor, sign: Tensor) -> Tensor:
    return x.builder.select(signbit(sign), -abs(x), abs(x))


def nextafter(x: Tensor, goal: Tensor) -> Tensor:
    """Floats of one sign are in the order of their bits, so the next is 1 more or less."""
    b = x.builder
    start = b.select(b.eq(x, 0), copysign(x, goal), x)
    bits, is_inward = bits_of(start), (goal > x) ^ ~signbit(start)
    moved = reinterpreted(b.select(is_inward, bits - 1, bits + 1), x.dtype)
    return b.select(b.eq(x, goal), goal, b.select(b.eq(x, x) & b.eq(goal, goal), moved, math.nan))


def frexp(x: Tensor) -> list[Tensor]:
    """A fraction from 1/2 up to 1 in size, and a power of 2. Zero and infinity get the power 0."""
    b = x.builder
    wide = b.cast(x, DType.F64)
    is_denormal = abs(wide) < 2.0**-_F64_HALF_EXPONENT
    bits = bits_of(b.select(is_denormal, wide * 2.0**_F64_FRACTION_BITS, wide))
    excess = (b.shr(bits, _F64_FRACTION_BITS) & 0x7FF) - _F64_HALF_EXPONENT
    fraction = reinterpreted(bits - b.shl(excess, _F64_FRACTION_BITS), DType.F64)
    power = b.select(is_denormal, excess - _F64_FRACTION_BITS, excess)
    is_ordinary = (abs(wide) > 0) & (abs(wide) < math.inf)
    return [b.select(is_ordinary, b.cast(fraction, x.dtype), x), b.select(is_ordinary, power, 0)]
