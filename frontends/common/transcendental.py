"""Functions composed of the scalar ones, so that nothing cancels near 0 or overflows early."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Tensor
from ...dialects.graph.composites import widened
from ...errors import BrazeError

# Below this magnitude, this many terms of the exponential series are exact to the last bit.
_SERIES_LIMIT = 0.75
_SERIES_TERMS = {DType.F32: 10, DType.F64: 18}

# From here on, `x + 1` is `x` in any type, and the square of an f32 is about to overflow.
_HUGE = 2.0**60

# Above this, exp(x) / 2 is computed as exp(x - 2) * (exp(2) / 2), which does not overflow early.
_LARGE_EXPONENT = 32


def apply(name: str, x: Tensor) -> Tensor:
    """One of `FUNCTIONS`. A 16-bit float is computed in f32."""
    if not x.dtype.is_float:
        raise BrazeError(f"expected float operands, not {x.dtype}")
    return x.builder.cast(FUNCTIONS[name](widened(x)), x.dtype)


def log1p(x: Tensor) -> Tensor:
    b, rounded = x.builder, x + 1  # the quotient below undoes this rounding
    corrected = b.log(rounded) * (x / (rounded - 1))
    return b.select(b.eq(rounded, 1) | b.eq(x, math.inf), x, corrected)


def expm1(x: Tensor) -> Tensor:
    b, series = x.builder, x * polynomial(x, _inverse_factorials(x.dtype))
    return b.select(b.abs(x) < _SERIES_LIMIT, series, b.exp(x) - 1)


def tan(x: Tensor) -> Tensor:
    return x.builder.sin(x) / x.builder.cos(x)


def asin(x: Tensor) -> Tensor:
    return x.builder.atan(x / x.builder.sqrt((1 - x) * (1 + x)))


def acos(x: Tensor) -> Tensor:
    return x.builder.atan(x.builder.sqrt((1 - x) / (1 + x))) * 2


def atan2(y: Tensor, x: Tensor) -> Tensor:
    """From the angle in the first octant. There is no `abs`, whose gradient is 0 on the axes."""
    b, dtype = x.builder, x.dtype
    y, x = widened(y), widened(x)
    is_below, is_left = ((each < 0) | (1 / each < 0) for each in (y, x))  # true of -0.0 too
    y, x = b.select(is_below, -y, y), b.select(is_left, -x, x)
    is_steep = y > x
    slope = b.select(is_steep, x, y) / b.select(is_steep, y, x)
    # 0 / 0 and inf / inf have angles too.
    slope = b.select(b.eq(y, x) & b.ne(slope, 1), b.cast(b.ne(y, 0), y.dtype), slope)
    angle = b.atan(slope)
    angle = b.select(is_steep, math.pi / 2 - angle, angle)
    angle = b.select(is_left, math.pi - angle, angle)
    return b.cast(b.select(is_below, -angle, angle), dtype)


def hypot(x: Tensor, y: Tensor) -> Tensor:
    """Only the squares of an f64 can overflow in f64, so only those need scaling."""
    b, dtype = x.builder, x.dtype
    x, y = (b.cast(abs(each), DType.F64) for each in (x, y))
    if dtype is DType.F64:
        large = b.max(x, y)
        ratio = b.select(b.eq(large, 0), 0, b.min(x, y) / large)
        length = large * b.sqrt(b.fma(ratio, ratio, 1))
    else:
        length = b.sqrt(x * x + y * y)
    return b.cast(b.select(b.eq(x, math.inf) | b.eq(y, math.inf), math.inf, length), dtype)


def sinh(x: Tensor) -> Tensor:
    b, half = x.builder, _half_exp_of_size(x)
    series = x * polynomial(x * x, _inverse_factorials(x.dtype)[::2])
    return b.select(b.abs(x) < _SERIES_LIMIT, series, _odd(x, half - 0.25 / half))


def cosh(x: Tensor) -> Tensor:
    half = _half_exp_of_size(x)
    return half + 0.25 / half


def asinh(x: Tensor) -> Tensor:
    b, size, square = x.builder, x.builder.abs(x), x * x
    return _odd(x, _log1p_or_log_twice(size + square / (1 + b.sqrt(square + 1)), size))


def acosh(x: Tensor) -> Tensor:
    b, excess = x.builder, x - 1
    return _log1p_or_log_twice(excess + b.sqrt(excess) * b.sqrt(x + 1), x)


def atanh(x: Tensor) -> Tensor:
    size = x.builder.abs(x)
    return _odd(x, log1p(size / (1 - size) * 2) * 0.5)


FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    each.__name__: each for each in (log1p, expm1, tan, asin, acos, sinh, cosh, asinh, acosh, atanh)
}


def _odd(x: Tensor, of_size: Tensor) -> Tensor:
    """An odd function from its value at `abs(x)`. At 0 it is `x`, so that its gradient is 1."""
    return x.builder.select(x > 0, of_size, x.builder.select(x < 0, -of_size, x))


def _half_exp_of_size(x: Tensor) -> Tensor:
    b, size = x.builder, x.builder.abs(x)
    is_large = size > _LARGE_EXPONENT
    factor = b.select(is_large, b.constant(math.exp(2) / 2, x.dtype), 0.5)
    return b.exp(b.select(is_large, size - 2, size)) * factor


def _log1p_or_log_twice(excess: Tensor, x: Tensor) -> Tensor:
    """`log(1 + excess)`, where that tends to `log(2x)` and `excess` may have overflowed."""
    b, is_huge = x.builder, x > _HUGE
    logarithm = log1p(b.select(is_huge, x, excess))
    return b.select(is_huge, logarithm + math.log(2), logarithm)


def _inverse_factorials(dtype: DType) -> list[float]:
    return [1 / math.factorial(n + 1) for n in range(_SERIES_TERMS[dtype])]


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """By Horner's rule. The constant term comes first."""
    total = x.builder.constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = x.builder.fma(total, x, coefficient)
    return total
