"""Doing one step's operation for all steps at once, along a new axis 0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import (
    BroadcastOp,
    Builder,
    CastOp,
    ConcatOp,
    ConvOp,
    ElementwiseOp,
    GatherOp,
    GraphOp,
    MatMulOp,
    PadOp,
    ReduceOp,
    ReshapeOp,
    SliceOp,
    SplitOp,
    Tensor,
    TransposeOp,
)
from ....dialects.graph.base import replaced

_ANY_OPERANDS = (
    *(ElementwiseOp, CastOp, MatMulOp, ReduceOp),
    *(ReshapeOp, TransposeOp, BroadcastOp, SliceOp, SplitOp, ConcatOp),
)


def can_batch(op: GraphOp, varying: Sequence[bool]) -> bool:
    """`varying` says which operands differ from step to step."""
    if isinstance(op, ConvOp | PadOp):
        return not varying[1]
    return not all(varying) if isinstance(op, GatherOp) else isinstance(op, _ANY_OPERANDS)


def batch(
    b: Builder, op: GraphOp, operands: Sequence[Tensor], varying: Sequence[bool], steps: Size
) -> list[Tensor]:
    """The stacked results of `op`, from operands that are stacked where they are `varying`."""
    x, options, shape = operands[0], op.options, (steps, *op.spec.shape)
    pairs = list(zip(operands, varying, strict=True))
    match op:
        case MatMulOp() if not varying[1] and operands[1].rank == 2:
            return [_rows_times(x, operands[1], options)]
        case MatMulOp() if not varying[0] and x.rank == 2:
            return [_rows_times(operands[1].mT, x.mT, options).mT]
        case ElementwiseOp() | CastOp() | MatMulOp():
            operands = [_widened(each, len(shape)) if varies else each for each, varies in pairs]
        case ConvOp():
            images = b.reshape(x, (steps * x.shape[1], *x.shape[2:]))
            return [b.reshape(b.build(ConvOp, images, operands[1], **options), shape)]
        case GatherOp() if varying[1]:
            axis, rest = op.axis.data, replaced(range(len(shape)), op.axis.data)
            return [b.transpose(b.build(GatherOp, *operands, **options), (axis, *rest))]
        case ConcatOp():
            operands = [
                each if varies else b.broadcast(each, (steps, *each.shape))
                for each, varies in pairs
            ]
        case BroadcastOp():
            operands = [_widened(x, len(shape))]
    return b.build_many(type(op), *operands, **_with_leading_axis(options, steps))


def _with_leading_axis(options: dict[str, Any], steps: Size) -> dict[str, Any]:
    """The same options for tensors with one more axis in front. Each is adjusted by its name."""
    leading = {"shape": steps, "starts": 0, "steps": 1, "low": 0, "high": 0, "perm": 0}
    shifted = dict(options)
    for name, value in options.items():
        if name == "axis":
            shifted[name] += 1
        if name in ("axes", "perm"):
            shifted[name] = tuple(axis + 1 for axis in value)
        if name in leading:
            shifted[name] = (leading[name], *shifted[name])
    return shifted


def _rows_times(x: Tensor, matrix: Tensor, options: dict[str, Any]) -> Tensor:
    """One product for the rows of all steps, so that they share each reading of the matrix."""
    b, (*leading, depth) = x.builder, x.shape
    product = b.build(MatMulOp, b.reshape(x, (expr.product(leading), depth)), matrix, **options)
    return b.reshape(product, (*leading, matrix.shape[1]))


def _widened(stack: Tensor, rank: int) -> Tensor:
    """With axes of 1 after the steps, so that broadcasting keeps the steps first."""
    steps, *rest = stack.shape
    return stack.builder.reshape(stack, (steps, *[1] * (rank - stack.rank), *rest))
