"""Matrix products, and the activations that stay whole."""

from __future__ import annotations

from functools import partial

from ....dialects.graph import GeluOp, GraphOp, LogSoftmaxOp, SoftmaxOp, Tensor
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
