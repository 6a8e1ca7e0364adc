"""Elementwise arithmetic, comparisons, logic and casts."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import BitcastOp, CastOp, ReduceOp, Tensor
from ....dialects.graph.builder import Operand
from ....dialects.graph.composites import widened
from ....dialects.graph.folding import splat_value
from ....errors import BrazeError
from ...common import transcendental
from ...common.arithmetic import as_real, exact_power, sign
from ...common.builder import common_shape
from ..builder import NodeBuilder
from ..table import operator
from ..tensors import dtype_of

# fmt: off
_SCALAR_FUNCTIONS = {
    "Abs": "abs", "Neg": "neg", "Floor": "floor", "Ceil": "ceil", "Round": "round",
    "Exp": "exp", "Sin": "sin", "Cos": "cos", "Atan": "atan",
    "Relu": "relu", "Tanh": "tanh", "Sigmoid": "sigmoid",
    "Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div",
    "Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge",
    "Not": "not", "And": "and", "Or": "or", "Xor": "xor", "Where": "select",
    "BitwiseNot": "not", "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor",
}
# fmt: on


def _apply(function: str, b: NodeBuilder, *inputs: Tensor) -> Tensor:
    return b.apply(function, *inputs)


def _compose(function: str, b: NodeBuilder, x: Tensor) -> Tensor:
    return transcendental.apply(function, x)


def _combine(function: str, b: NodeBuilder, *inputs: Tensor) -> Tensor:
    return reduce(partial(b.apply, function), inputs)


def _apply_before_rounding(function: str, b: NodeBuilder, x: Tensor) -> Tensor:
    """A 16-bit sum is computed in f32. Rounding it first loses `log(1 + tiny)`, or overflows."""
    rounding = x.value.owner
    if (
        isinstance(rounding, CastOp)
        and isinstance(total := rounding.input.owner, ReduceOp)
        and rounding.location is total.location  # the model's own Cast is obeyed
    ):
        return b.cast(b.apply(function, b.tensor(total.result)), x.dtype)
    return b.apply(function, x)


for _name, _function in _SCALAR_FUNCTIONS.items():
    operator(_name)(partial(_apply, _function))
for _function in transcendental.FUNCTIONS:
    operator(_function.capitalize())(partial(_compose, _function))
for _name, _function in {"Sum": "add", "Min": "min", "Max": "max"}.items():
    operator(_name)(partial(_combine, _function))
for _name, _function in {"Log": "log", "Sqrt": "sqrt"}.items():
    operator(_name)(partial(_apply_before_rounding, _function))


@operator("Mean")
def mean(b: NodeBuilder, *inputs: Tensor) -> Tensor:
    return b.cast(_combine("add", b, *map(widened, inputs)) / len(inputs), inputs[0].dtype)


@operator("Erf")
def erf(b: NodeBuilder, x: Tensor) -> Tensor:
    return b.cast(b.erf(as_real(x)), x.dtype)


@operator("Reciprocal")
def reciprocal(b: NodeBuilder, x: Tensor) -> Tensor:
    return 1 / x


@operator("Sign")
def sign_(b: NodeBuilder, x: Tensor) -> Tensor:
    return sign(x)


@operator("Pow")
def pow_(b: NodeBuilder, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_float:
        base = x if y.dtype is x.dtype else widened(x)  # a 16-bit float would round the exponent
        return b.cast(base ** b.cast(y, base.dtype), x.dtype)
    exponent = splat_value(y.value)
    if exponent is not None and float(exponent).is_integer() and exponent >= 1:
        return b.broadcast(exact_power(x, int(exponent)), common_shape(x.shape, y.shape))
    power = b.cast(x, DType.F64) ** b.cast(y, DType.F64)
    # A whole power that is computed a hair too small must not be truncated.
    return b.cast(power if y.dtype.is_float else b.round(power), x.dtype)


@operator("Mod")
def mod(b: NodeBuilder, x: Tensor, y: Tensor, *, fmod: int) -> Tensor:
    if fmod:
        return b.rem(x, y)
    may_be_sizes = x.dtype is y.dtype and x.dtype in (DType.I32, DType.I64)
    if may_be_sizes and (pairs := b.size_pairs(b.cast(x, DType.I64), b.cast(y, DType.I64))):
        for _, divisor in pairs:
            b.assumptions.require_divisor(divisor)
        sizes = b.sizes([expr.mod(*pair) for pair in pairs], common_shape(x.shape, y.shape))
        return b.cast(sizes, x.dtype)
    return x % y


@operator("BitShift")
def bit_shift(b: NodeBuilder, x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    if direction not in ("LEFT", "RIGHT"):
        raise BrazeError(f"the direction is LEFT or RIGHT, not {direction!r}")
    return b.shl(x, y) if direction == "LEFT" else b.shr(x, y)


@operator("Clip")
def clip(
    b: NodeBuilder, x: Tensor, min: Operand | None = None, max: Operand | None = None
) -> Tensor:
    raised = x if min is None else b.max(x, min)
    return raised if max is None else b.min(raised, max)


@operator("IsNaN")
def is_nan(b: NodeBuilder, x: Tensor) -> Tensor:
    return b.ne(x, x)


@operator("IsInf")
def is_inf(b: NodeBuilder, x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    if detect_negative and detect_positive:
        return b.eq(b.abs(x), np.inf)
    if detect_negative or detect_positive:
        return b.eq(x, np.inf if detect_positive else -np.inf)
    return b.constant(False, DType.BOOL, x.shape)


# `saturate` and `round_mode` concern only 8-bit floats, which `dtype_of` refuses.
@operator("Cast")
def cast(b: NodeBuilder, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "") -> Tensor:
    return b.cast(x, dtype_of(to))


@operator("BitCast")
def bit_cast(b: NodeBuilder, x: Tensor, *, to: int) -> Tensor:
    """Any byte but 0 is true."""
    dtype = dtype_of(to)
    if DType.BOOL in (x.dtype, dtype) and x.dtype.itemsize == dtype.itemsize:
        return b.cast(x, dtype)
    return b.build(BitcastOp, x, dtype=dtype)


@operator("CastLike")
def cast_like(
    b: NodeBuilder, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = ""
) -> Tensor:
    return b.cast(x, like.dtype)
