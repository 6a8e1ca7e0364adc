"""Exact steps on f64: taking numbers apart, and sums and products that lose nothing."""

from __future__ import annotations

from ...dialects.core.types.dtypes import DType
from ...dialects.loop import Value
from .arithmetic import fma, select

_FRACTION_BITS = 52
_EXPONENT_BIAS = 1023
_LEAST_NORMAL = 2.0**-1022
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD

# An f64 this large has no fraction, so an integer that is added to it lands in the low bits.
_ROUNDER = 1.5 * 2**_FRACTION_BITS


def exact_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """`a + b`, and what its rounding lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """`a * b`, and what its rounding lost."""
    product = fma(a, b, 0)  # a plain product might be contracted into a later sum
    return product, fma(a, b, -product)


def power_of_two(n: Value) -> Value:
    """For a whole `n` from -1022 to 1023."""
    biased = (n + (_ROUNDER + _EXPONENT_BIAS)).bitcast(DType.I64)
    return (biased << _FRACTION_BITS).bitcast(DType.F64)


def scaled(x: Value, n: Value) -> Value:
    """`x * 2^n`. With the power in halves, overflow and underflow come out right."""
    half = round(n * 0.5)
    return x * power_of_two(half) * power_of_two(n - half)


def split_exponent(x: Value) -> tuple[Value, Value]:
    """`m` within a factor √2 of 1 and a whole `n` such that a positive `x` is `m * 2^n`."""
    is_denormal = x < _LEAST_NORMAL
    bits = select(is_denormal, x * 2.0**_FRACTION_BITS, x).bitcast(DType.I64)
    exponent = (bits - _SQRT_HALF_BITS) >> _FRACTION_BITS
    m = (bits - (exponent << _FRACTION_BITS)).bitcast(DType.F64)
    n = exponent.cast(DType.I32).cast(DType.F64)  # AVX2 cannot convert an i64
    return m, select(is_denormal, n - _FRACTION_BITS, n)
