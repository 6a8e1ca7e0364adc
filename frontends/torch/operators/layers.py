"""Matrix products, attention, normalisation and the activations that stay whole."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ....dialects.dtypes import DType
from ....dialects.expr import Size
from ....dialects.graph import GeluOp, GraphOp, LayerNormOp, LogSoftmaxOp, SoftmaxOp, Tensor
from ....dialects.graph.composites import positions
from ... import layers
from ..builder import AtenBuilder, Value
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


@operator("scaled_dot_product_attention")
def attention(
    b: AtenBuilder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: Value | None,
    enable_gqa: bool,
) -> Tensor:
    refuse_training(dropout > 0)
    query, key, value = b.promoted(query, key, value)
    if enable_gqa:
        key, value = (_shared_by_heads(b, each, query.shape[-3]) for each in (key, value))
    if scale is None:
        scale = 1 / b.sqrt(b.operand(query.shape[-1], DType.F64))
    scores = (query @ transpose(b, key, -2, -1)) * b.operand(scale, query.dtype)
    last = scores.rank - 1
    if is_causal:
        scores = b.select(positions(scores, last) <= positions(scores, last - 1), scores, -np.inf)
    if mask is None:
        return b.build(SoftmaxOp, scores, axis=last) @ value
    if mask.dtype is DType.BOOL:
        mask = b.select(mask, b.constant(0, scores.dtype), -np.inf)
    mixed = b.build(SoftmaxOp, scores + b.cast(mask, scores.dtype), axis=last) @ value
    sees_nothing = b.eq(b.reduce("max", mask, b.axes(-1, mask), keepdims=True), -np.inf)
    return b.select(sees_nothing, 0, mixed)  # where the softmax is NaN


def _shared_by_heads(b: AtenBuilder, x: Tensor, heads: Size) -> Tensor:
    *batch, groups, length, depth = x.shape
    single = b.reshape(x, [*batch, groups, 1, length, depth])
    repeated = b.broadcast(single, [*batch, groups, heads // groups, length, depth])
    return b.reshape(repeated, [*batch, heads, length, depth])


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
