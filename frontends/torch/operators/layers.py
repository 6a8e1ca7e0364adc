"""Matrix products, and the activations that stay whole."""

from __future__ import annotations

from functools import partial
from typing import Any

from ....dialects.graph import GeluOp, GraphOp, LogSoftmaxOp, SoftmaxOp, Tensor
from ....dialects.graph.composites import widened
from ..builder import AtenBuilder
from ..table import operator
from .reshaping import transpose


@operator("matmul", "mm.default", "bmm.default", "mv", "dot")
def matmul(b: AtenBuilder, left: Tensor, right: Tensor) -> Tensor:
    return left @ right


@operator("linear")
def linear(b: AtenBuilder, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    product = x @ transpose(b, weights)
    return product if bias is None else product + bias


@operator("addmm.default", "baddbmm.default")
def addmm(
    b: AtenBuilder, bias: Tensor, left: Tensor, right: Tensor, *, beta: float, alpha: float
) -> Tensor:
    product = left @ right if alpha == 1 else (left @ right) * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


@operator("addbmm")
def addbmm(
    b: AtenBuilder, bias: Tensor, left: Tensor, right: Tensor, *, beta: float, alpha: float
) -> Tensor:
    """One product, whose depth takes in the batch."""
    depth = right.shape[0] * right.shape[1]
    rows = b.reshape(b.transpose(left, (1, 0, 2)), (left.shape[1], depth))
    product = rows @ b.reshape(right, (depth, right.shape[2])) * alpha
    return product if beta == 0 else product + bias * beta


@operator("_trilinear")
def trilinear(b: AtenBuilder, *arguments: Any) -> Tensor:
    """Three factors, the axes that each one lacks, and the axes to sum over."""
    factors, lacking, summed = arguments[:3], arguments[3:6], arguments[6]
    product = b.constant(1, widened(factors[0]).dtype)
    for x, axes in zip(factors, lacking, strict=True):
        sizes, rank = iter(x.shape), x.rank + len(axes)
        shape = [1 if {axis, axis - rank} & set(axes) else next(sizes) for axis in range(rank)]
        product = product * b.reshape(widened(x), shape)
    return b.reduce("add", product, summed)


def _normalized_exponential(
    kind: type[GraphOp], b: AtenBuilder, x: Tensor, dim: int, half_to_float: bool = False
) -> Tensor:
    rows = b.reshape(b.cast(x, b.dtype), x.shape or [1])
    return b.reshape(b.build(kind, rows, axis=b.axis(dim, x)), x.shape)


operator("softmax", "_softmax")(partial(_normalized_exponential, SoftmaxOp))
operator("log_softmax", "_log_softmax")(partial(_normalized_exponential, LogSoftmaxOp))


@operator("gelu")
def gelu(b: AtenBuilder, x: Tensor, *, approximate: str) -> Tensor:
    return b.build(GeluOp, x, approximate=approximate == "tanh" or None)
