"""Operations on corresponding elements. Where StableHLO leaves a result open, it is XLA's."""

from __future__ import annotations

import math
from collections.abc import Callable

from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....dialects.graph.composites import widened
from .....dialects.graph.folding import splat_value
from .....dialects.scalar.functions import identity
from ....common import transcendental
from ....common.arithmetic import integer_power, sign
from ....common.bits import bits_of, integer_type, reinterpreted
from ..builder import HloBuilder, converts
from ..program import Op

# fmt: off
_FUNCTIONS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "negate": "neg", "abs": "abs",
    "floor": "floor", "ceil": "ceil", "round_nearest_even": "round", "sqrt": "sqrt",
    "exponential": "exp", "log": "log", "tanh": "tanh", "logistic": "sigmoid", "sine": "sin",
    "cosine": "cos", "and": "and", "or": "or", "xor": "xor", "not": "not", "shift_left": "shl",
    "select": "select", "chlo.erf": "erf", "chlo.atan": "atan",
}
_COMPOSED = {
    "log_plus_one": "log1p", "exponential_minus_one": "expm1", "tan": "tan",
    **{f"chlo.{name}": name for name in transcendental.FUNCTIONS},
}
# fmt: on
_ON_BOOLS = {"add": "or", "mul": "and"}

# The bits of a float's exponent. All the others but its sign are its mantissa.
_EXPONENT_BITS = {DType.F16: 5, DType.BF16: 8, DType.F32: 8, DType.F64: 11}


@converts(*_FUNCTIONS, elementwise=True)
def function(b: HloBuilder, op: Op, *operands: Tensor) -> Tensor:
    name = _FUNCTIONS[op.name.removeprefix("stablehlo.")]
    return b.apply(_ON_BOOLS.get(name, name) if op.spec.dtype is DType.BOOL else name, *operands)


@converts(*_COMPOSED, elementwise=True)
def composed(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
    return transcendental.apply(_COMPOSED[op.name.removeprefix("stablehlo.")], x)


@converts("maximum", "minimum", elementwise=True)
def extreme(b: HloBuilder, op: Op, x: Tensor, y: Tensor) -> Tensor:
    return combined(op.name.removeprefix("stablehlo.")[:3], x, y)


def combined(combiner: str, x: Tensor, y: Tensor) -> Tensor:
    """Leaves out an identity. JAX's softmax takes `max(-inf, peak)`, which would hide the peak."""
    b = x.builder
    for one, other in ((x, y), (y, x)):
        number = splat_value(one.value)
        if number is not None and number.item() == identity(combiner, one.dtype):
            return b.broadcast(other, max(one.shape, other.shape, key=len))
    return b.apply(combiner, x, y)


@converts("clamp", elementwise=True)
def clamp(b: HloBuilder, op: Op, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return b.min(b.max(x, low), high)


@converts("divide", "remainder", elementwise=True)
def divide(b: HloBuilder, op: Op, x: Tensor, y: Tensor) -> Tensor:
    is_quotient = op.name == "stablehlo.divide"
    result = x / y if is_quotient else b.rem(x, y)
    if x.dtype.is_float:
        return result
    return b.select(b.eq(y, 0), ~b.constant(0, x.dtype) if is_quotient else x, result)


@converts("power", elementwise=True)
def power(b: HloBuilder, op: Op, x: Tensor, y: Tensor) -> Tensor:
    return x**y if x.dtype.is_float else integer_power(x, y)


@converts("shift_right_logical", "shift_right_arithmetic", elementwise=True)
def shift_right(b: HloBuilder, op: Op, x: Tensor, y: Tensor) -> Tensor:
    dtype = integer_type(x.dtype.bits, is_signed=op.name.endswith("arithmetic"))
    return b.cast(b.shr(b.cast(x, dtype), b.cast(y, dtype)), x.dtype)


@converts("compare", elementwise=True)
def compare(b: HloBuilder, op: Op, x: Tensor, y: Tensor) -> Tensor:
    if op.get("compare_type") == "TOTALORDER":
        x, y = totally_ordered(x), totally_ordered(y)
    return b.apply(op["comparison_direction"].lower(), x, y)


def totally_ordered(x: Tensor) -> Tensor:
    """Integers in the order -NaN, -inf, ..., -0.0, 0.0, ..., inf, NaN of the floats."""
    if not x.dtype.is_float:
        return x
    bits = bits_of(x)
    return x.builder.select(bits < 0, bits ^ bits.dtype.limits[1], bits)


@converts("convert", elementwise=True)
def convert(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
    return b.cast(x, op.spec.dtype)


@converts("bitcast_convert", elementwise=True)
def bitcast_convert(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
    return reinterpreted(x, op.spec.dtype)


@converts("reduce_precision", elementwise=True)
def reduce_precision(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
    """Round to fewer bits, ties to even. Beyond the smaller exponent lie infinity and zero."""
    exponent_bits, y = _EXPONENT_BITS[x.dtype], x
    if (dropped := x.dtype.bits - 1 - exponent_bits - op["mantissa_bits"]) > 0:
        bits = bits_of(x)
        bits = bits + ((1 << dropped - 1) - 1) + (b.shr(bits, dropped) & 1)
        y = b.select(b.ne(x, x), x, reinterpreted(bits & -(1 << dropped), x.dtype))
    if op["exponent_bits"] < exponent_bits:
        bias = (1 << op["exponent_bits"] - 1) - 1
        small = b.select(b.abs(y) < 2.0 ** (1 - bias), y * 0, y)
        y = b.select(b.abs(y) >= 2.0 ** (bias + 1), y * math.inf, small)
    return y


def _unary(name: str, formula: Callable[[HloBuilder, Tensor], Tensor]) -> None:
    """A 16-bit float is computed in f32."""

    @converts(name, elementwise=True)
    def _(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
        return b.cast(formula(b, widened(x)), op.spec.dtype)


def _round_away(b: HloBuilder, x: Tensor) -> Tensor:
    return b.select(b.eq(b.abs(x - b.round(x)), 0.5), x + sign(x) * 0.5, b.round(x))


def _count_ones(b: HloBuilder, x: Tensor) -> Tensor:
    """Sums of neighbouring fields of 1 bit, then of 2 bits, and so on."""
    x, width = b.cast(x, integer_type(x.dtype.bits, is_signed=False)), 1
    while width < x.dtype.bits:
        mask = int(x.dtype.limits[1]) // ((1 << width) + 1)
        x, width = (x & mask) + (b.shr(x, width) & mask), 2 * width
    return x


def _count_leading_zeros(b: HloBuilder, x: Tensor) -> Tensor:
    for level in range(x.dtype.bits.bit_length() - 1):
        x = x | b.shr(x, 1 << level)
    return _count_ones(b, ~x)


_unary("sign", lambda b, x: sign(x))
_unary("rsqrt", lambda b, x: 1 / b.sqrt(x))
_unary("cbrt", lambda b, x: sign(x) * b.abs(x) ** (1 / 3))
_unary("is_finite", lambda b, x: b.abs(x) < math.inf)
_unary("chlo.square", lambda b, x: x * x)
_unary("round_nearest_afz", _round_away)
_unary("popcnt", _count_ones)
_unary("count_leading_zeros", _count_leading_zeros)


@converts("atan2", elementwise=True)
def atan2(b: HloBuilder, op: Op, y: Tensor, x: Tensor) -> Tensor:
    return transcendental.atan2(y, x)
