"""The costly functions of f64, and those of f32 that need f64's bits, without branches.

Polynomials are Taylor series, cut where the next term no longer shows.
"""

from __future__ import annotations

import math

from ...dialects.core.types.dtypes import DType
from ...dialects.loop import Value
from .arithmetic import apply, clamp, equal, fma, polynomial, select, with_sign
from .doubles import exact_product, exact_sum, power_of_two, scaled, split_exponent

# ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_TWO_THIRDS_LOW = 2.0**-53 / 3

# Past where exp becomes 0 or infinite.
_EXP_LIMIT = 750

_EXP_FROM_SQUARE = [1 / math.factorial(n) for n in range(2, 15)]
_TWICE_ATANH = [2 / n for n in range(1, 27, 2)]
_ERF_BELOW_1 = [
    (-1) ** n * 2 / math.sqrt(math.pi) / (math.factorial(n) * (2 * n + 1)) for n in range(19)
]
# fmt: off
_SCALED_ERFC = (
    0.17900115118138996, -0.3262335600430372, 0.24560380171233093, -0.15011593650077582,
    0.07166583719797331, -0.024392499318790735, 0.004269136333077869, 0.0007077464435611972,
    -0.0005970619531815352, 4.525520140579536e-05, 6.405657794051666e-05, -1.2859347351455289e-05,
    -7.977696579644072e-06, 2.1124428949403864e-06, 1.2459620847174093e-06, -2.6915157592850126e-07,
    -2.0355575642200858e-07,
)
# fmt: on

# A step of long division finds this many bits of the quotient, and its remainder stays exact.
_QUOTIENT_BITS = 50
_EXPONENT_SPANS = {DType.F32: 127 + 149, DType.F64: 1023 + 1074}


def exp(x: Value) -> Value:
    return _exp_of_sum(x, x.constant(0))


def tanh(x: Value) -> Value:
    """`m / (m + 2)` where `m = exp(2x) - 1`."""
    n, r, tail = _reduce_exp(apply("min", abs(x), 20) * 2, x.constant(0))  # tanh(20) is 1
    factor = power_of_two(n)
    m = fma(r + tail, factor, factor - 1)
    return with_sign(m / (m + 2), x)


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return select(x > 0, 1, small) / (small + 1)


def erf(x: Value) -> Value:
    size = apply("min", abs(x), 6)  # erf(6) is 1
    square, rest = exact_product(size, size)
    tail = polynomial((size - 3) / (size + 3), _SCALED_ERFC)
    far = fma(-_exp_of_sum(-square, -rest), tail, 1)
    return with_sign(select(size < 1, size * polynomial(square, _ERF_BELOW_1), far), x)


def log(x: Value) -> Value:
    return _with_log_limits(x, _log_as_sum(x)[0])


def power(x: Value, y: Value) -> Value:
    """`exp(y log |x|)` with bits to spare, so that a power that is a float comes out exact."""
    size, wide_y = abs(x).cast(DType.F64), y.cast(DType.F64)
    if x.dtype is DType.F64:
        high, low = _log_as_sum(size)
        exponent, rest = exact_product(wide_y, _with_log_limits(size, high))
        magnitude = _exp_of_sum(
            exponent, select(abs(exponent) < _EXP_LIMIT, fma(wide_y, low, rest), x.constant(0))
        )
    else:
        magnitude = _short_exp(wide_y * _with_log_limits(size, _short_log(size))).cast(x.dtype)
    is_whole, half = equal(round(y), y), y * 0.5
    is_odd = is_whole & apply("ne", round(half), half)
    signed = select(is_odd, with_sign(magnitude, x), magnitude)
    is_complex = (x < 0) & (x > -math.inf) & apply("not", is_whole)
    is_one = equal(y, 0) | equal(x, 1) | equal(x, -1) & equal(abs(y), math.inf)
    return select(is_one, 1, select(is_complex, math.nan, signed))


def remainder(x: Value, y: Value) -> Value:
    """Long division of the significands, in enough steps for any two exponents."""
    rest, x_exponent = split_exponent(abs(x).cast(DType.F64))
    divisor, y_exponent = split_exponent(abs(y).cast(DType.F64))
    bits_left, minus_inverse = x_exponent - y_exponent, divisor.constant(-1) / divisor
    for _ in range(math.ceil((_EXPONENT_SPANS[x.dtype] + 1) / _QUOTIENT_BITS)):
        bits = apply("min", bits_left, _QUOTIENT_BITS)
        rest, bits_left = rest * power_of_two(bits), bits_left - bits
        rest = fma(round(rest * minus_inverse), divisor, rest)
    size = scaled(select(rest < 0, rest + divisor, rest), y_exponent).cast(x.dtype)
    is_defined = (abs(x) < math.inf) & (abs(y) > 0)
    return select(is_defined, select(abs(x) < abs(y), x, with_sign(size, x)), x.constant(math.nan))


def _reduce_exp(high: Value, low: Value) -> tuple[Value, Value, Value]:
    """`n`, `r` and a small `tail` such that `exp(high + low) = 2^n (1 + r + tail)`."""
    n = round(high * (1 / math.log(2)))
    r, rest = exact_sum(fma(n, -_LN2_HIGH, high), fma(n, -_LN2_LOW, low))
    return n, r, fma(r * r, polynomial(r, _EXP_FROM_SQUARE), fma(r, rest, rest))


def _exp_of_sum(high: Value, low: Value) -> Value:
    n, r, tail = _reduce_exp(clamp(high, -_EXP_LIMIT, _EXP_LIMIT), low)
    head, rest = exact_sum(r.constant(1), r)
    return scaled(head + (rest + tail), n)


def _log_as_sum(x: Value) -> tuple[Value, Value]:
    """`n ln 2 + 2 atanh(s)` to 64 bits, where `x = 2^n m` and `s = (m - 1) / (m + 1)`."""
    m, n = split_exponent(x)
    above, (below, below_rest) = m - 1, exact_sum(m, m.constant(1))
    s = above / below
    s_rest = fma(-s, below_rest, fma(-s, below, above)) / below
    square, square_rest = exact_product(s, s)
    cube, cube_rest = exact_product(square, s)
    cube_rest = fma(square_rest, s, cube_rest)
    third, third_rest = exact_product(cube, cube.constant(2 / 3))
    # The small terms: the series from s^5 on, and what each rounding above has lost.
    small = fma(cube, _TWO_THIRDS_LOW, fma(cube_rest, 2 / 3, third_rest))
    small = fma(s_rest, polynomial(square, (2, 2, 2)), fma(n, _LN2_LOW, small))
    small = fma(cube * square, polynomial(square, _TWICE_ATANH[2:]), small)
    head, first_rest = exact_sum(n * _LN2_HIGH, s + s)
    head, second_rest = exact_sum(head, third)
    return exact_sum(head, first_rest + second_rest + small)


def _short_log(x: Value) -> Value:
    """To 39 bits."""
    m, n = split_exponent(x)
    s = (m - 1) / (m + 1)
    return fma(n, math.log(2), s * polynomial(s * s, _TWICE_ATANH[:7]))


def _short_exp(x: Value) -> Value:
    """To 31 bits, within f32's range."""
    x = clamp(x, -128, 128)
    n = round(x * (1 / math.log(2)))
    return polynomial(fma(n, -math.log(2), x), (1, 1, *_EXP_FROM_SQUARE[:7])) * power_of_two(n)


def _with_log_limits(x: Value, of_ordinary: Value) -> Value:
    of_others = select(equal(x, 0), -math.inf, x.constant(math.nan))
    return select(x > 0, select(x < math.inf, of_ordinary, x), of_others)
