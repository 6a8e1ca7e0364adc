"""The gamma functions, the error functions and Bessel's, as formulas of the scalar functions.

Each is computed in f64, whatever the operand's type, which leaves room for the digits that its
reflections and recurrences lose. No coefficient is fitted: all come from the classical series.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Tensor
from .arithmetic import exact_power
from .builder import ImportBuilder
from .control import Outcome, repeat
from .transcendental import log1p, polynomial

# The gamma functions step their argument up by this much. From there on, asymptotic series with
# these Bernoulli numbers, B2 to B14, are exact in f64.
_SHIFT = 10
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}

# From here on `1 - erf(x)` loses too many digits, and this much of a continued fraction is exact.
_ERFC_TAIL = 2.0
_ERFC_LEVELS = 24

# The constant in Winitzki's guess at erfinv, which has 3 digits, and Halley's steps from there.
_WINITZKI = 0.147
_HALLEY_STEPS = 3

# Below this, so many terms of a Bessel function's power series are exact; above, of its asymptotic.
_BESSEL_SPLIT = 20
_BESSEL_TERMS = 36, 20

# From here on, an expansion gives the incomplete gamma function sooner than some 3,000 terms.
_LARGE_SHAPE = 1e5

_EPSILON = 2.0**-51


def lgamma(x: Tensor) -> Tensor:
    b, x = x.builder, _wide(x)
    y = b.select(x < 0, 1 - x, x)
    is_small = y < _SHIFT
    z = b.select(is_small, y + _SHIFT, y)
    steps = b.select(is_small, reduce(b.mul, _steps(y)), 1)
    tail = polynomial(1 / (z * z), [B / (n * (n - 1)) for n, B in _BERNOULLI.items()]) / z
    value = (z - 0.5) * (b.log(z) - 1) + (math.log(math.tau) - 1) / 2 + tail - b.log(steps)
    reflected = math.log(math.pi) - b.log(abs(b.sin(_within_half_turn(x)))) - value
    value = b.select(x < 0, reflected, b.select(b.eq(x, 1) | b.eq(x, 2), 0, value))
    return b.select(b.eq(abs(x), math.inf), math.inf, value)


def digamma(x: Tensor) -> Tensor:
    b, x = x.builder, _wide(x)
    y = b.select(x < 0, 1 - x, x)
    z, angle = y + _SHIFT, _within_half_turn(x)
    tail = polynomial(1 / (z * z), [0, *(B / n for n, B in _BERNOULLI.items())])
    value = b.log(z) - 0.5 / z - tail - reduce(b.add, [1 / each for each in _steps(y)])
    reflected = value - math.pi * b.cos(angle) / b.sin(angle)
    return b.select(x < 0, b.select(b.eq(angle, 0), math.nan, reflected), value)


def polygamma(order: int, x: Tensor) -> Tensor:
    """A derivative of `digamma`: a multiple of the sum of `(x + k) ** -s` over all `k >= 0`.

    Over all whole `k` that sum is periodic in `x`, which gives its value at a negative `x`.
    """
    if order == 0:
        return digamma(x)
    b, x, s = x.builder, _wide(x), order + 1
    part = b.select(x < 0, x - b.floor(x), x)
    mirrored = (_zeta(s, 1 - part) - _zeta(s, 1 - x)) * (-1) ** s
    total = _zeta(s, part) + b.select(x < 0, mirrored, 0)
    return total * ((-1) ** s * math.prod(map(float, range(1, s))))


def _zeta(s: int, x: Tensor) -> Tensor:
    """Hurwitz's, for `x >= 0`: the first terms one by one, and the rest by Euler and Maclaurin."""
    z = x + _SHIFT
    factors = [B * math.comb(s + n - 2, n - 1) / n for n, B in _BERNOULLI.items()]
    rest = z ** (1 - s) * (polynomial(1 / (z * z), [1 / (s - 1), *factors]) + 0.5 / z)
    return reduce(x.builder.add, [exact_power(1 / each, s) for each in _steps(x)], rest)


def incomplete_gamma(b: ImportBuilder, a: Tensor, x: Tensor, is_upper: bool) -> Tensor:
    """The share of the integral for `gamma(a)` that lies below `x`, or above it.

    A power series gives the lower share and Legendre's continued fraction the upper, whichever is
    the smaller. Both take more steps as `a` grows, so a loop adds terms until none matters.
    """
    shape = b.broadcast_shape(a.shape, x.shape)
    a, x = (b.broadcast(_wide(each), shape) for each in (a, x))
    is_series = x < a + 1

    def step(number: Tensor, states: list[Tensor]) -> Outcome:
        """By Steed's method the fraction is a sum too, each term a multiple of the one before."""
        total, term, ratio = states
        n = b.cast(number, DType.F64) + 1
        denominator = x - a + (n * 2 + 1)
        following = 1 / (denominator + n * (a - n) * ratio)
        term = term * b.select(is_series, x / (a + n), n * (n - a) * ratio * following)
        matters = abs(term) > abs(total) * _EPSILON
        return Outcome(matters.max(), [total + term, term, following])

    is_summed = (a >= 0) & (x >= 0) & (a < _LARGE_SHAPE)
    first = b.select(is_summed, 1 / b.select(is_series, 1, x - a + 1), math.nan)
    total, *_ = repeat(b, None, b.constant(True), [first] * 3, step)
    share = total * b.exp(a * b.log(x) - x - lgamma(b.select(is_series, a + 1, a)))
    share = b.select(is_summed, share, _temme(a, x, is_series))
    share = b.select(b.eq(a, math.inf) ^ b.eq(x, math.inf), 0, share)
    share = b.select(is_series ^ is_upper, share, 1 - share)
    return b.select((a >= 0) & (x >= 0), share, math.nan)


def _temme(a: Tensor, x: Tensor, is_lower: Tensor) -> Tensor:
    """For a large `a`: the normal distribution's share, and the first term of Temme's series."""
    b, excess = a.builder, (x - a) / a
    depth = b.relu(excess - log1p(excess))
    eta = b.select(excess < 0, -b.sqrt(depth * 2), b.sqrt(depth * 2))
    sign = b.select(is_lower, b.constant(-1, a.dtype), 1)
    skew = b.exp(-a * depth) / b.sqrt(a * math.tau) * (b.max(eta, -1) / 12 - 1 / 3)
    return erfc(sign * eta * b.sqrt(a / 2)) / 2 + sign * skew


def erfc(x: Tensor) -> Tensor:
    """In the tail, by Laplace's continued fraction, two of its levels at a time."""
    b, x = x.builder, _wide(x)
    square = x * x
    fraction = square + (2 * _ERFC_LEVELS + 0.5)
    for n in range(_ERFC_LEVELS, 0, -1):
        fraction = square + (2 * n - 1.5) - n * (n - 0.5) / fraction
    tail = b.exp(-square) * x / (fraction * math.sqrt(math.pi))
    return b.select((x > _ERFC_TAIL) & (x < math.inf), tail, 1 - b.erf(x))


def erfinv(y: Tensor) -> Tensor:
    b, y = y.builder, _wide(y)
    depth = abs(b.log((1 - y) * (1 + y)))
    middle = 2 / (math.pi * _WINITZKI) - depth / 2
    x = b.sqrt(b.sqrt(middle * middle + depth / _WINITZKI) - middle)
    x = b.select(y < 0, -x, x)
    for _ in range(_HALLEY_STEPS):
        newton = (b.erf(x) - y) * b.exp(x * x) * (math.sqrt(math.pi) / 2)
        x = x - newton / (1 + x * newton)
    return b.select(b.eq(abs(y), 1), y * math.inf, b.select(b.eq(y, 0), y, x))


def bessel_i(order: int, x: Tensor, is_scaled: bool = False) -> Tensor:
    """The modified Bessel function of the order 0 or 1. If scaled, it is over `exp(abs(x))`."""
    b, x = x.builder, _wide(x)
    size, (near_terms, far_terms) = abs(x), _BESSEL_TERMS
    powers = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(near_terms)]
    near = polynomial(x * x / 4, powers) * (size / 2 if order else 1)
    factors = [((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, far_terms)]
    inverse_powers = [math.prod(factors[:k]) for k in range(far_terms)]
    far = polynomial(1 / size, inverse_powers) / b.sqrt(size * math.tau)
    near, far = (near * b.exp(-size), far) if is_scaled else (near, far * b.exp(size))
    value = b.select(size < _BESSEL_SPLIT, near, far)
    return b.select(x < 0, -value, value) if order else value


def _wide(x: Tensor) -> Tensor:
    return x.builder.cast(x, DType.F64)


def _steps(x: Tensor) -> Sequence[Tensor]:
    return [x, *(x + k for k in range(1, _SHIFT))]


def _within_half_turn(x: Tensor) -> Tensor:
    """`pi * x`, but for a multiple of pi. It is exactly 0 at a whole `x`."""
    return (x - x.builder.round(x)) * math.pi
