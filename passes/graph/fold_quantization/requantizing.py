"""A quantisation's scale joins those of the dequantisations that it is computed from.

    quantize(relu(dequantize(t, s) + b), r) = quantize(relu(dequantize(t, s / r) + b / r), 1)

So a layer ends with one multiply-add and a rounding, and divides nothing.
"""

from __future__ import annotations

from xdsl.ir import Operation

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import (
    Builder,
    ConcatOp,
    ElementwiseOp,
    GraphOp,
    QuantizeOp,
    ReshapeOp,
    Tensor,
    TransposeOp,
)
from ....dialects.graph.folding import splat_value
from ...rewriting.patterns import constant, op
from ...rewriting.rules import Rule, rule
from .operands import Facts, Quantized, is_ordinary

# Dividing all their operands by a positive number divides their results by it.
_FUNCTIONS = ("add", "sub", "relu", "min", "max")
_MOVES = (TransposeOp, ReshapeOp, ConcatOp)
# A layer's bias, residual, clip and transposes are fewer steps than this.
_MAX_STEPS = 8


def rules(facts: Facts) -> list[Rule]:
    @rule(op("quantize", "y", "scale", "zero"))
    def undo_dequantize(b: Builder, y: Tensor, scale: Tensor, zero: Tensor) -> Tensor | None:
        q = Quantized.behind(y)
        if not q or y.dtype is not DType.F32 or q.x.dtype is not zero.dtype or zero.dtype.bits > 16:
            return None
        ours, theirs = splat_value(scale.value), splat_value(q.scale.value)
        if ours is None or theirs is None or ours.item() != theirs.item() or not is_ordinary(scale):
            return None
        point = 0 if q.zero is None else facts.number(q.zero)
        return q.x if point is not None and point == facts.number(zero) else None

    @rule(op("quantize", op("relu", "x"), "scale", "zero"))
    def drop_relu(
        b: Builder, root: QuantizeOp, x: Tensor, scale: Tensor, zero: Tensor
    ) -> Tensor | None:
        """Saturation does its work, if the zero point is the least integer."""
        if facts.number(zero) != zero.dtype.limits[0] or not is_ordinary(scale):
            return None
        return b.build(QuantizeOp, x, scale, zero, **root.options)

    @rule(op("quantize", "y", constant(lambda number: number != 1, name="scale"), "zero"))
    def merge_scales(
        b: Builder, root: QuantizeOp, y: Tensor, scale: Tensor, zero: Tensor
    ) -> Tensor | None:
        if y.dtype is not DType.F32 or scale.rank or y.value in facts.weights:
            return None
        steps = _divided(y, scale, facts, _MAX_STEPS) if is_ordinary(scale) else None
        one = b.constant(1, y.dtype)
        return None if steps is None else b.build(QuantizeOp, steps, one, zero, **root.options)

    return [undo_dequantize, drop_relu, merge_scales]


def _divided(y: Tensor, divisor: Tensor, facts: Facts, steps: int) -> Tensor | None:
    """`y / divisor`, if only scales and weights need to be divided for it."""
    b, source = y.builder, y.value.owner
    if y.value in facts.weights:
        return y / divisor
    if q := Quantized.behind(y):
        return q._replace(scale=b.cast(q.scale, y.dtype) / divisor).build()
    is_near = isinstance(b.place, Operation) and source.parent is b.place.parent
    if not (steps and is_near and y.value.has_one_use() and isinstance(source, GraphOp)):
        return None
    is_function = isinstance(source, ElementwiseOp) and source.FUNCTION.name in _FUNCTIONS
    if not is_function and not isinstance(source, _MOVES):
        return None
    operands: list[Tensor] = []
    for each in source.operands:
        if (operand := _divided(b.tensor(each), divisor, facts, steps - 1)) is None:
            return None
        operands.append(operand)
    return b.build(type(source), *operands, **source.options)
