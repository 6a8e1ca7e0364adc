"""Matrix products, normalisation and the activations that stay whole."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ....dialects.core.sizes.expr import Size
from ....dialects.graph import GeluOp, GraphOp, LayerNormOp, LogSoftmaxOp, SoftmaxOp, Tensor
from ...common.images import layers
from ..builder import AtenBuilder
from ..table import operator
from .constants import refuse_training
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


@operator("layer_norm")
def layer_norm(
    b: AtenBuilder,
    x: Tensor,
    shape: Sequence[Size],
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    cudnn_enable: bool = False,
) -> Tensor:
    # Adding -0.0 changes no bit.
    operands = b.promoted(x, 1 if scale is None else scale, -0.0 if bias is None else bias)
    return b.build(LayerNormOp, *operands, axis=x.rank - len(shape), epsilon=float(epsilon))


@operator("native_layer_norm")
def native_layer_norm(b: AtenBuilder, *arguments: Any) -> list[Tensor | None]:
    return [layer_norm(b, *arguments), None, None]


@operator("group_norm")
def group_norm(
    b: AtenBuilder,
    x: Tensor,
    groups: int,
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    cudnn_enabled: bool = False,
) -> Tensor:
    ones, zeros = (b.constant(number, x.dtype, x.shape[1:2]) for number in (1, -0.0))
    scale, bias = ones if scale is None else scale, zeros if bias is None else bias
    return layers.group_norm(x, scale, bias, groups, float(epsilon))


@operator("native_group_norm")
def native_group_norm(
    b: AtenBuilder, x: Tensor, scale: Tensor | None, bias: Tensor | None, *numbers: Any
) -> list[Tensor | None]:
    *_sizes, groups, epsilon = numbers
    return [group_norm(b, x, groups, scale, bias, epsilon), None, None]


@operator("batch_norm")
def batch_norm(
    b: AtenBuilder,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    epsilon: float,
    cudnn_enabled: bool = False,
) -> Tensor:
    if mean is None or variance is None:  # it uses the batch's own statistics, and keeps none
        return NotImplemented
    refuse_training(training)
    return layers.batch_norm(x, scale, bias, mean, variance, epsilon)


@operator("_native_batch_norm_legit_no_training")
def batch_norm_for_inference(
    b: AtenBuilder,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> list[Tensor | None]:
    return [layers.batch_norm(x, scale, bias, mean, variance, epsilon), None, None]


@operator("_native_batch_norm_legit_functional")
def batch_norm_with_updates(b: AtenBuilder, *arguments: Any) -> None:
    refuse_training(True)
