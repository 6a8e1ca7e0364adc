"""sin, cos and atan of f32 and f64, without branches or tables in memory.

An angle of any size is reduced exactly, by Payne and Hanek's method: multiply by 2/π a digit at a
time, and drop whole turns from each product.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from ...dialects.core.types.dtypes import DType
from ...dialects.loop import Value
from .arithmetic import apply, equal, fma, polynomial, select, with_sign
from .doubles import exact_product

# The product of a digit and half an f64's bits is exact, and so is the sum of a few.
_DIGIT_BITS = 24
_LOW_HALF_BITS = 27

# No f32 is nearer than 2^-30 to a quarter turn, and no f64 than 2^-62: these leave a full result.
_DIGITS = {DType.F32: 8, DType.F64: 9}

# An f64 from 2^54 on is a multiple of 4, so a leading digit of 2/π gives it whole turns only.
_WHOLE_TURN_BITS = 54
_DIGIT_SKIPS = (32, 16, 8, 4, 2, 1)

_HALF_PI_LOW = 6.123233995736766e-17

# Taylor series within an eighth of a turn are cut after these many terms.
_SINE_TERMS = {DType.F32: 5, DType.F64: 9}
_ATAN_TERMS = {DType.F32: 9, DType.F64: 21}


def sin(x: Value) -> Value:
    quarters, r, rest = _reduce(x)
    return select(abs(x) < 2.0**-27, x, _sine(quarters, r, rest))  # tiny products would underflow


def cos(x: Value) -> Value:
    quarters, r, rest = _reduce(x)
    return _sine(quarters + 1, r, rest)


def atan(x: Value) -> Value:
    """The nearest of 0, π/4 and π/2, plus the series for the tangent of the difference."""
    size = abs(x)
    is_steep, is_flat = size > math.tan(3 * math.pi / 8), size < math.tan(math.pi / 8)
    above = select(is_steep, -1, select(is_flat, size, size - 1))
    t = above / select(is_steep, size, select(is_flat, 1, size + 1))
    eighths = select(is_steep, 2, select(is_flat, 0, x.constant(1)))
    series = [(-1) ** n / (2 * n + 1) for n in range(1, _ATAN_TERMS[x.dtype])]
    square = t * t
    return with_sign(fma(eighths, math.pi / 4, fma(t * square, polynomial(square, series), t)), x)


def _sine(quarters: Value, r: Value, rest: Value) -> Value:
    """Of `quarters * π/2 + r + rest`."""
    orders = range(1, _SINE_TERMS[r.dtype] + 1)
    sine_series = [(-1) ** n / math.factorial(2 * n + 1) for n in orders[:-1]]
    cosine_series = [(-1) ** n / math.factorial(2 * n) for n in orders]
    square = r * r
    sine = r + fma(r * square, polynomial(square, sine_series), rest)
    cosine = fma(square, polynomial(square, cosine_series), -(r * rest)) + 1
    quadrant = fma(apply("floor", quarters * 0.25), -4, quarters)
    value = select(equal(abs(quadrant - 2), 1), cosine, sine)
    return select(quadrant > 1, -value, value)


def _reduce(x: Value) -> tuple[Value, Value, Value]:
    """A few whole `quarters`, `r` within π/4 and a tiny `rest` that make the angle `x`."""
    if x.dtype is DType.F64:
        quarters, fraction, lost = _quarter_turns(_f64_products(x), compensated=True)
        r, rest = exact_product(fraction, x.constant(math.pi / 2))
        return quarters, r, fma(lost, math.pi / 2, fma(fraction, _HALF_PI_LOW, rest))
    wide = x.cast(DType.F64)
    products = [
        (128 - _DIGIT_BITS * place, wide * math.ldexp(digit, -_DIGIT_BITS * (place + 1)))
        for place, digit in enumerate(_two_over_pi(_DIGITS[x.dtype]))
    ]
    quarters, fraction, _ = _quarter_turns(products, compensated=False)
    return quarters.cast(x.dtype), (fraction * (math.pi / 2)).cast(x.dtype), x.constant(0)


def _f64_products(x: Value) -> list[tuple[int, Value]]:
    """Each half of `x` times each digit that matters to it, after a bound on its exponent."""
    count = _DIGITS[x.dtype]
    digits = [x.constant(digit) for digit in _two_over_pi(count + sum(_DIGIT_SKIPS))]
    for skip in _DIGIT_SKIPS:
        is_near = abs(x) < 2.0 ** (_WHOLE_TURN_BITS + _DIGIT_BITS * skip)
        x = select(is_near, x, x * 2.0 ** (-_DIGIT_BITS * skip))
        digits = [select(is_near, *pair) for pair in zip(digits, digits[skip:], strict=False)]
    high = (x.bitcast(DType.I64) & -(1 << _LOW_HALF_BITS)).bitcast(DType.F64)
    low = x - high
    products: list[tuple[int, Value]] = []
    for place, digit in enumerate(digits):
        bound = _WHOLE_TURN_BITS + _DIGIT_BITS * (1 - place)
        weighted = digit * 2.0 ** (-_DIGIT_BITS * (place + 1))
        products += [(bound, high * weighted), (bound - 52 + _LOW_HALF_BITS, low * weighted)]
    return sorted(products, key=lambda product: -product[0])


def _quarter_turns(
    products: Sequence[tuple[int, Value]], compensated: bool
) -> tuple[Value, Value, Value]:
    """The sum modulo 4, as an integer, a fraction and, if `compensated`, what rounding lost.

    The largest come first, so a sum is exact for as long as later products can cancel it.
    """
    whole = fraction = lost = products[0][1].constant(0)
    for bound, product in products:
        if bound > 0:
            product = fma(round(product * 0.25), -4, product)
        before, fraction = fraction, fraction + product
        if compensated:
            lost = lost + ((before - fraction) + product)
        if bound > 0:
            carry = round(fraction)
            whole, fraction = whole + carry, fraction - carry
    return whole, fraction, lost


@cache
def _two_over_pi(count: int) -> list[int]:
    """Its first digits after the point, from Machin's formula in integers."""
    bits = count * _DIGIT_BITS
    one = 1 << bits + 64

    def arccot(n: int) -> int:
        return sum((-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(bits // 2))

    fraction = (2 * one << bits) // (16 * arccot(5) - 4 * arccot(239))
    return [(fraction >> shift) % 2**_DIGIT_BITS for shift in range(0, bits, _DIGIT_BITS)][::-1]
