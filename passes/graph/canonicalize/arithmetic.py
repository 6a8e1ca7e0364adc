"""Rewrite rules for elementwise operations. Each is also true of NaN, infinities and both zeros."""

from __future__ import annotations

import math

import numpy as np

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Builder, GraphOp, Tensor
from ....dialects.graph.composites import widened
from ...rewriting.patterns import OpPattern, constant, number, op
from ...rewriting.rules import Rule, rule

# Each multiplication rounds. Up to this power the error stays within 2 ULP, as that of `pow` does.
_MAX_MULTIPLIED_POWER = 4

# The bits of precision of each float, the hidden one included.
_PRECISION = {DType.BF16: 8, DType.F16: 11, DType.F32: 24, DType.F64: 53}


def _is_just_x(pattern: OpPattern) -> Rule:
    """A rule that replaces a match by its operand `x`, broadcast if need be, as for `x * 1`."""

    def keep_operand(b: Builder, root: GraphOp, x: Tensor) -> Tensor:
        return b.broadcast(x, root.spec.shape)

    return Rule(pattern, keep_operand)


_IDENTITIES = (
    op("add", "x", -0.0),  # not +0.0, which would turn -0.0 into +0.0
    op("sub", "x", 0),
    op("mul", "x", 1),
    op("div", "x", 1),
    op("pow", "x", 1),
    op("neg", op("neg", "x")),
    op("not", op("not", "x")),
    op(("min", "max", "and", "or"), "x", "x"),
    op("select", True, "x", "_"),
    op("select", False, "_", "x"),
    op("select", "_", "x", "x"),
)


@rule(op("select", op("not", "condition"), "x", "y"))
def select_negated(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.select(condition, y, x)


@rule(op("div", "x", constant(lambda c: abs(math.frexp(c)[0]) == 0.5, name="divisor")))
def divide_by_power_of_two(b: Builder, x: Tensor, divisor: Tensor) -> Tensor | None:
    if not x.dtype.is_float:
        return None
    with np.errstate(all="ignore"):
        reciprocal = float(x.dtype.numpy.type(1 / number(divisor)))
    if reciprocal * number(divisor) != 1:
        return None
    return x * b.constant(reciprocal, x.dtype, divisor.shape)


@rule(op("pow", "x", constant(lambda n: n in range(-1, _MAX_MULTIPLIED_POWER + 1), name="power")))
def multiply_out(b: Builder, root: GraphOp, x: Tensor, power: Tensor) -> Tensor:
    n = int(number(power))
    product = _power(b, widened(x) if n > 2 else x, n)  # a 16-bit float is rounded once
    return b.broadcast(b.cast(product, x.dtype), root.spec.shape)


def _power(b: Builder, x: Tensor, n: int) -> Tensor:
    if n <= 1:
        return x if n == 1 else b.constant(1, x.dtype) if n == 0 else 1 / x
    half = _power(b, x, n // 2)
    return half * half * x if n % 2 else half * half


@rule(op("pow", "x", 0.5))
def square_root(b: Builder, root: GraphOp, x: Tensor) -> Tensor:
    """`pow` gives +0.0 for -0.0 and infinity for -infinity, where `sqrt` gives -0.0 and NaN."""
    value = b.select(b.eq(x, -math.inf), math.inf, b.abs(b.sqrt(x)))
    return b.broadcast(value, root.spec.shape)


@rule(op("cast", op("cast", "x", name="between"), name="y"))
def merge_casts(b: Builder, x: Tensor, between: Tensor, y: Tensor) -> Tensor | None:
    # A cast from a float saturates, but a direct cast between integers would wrap.
    saturates = x.dtype.is_integer and between.dtype.is_float and y.dtype.is_integer
    if not _holds(between.dtype, x.dtype) or (saturates and not _holds(y.dtype, x.dtype)):
        return None
    return b.cast(x, y.dtype)


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of one type is a value of the other."""
    if narrow.is_float:
        return wide is narrow or (wide.is_float and wide.bits > narrow.bits)
    if wide.is_float:
        return narrow.bits <= _PRECISION[wide]
    return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]


RULES = (
    *map(_is_just_x, _IDENTITIES),
    *(select_negated, divide_by_power_of_two, multiply_out, square_root, merge_casts),
)
