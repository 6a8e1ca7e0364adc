"""Elementwise arithmetic, comparisons and logic, on tensors and on Python's floats."""

from __future__ import annotations

import math
from functools import partial

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ...common.arithmetic import exact_power, integer_power, sign
from ..builder import AtenBuilder, Value
from ..table import operator

# fmt: off
_SCALAR_FUNCTIONS = {
    **{name: name for name in ("abs", "neg", "relu", "sqrt", "exp", "log", "erf", "sin", "cos")},
    "tanh": "tanh", "sigmoid": "sigmoid", "maximum": "max", "minimum": "min",
    "prims.fma": "fma", "atan": "atan", "_neg_view": "neg", "logaddexp": "logaddexp",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "bitwise_not": "not",
    "__and__": "and", "__or__": "or", "__xor__": "xor",
    "bitwise_left_shift": "shl", "bitwise_right_shift": "shr",
    "__lshift__": "shl", "__rshift__": "shr",
    "python.and_": "and", "python.or_": "or", "python.sym_not": "not",
    "python.neg": "neg", "python.truediv": "div", "python.pow": "pow", "python._sym_sqrt": "sqrt",
}
# fmt: on


def _apply(function: str, b: AtenBuilder, *operands: Value) -> Tensor:
    return b.apply(function, *b.promoted(*operands))


def _compare(function: str, b: AtenBuilder, left: Value, right: Value) -> Tensor:
    return b.apply(function, *b.comparable(left, right))


def _logical(function: str, b: AtenBuilder, *operands: Tensor) -> Tensor:
    return b.apply(function, *[b.cast(each, DType.BOOL) for each in operands])


def _to_integer(function: str, b: AtenBuilder, x: Tensor) -> Tensor:
    return b.apply(function, x) if x.dtype.is_float else x


for _name, _function in _SCALAR_FUNCTIONS.items():
    operator(_name)(partial(_apply, _function))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    operator(_name, f"python.{_name}")(partial(_compare, _name))
for _name in ("and", "or", "xor", "not"):
    operator(f"logical_{_name}")(partial(_logical, _name))
for _name in ("floor", "ceil", "round"):
    operator(f"{_name}.default")(partial(_to_integer, _name))


@operator("add", "python.add")
def add(b: AtenBuilder, x: Value, y: Value, alpha: Value = 1) -> Tensor:
    (left,), right = b.promoted(x), _scaled(b, y, alpha)
    return left | right if b.dtype is DType.BOOL else left + right


@operator("sub", "python.sub")
def sub(b: AtenBuilder, x: Value, y: Value, alpha: Value = 1) -> Tensor:
    return b.sub(*b.promoted(x), _scaled(b, y, alpha))


@operator("rsub")
def rsub(b: AtenBuilder, x: Value, y: Value, alpha: Value = 1) -> Tensor:
    return sub(b, y, x, alpha)


@operator("mul", "python.mul")
def mul(b: AtenBuilder, x: Value, y: Value) -> Tensor:
    return _apply("and" if b.dtype is DType.BOOL else "mul", b, x, y)


def _scaled(b: AtenBuilder, x: Value, alpha: Value) -> Tensor:
    is_one = not isinstance(alpha, Tensor) and alpha == 1
    return b.promoted(x)[0] if is_one else mul(b, x, alpha)


@operator("div", "prims.div")
def div(b: AtenBuilder, x: Value, y: Value, *, rounding_mode: str | None = None) -> Tensor:
    if not rounding_mode:
        return b.div(*b.promoted(x, y))
    # PyTorch finds a whole quotient in the result's own type, unless it divides by one number.
    by_number = not isinstance(y, Tensor) or y.spec.size == 1
    left, right = b.promoted(x, y) if by_number else (_rounded(b, x), _rounded(b, y))
    with b.rounding_each_step():
        if rounding_mode == "trunc":
            return trunc(b, left / right)
        if b.dtype.is_float:
            return _floored_quotient(b, left, right)
    return left // right


operator("floor_divide")(partial(div, rounding_mode="floor"))


def _floored_quotient(b: AtenBuilder, x: Tensor, y: Tensor) -> Tensor:
    """Python's `//` of floats. `floor(x / y)` would make 10 of `1 // 0.1`, and 0 of `-1 // inf`."""
    rest, plain = _quick_remainder(b, x, y), x / y
    quotient = (x - rest) / y  # whole, but for its rounding
    quotient = b.select(_is_opposite(b, rest, y), quotient - 1, quotient)
    whole = b.floor(quotient)
    nearest = b.select(quotient - whole > 0.5, whole + 1, whole)
    return b.select(b.eq(y, 0), plain, b.select(b.eq(quotient, 0), plain * 0, nearest))


def _quick_remainder(b: AtenBuilder, x: Tensor, y: Tensor) -> Tensor:
    """`rem`, at a fraction of its cost. It is inexact only where it is too small to change `x`."""
    if x.dtype is DType.F64:
        return b.rem(x, y)
    left, right = b.cast(x, DType.F64), b.cast(y, DType.F64)
    rest = b.fma(-trunc(b, left / right), right, left)
    return b.select(b.abs(x) < b.abs(y), x, b.cast(rest, x.dtype))


def _is_opposite(b: AtenBuilder, rest: Tensor, y: Tensor) -> Tensor:
    """Whether a truncated division's remainder lacks the divisor's sign."""
    return b.ne(rest, 0) & ((rest < 0) ^ (y < 0))


@operator("remainder")
def remainder(b: AtenBuilder, x: Value, y: Value) -> Tensor:
    """A float's remainder of 0 has the dividend's sign, unlike in Python and ONNX."""
    left, right = _rounded(b, x), _rounded(b, y)
    if not b.dtype.is_float:
        return left % right
    rest = b.rem(left, right)
    return b.select(_is_opposite(b, rest, right), rest + right, rest)


@operator("fmod")
def fmod(b: AtenBuilder, x: Value, y: Value) -> Tensor:
    return b.rem(_rounded(b, x), _rounded(b, y))


def _rounded(b: AtenBuilder, x: Value) -> Tensor:
    """In the result's type, even of 16 bits: a remainder magnifies any difference."""
    return b.rounded(b.operand(x, b.dtype))


@operator("trunc")
def trunc(b: AtenBuilder, x: Tensor) -> Tensor:
    return b.select(x < 0, b.ceil(x), b.floor(x)) if x.dtype.is_float else x


@operator("round.decimals")
def round_to_decimals(b: AtenBuilder, x: Tensor, *, decimals: int) -> Tensor:
    (x,), scale = b.promoted(x), float(f"1e{abs(decimals)}")
    if not x.dtype.is_float:
        return x
    return b.round(x / scale) * scale if decimals < 0 else b.round(x * scale) / scale


@operator("pow")
def pow_(b: AtenBuilder, x: Value, y: Value) -> Tensor:
    """ATen takes roots for two exponents, which differ from C's power at -0.0 and -inf."""
    base, exponent = b.promoted(x, y)
    number = y if isinstance(y, int | float) else math.nan
    if number in (2, 3) or (number > 0 and not b.dtype.is_float):
        return exact_power(base, int(number))
    if not b.dtype.is_float:
        return base | ~exponent if b.dtype is DType.BOOL else integer_power(base, exponent)
    if abs(number) == 0.5 and b.dtype is not DType.F16:
        return b.sqrt(base) if number > 0 else 1 / b.sqrt(base)
    return base**exponent


@operator("reciprocal")
def reciprocal(b: AtenBuilder, x: Tensor) -> Tensor:
    return div(b, 1, x)


@operator("rsqrt")
def rsqrt(b: AtenBuilder, x: Tensor) -> Tensor:
    return 1 / _apply("sqrt", b, x)


@operator("sign")
def sign_(b: AtenBuilder, x: Tensor) -> Tensor:
    return b.select(b.ne(x, x), 0, sign(x))


@operator("angle")
def angle(b: AtenBuilder, x: Tensor) -> Tensor:
    (x,) = b.promoted(x)
    return b.select(x < 0, math.pi, b.select(x >= 0, 0, x))


def _unless_nan(function: str, b: AtenBuilder, x: Tensor, y: Tensor) -> Tensor:
    x, y = b.promoted(x, y)
    return b.select(b.ne(x, x), y, b.select(b.ne(y, y), x, b.apply(function, x, y)))


operator("fmax")(partial(_unless_nan, "max"))
operator("fmin")(partial(_unless_nan, "min"))


@operator("silu")
def silu(b: AtenBuilder, x: Tensor) -> Tensor:
    (x,) = b.promoted(x)
    return x * b.sigmoid(x)


@operator("isnan")
def isnan(b: AtenBuilder, x: Tensor) -> Tensor:
    return b.ne(x, x)


@operator("clamp")
def clamp(b: AtenBuilder, x: Tensor, low: Value | None, high: Value | None) -> Tensor:
    raised = x if low is None else _apply("max", b, x, low)
    return raised if high is None else _apply("min", b, raised, high)


@operator("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar")
def where(b: AtenBuilder, condition: Tensor, x: Value, y: Value) -> Tensor:
    return b.select(b.cast(condition, DType.BOOL), b.operand(x, b.dtype), b.operand(y, b.dtype))


@operator("masked_fill")
def masked_fill(b: AtenBuilder, x: Tensor, mask: Tensor, value: Value) -> Tensor:
    return where(b, mask, value, x)
