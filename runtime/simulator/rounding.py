"""Floating-point results, rounded once, in any of IEEE's directions.

Everything is computed in f64. For a narrower result, an inexact f64 is first rounded to odd: its
last bit then says that something was lost, so rounding it again is as good as rounding once.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from .types import FLOATS, Array

TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}

FORMATS = {
    "f16": (11, 15),
    "bf16": (8, 127),
    "tf32": (11, 127),
    "f32": (24, 127),
    "f64": (53, 1023),
}
"""The significant bits and the greatest exponent."""


def widen(value: Array, type_: str) -> Array:
    if type_ == "bf16":
        value = (value.astype(np.uint32) << 16).view(np.float32)
    return value.astype(np.float64, copy=False)


def greatest(type_: str) -> float:
    digits, exponent = FORMATS[type_]
    return math.ldexp(2 - 2.0 ** (1 - digits), exponent)


def narrow(x: Array, type_: str, mode: str = "rn") -> Array:
    if type_ == "f64" or (mode == "rn" and type_ in ("f16", "f32")):
        return x.astype(FLOATS[type_], copy=False)
    digits, exponent = FORMATS[type_]
    last_place = np.maximum(np.frexp(x)[1], 2 - exponent) - digits
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(x, -last_place)), last_place)
    if mode in ("rm", "rp"):  # Scaling down can lose a number that is far below the last place.
        step = np.copysign(np.ldexp(1.0, last_place), x)
        rounded = np.where((rounded == 0) & (x > 0 if mode == "rp" else x < 0), step, rounded)
    lowest = -greatest(type_) if mode in ("rz", "rp") else -np.inf
    highest = greatest(type_) if mode in ("rz", "rm") else np.inf
    rounded = np.where(np.isfinite(x), np.clip(rounded, lowest, highest), x)
    if type_ == "bf16":
        return (rounded.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return rounded.astype(FLOATS[type_])


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and its exact rounding error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def to_odd(nearest: Array, error: Array) -> Array:
    moves = (np.abs(error) > 0) & (nearest.view(np.uint64) & 1 == 0)
    return np.where(moves, np.nextafter(nearest, np.copysign(np.inf, error)), nearest)


def directed(nearest: Array, error: Array, mode: str) -> Array:
    """An f64 rounded in a direction. Only the sign of the error matters."""
    if mode == "rn":
        return nearest
    toward = {"rz": 0.0, "rm": -np.inf, "rp": np.inf}[mode]
    moves = np.sign(error) * np.sign(nearest) < 0 if mode == "rz" else error * toward > 0
    return np.where(moves, np.nextafter(nearest, toward), nearest)


def sum_for_narrowing(a: Array, b: Array) -> Array:
    """The sum, rounded to odd wherever that can matter to an f32 or anything narrower."""
    total = a + b
    doubtful = total.view(np.uint64) << 64 - (53 - 24 - 1) == 0
    if doubtful.any():
        a, b = np.broadcast_arrays(a, b)
        total[doubtful] = to_odd(*two_sum(a[doubtful], b[doubtful]))
    return total


def fma64(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's emulation, and fractions where that could overflow or underflow."""
    a, b, c = np.broadcast_arrays(a, b, c)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    high, low = two_sum(c, product)
    result = high + to_odd(*two_sum(low, lost))

    finite_factors = np.isfinite(a) & np.isfinite(b)
    is_plain = ~finite_factors | (a == 0) | (b == 0)
    result = np.where(is_plain, product + c, np.where(np.isfinite(c), result, c))
    is_safe = np.isfinite(result) & (np.abs(product) > 2.0**-900)
    is_hard = ~is_plain & np.isfinite(c) & ~is_safe
    result[is_hard] = list(map(_exact_fma, a[is_hard], b[is_hard], c[is_hard]))
    return result


def _exact_fma(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _halves(x: Array) -> tuple[Array, Array]:
    """Two numbers of 26 bits each, whose products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def error_signs(excess: Callable[..., Fraction], nearest: Array, *operands: Array) -> Array:
    """The sign of `excess(nearest, *operands)` in exact arithmetic, one element at a time."""

    def sign(result: float, *values: float) -> float:
        if math.isnan(result) or not all(map(math.isfinite, values)):
            return 0
        # An infinity stands for the first power of two that does not fit.
        rounded = Fraction(result) if math.isfinite(result) else 2**1024 * (1 if result > 0 else -1)
        try:
            difference = excess(rounded, *map(Fraction, values))
        except ZeroDivisionError:
            return 0
        return -result if math.isinf(result) else (difference > 0) - (difference < 0)

    return np.vectorize(sign, otypes=[np.float64])(nearest, *operands)
