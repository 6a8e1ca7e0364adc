"""The steps that several formulas take."""

from __future__ import annotations

from collections.abc import Sequence

from ...dialects.core.types.dtypes import DType
from ...dialects.loop import Value


def apply(name: str, *operands: Value | float) -> Value:
    """A scalar function, added by the builder that its operands have."""
    builder = next(each.builder for each in operands if isinstance(each, Value))
    return builder.apply(name, *operands)


def fma(a: Value | float, b: Value | float, c: Value | float) -> Value:
    return apply("fma", a, b, c)


def select(condition: Value, chosen: Value | float, other: Value) -> Value:
    return apply("select", condition, chosen, other)


def equal(a: Value, b: Value | float) -> Value:
    return apply("eq", a, b)


def with_sign(magnitude: Value, signed: Value) -> Value:
    """Set the sign bit if `signed` has it."""
    word = DType(f"i{signed.dtype.bits}")
    sign = signed.bitcast(word) & int(word.limits[0])
    return (magnitude.bitcast(word) | sign).bitcast(signed.dtype)


def clamp(x: Value, low: float, high: float) -> Value:
    """NaN passes through."""
    return apply("min", apply("max", x, low), high)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """By Horner's rule. The constant term comes first."""
    total = x.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total
