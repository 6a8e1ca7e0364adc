"""Recognising a matmul or a convolution by weights, with its bias."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import spec_of
from ...dialects.graph import ELEMENTWISE_OPS, ConvOp, MatMulOp
from .weights import Weights

NARROWABLE = (DType.F32, DType.F16, DType.BF16)
"""The operands that `precision=` and `weights=` may round. A model has its reasons for f64."""


class Projection(NamedTuple):
    """`product + bias`. The last axis of the weights is the result's channel."""

    product: ConvOp | MatMulOp
    bias: SSAValue | None


def projection_of(value: SSAValue, weights: Weights) -> Projection | None:
    """The projection that computes `value`, if any. Only its bias's add may read its product."""
    op = value.owner
    if isinstance(op, ELEMENTWISE_OPS["add"]):
        for product, bias in (op.operands, op.operands[::-1]):
            is_private = product.has_one_use() and product.owner.parent is op.parent
            if is_private and is_per_channel(bias, product, weights):
                return _projection(product, bias, weights)
    return _projection(value, None, weights)


def is_per_channel(value: SSAValue, of: SSAValue, weights: Weights) -> bool:
    """Whether `value` is a weight for each channel of a tensor, or one for them all."""
    shape, whole = spec_of(value).shape, spec_of(of).shape
    fits = len(shape) <= len(whole) and shape[-1:] in ((), (1,), whole[-1:])
    return fits and set(shape[:-1]) <= {1} and value in weights


def _projection(value: SSAValue, bias: SSAValue | None, weights: Weights) -> Projection | None:
    op = value.owner
    if isinstance(op, ConvOp | MatMulOp) and op.operands[1] in weights:
        return Projection(op, bias)
    return None
