"""The costly functions of f32, in few instructions and without branches.

benchmarks/fit_polynomials.py fits the coefficients, and docs/guide/numerics.md lists the errors.
Every product that feeds a sum is an explicit `fma`, so the results are the same on every target.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from ...dialects.core.types.dtypes import DType
from ...dialects.loop import Value
from .arithmetic import apply, clamp, equal, fma, polynomial, select

Divide = Callable[[Value, Value], Value]

_LN2 = math.log(2)
_FRACTION_BITS = 23
_EXPONENT_BIAS = 127
_LEAST_NORMAL = 2.0**-126
_SQRT_HALF_BITS = 0x3F3504F3

# An f32 this large has no fraction. Adding it rounds a number, and leaves that integer in the low
# bits of the sum, which is much cheaper than a saturating cast.
_ROUNDER = 1.5 * 2**_FRACTION_BITS

# fmt: off
_EXP_WITHIN_LN2 = (
    1.0, 1.0000001, 0.5000005, 0.1666654, 0.041660544, 0.008338191, 0.00141148, 0.00019428458,
)
_EXP_WITHIN_HALF_LN2 = (1.0, 0.9999997, 0.49999145, 0.16667643, 0.041898545, 0.008290099)
_LOG1P_OVER_F = (
    1.0, -0.4999999, 0.3333395, -0.25001734, 0.19962, -0.16571045, 0.14919303, -0.14304,
    0.087265834,
)
_TANH_ABOVE = (1.0, 0.13458891, 0.0035889463, 2.2194903e-05, 1.5688878e-08)
_TANH_BELOW = (1.0, 0.4679222, 0.026229745, 0.00034402276, 8.7001405e-07)
_ERF_ABOVE = (
    1.0, 0.16190593, 0.04604175, 0.0030914673, 0.0002556513, 1.9914185e-06,
)
_ERF_BELOW = (
    0.88622695, 0.43889424, 0.09847965, 0.012775627, 0.0009862571, 3.5710837e-05,
)
# fmt: on

# The first f32 at which each fraction rounds to 1. Stopping there keeps results within [-1, 1].
_TANH_LIMIT = 7.961856
_ERF_LIMIT = 3.6248736


def exp(x: Value) -> Value:
    """`exp(r) * 2^n * 2^n`. With the power in halves, overflow and underflow come out right."""
    x = clamp(x, -128, 128)  # well past where the result becomes 0 or infinite
    n, half_power = _round_and_raise(x, 1 / (2 * _LN2))
    r = fma(n, -2 * _LN2, x)
    return polynomial(r, _EXP_WITHIN_LN2) * half_power * half_power


def sigmoid(x: Value) -> Value:
    """`exp(r) / (exp(r) + 2^n)` where `x = r - n ln 2`, which is accurate for tiny results too."""
    x = clamp(x, -110, 20)  # past where the result becomes 0 or 1
    shift = -32  # n reaches 159, so both sides are scaled to stay in range
    n, power = _round_and_raise(x, -1 / _LN2, shift)
    r = fma(n, _LN2, x)
    exp_r = polynomial(r, [math.ldexp(c, shift) for c in _EXP_WITHIN_HALF_LN2])
    return exp_r / (exp_r + power)


def tanh(x: Value, divide: Divide = operator.truediv) -> Value:
    return divide(*_odd_fraction(x, _TANH_LIMIT, _TANH_ABOVE, _TANH_BELOW))


def erf(x: Value, divide: Divide = operator.truediv) -> Value:
    return divide(*_odd_fraction(x, _ERF_LIMIT, _ERF_ABOVE, _ERF_BELOW))


def log(x: Value) -> Value:
    """`n ln 2 + log(1 + f)`, where `x = 2^n (1 + f)` and `1 + f` is within a factor √2 of 1."""
    is_denormal = x < _LEAST_NORMAL
    bits = select(is_denormal, x * 2**_FRACTION_BITS, x).bitcast(DType.I32)
    exponent = (bits - _SQRT_HALF_BITS) >> _FRACTION_BITS
    f = (bits - (exponent << _FRACTION_BITS)).bitcast(DType.F32) - 1
    n = select(is_denormal, exponent - _FRACTION_BITS, exponent).cast(DType.F32)
    log1p = fma(f * f, polynomial(f, _LOG1P_OVER_F[1:]), f)
    of_positive = select(x < math.inf, fma(n, _LN2, log1p), x)
    of_others = select(equal(x, 0), -math.inf, x.constant(math.nan))
    return select(x > 0, of_positive, of_others)


def logaddexp(
    a: Value, b: Value, exp: Callable[[Value], Value] = exp, log: Callable[[Value], Value] = log
) -> Value:
    """`max(a, b) + log(1 + exp(-|a - b|))`, in any type that `exp` and `log` are given for."""
    ratio = exp(select(equal(a, b), 0, -abs(a - b)))  # equal infinities have no difference
    rounded = ratio + 1
    return apply("max", a, b) + (log(rounded) + (ratio - (rounded - 1)) / rounded)


def _round_and_raise(x: Value, factor: float, shift: int = 0) -> tuple[Value, Value]:
    """The integer n nearest to `x * factor`, and `2^(n + shift)`, which must be a normal f32."""
    rounder = _ROUNDER + _EXPONENT_BIAS + shift
    rounded = fma(x, factor, rounder)
    return rounded - rounder, (rounded.bitcast(DType.I32) << _FRACTION_BITS).bitcast(DType.F32)


def _odd_fraction(
    x: Value, limit: float, above: Sequence[float], below: Sequence[float]
) -> tuple[Value, Value]:
    x = clamp(x, -limit, limit)
    square = x * x
    return x * polynomial(square, above), polynomial(square, below)
