"""Attention as plain products and a softmax, and the fused layer that PyTorch builds from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import SoftmaxOp, Tensor
from ....dialects.graph.composites import positions
from ..builder import AtenBuilder, Value
from ..table import operator
from .constants import refuse_training
from .layers import gelu, layer_norm, linear
from .reshaping import transpose

# The `mask_type` of a mask of [batch, keys]. The others already broadcast to the scores.
_KEY_PADDING_MASK = 1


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
    scores = _scores(b, query, key, scale)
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


def _scores(b: AtenBuilder, query: Tensor, key: Tensor, scale: Value | None = None) -> Tensor:
    if scale is None:
        scale = 1 / b.sqrt(b.operand(query.shape[-1], DType.F64))
    return (query @ transpose(b, key, -2, -1)) * b.operand(scale, query.dtype)


def _shared_by_heads(b: AtenBuilder, x: Tensor, heads: Size) -> Tensor:
    *batch, groups, length, depth = x.shape
    single = b.reshape(x, [*batch, groups, 1, length, depth])
    repeated = b.broadcast(single, [*batch, groups, heads // groups, length, depth])
    return b.reshape(repeated, [*batch, heads, length, depth])


@operator("_transformer_encoder_layer_fwd")
def encoder_layer(b: AtenBuilder, x: Tensor, width: int, heads: int, *arguments: Any) -> Tensor:
    """What dynamo captures of an `nn.TransformerEncoderLayer`. The mask is true to hide a key."""
    projection, output, (use_gelu, norm_first, epsilon) = (
        arguments[:2],
        arguments[2:4],
        arguments[4:7],
    )
    first_norm, second_norm, up, down, (mask, mask_type) = (
        arguments[start : start + 2] for start in range(7, 17, 2)
    )
    if mask is not None and mask_type == _KEY_PADDING_MASK:
        mask = b.reshape(mask, [mask.shape[0], 1, 1, mask.shape[-1]])

    def project(x: Tensor, weights: Sequence[Tensor]) -> Tensor:
        """It rounds as the separate layers do, which keeps 16-bit weights narrow."""
        return b.rounded(linear(b, b.rounded(x), *weights))

    def attend(x: Tensor) -> Tensor:
        query, key, value = (
            transpose(b, b.reshape(third, [*x.shape[:2], heads, width // heads]), 1, 2)
            for third in b.split(project(x, projection), [width] * 3, -1)
        )
        scores = _scores(b, query, key)
        if mask is not None:
            scores = b.select(b.cast(mask, DType.BOOL), -np.inf, scores)
        mixed = transpose(b, b.build(SoftmaxOp, scores, axis=3) @ value, 1, 2)
        return project(b.reshape(mixed, x.shape), output)

    def feed_forward(x: Tensor) -> Tensor:
        hidden = project(x, up)
        return project(gelu(b, hidden, approximate="none") if use_gelu else b.relu(hidden), down)

    def normalized(x: Tensor, norm: Sequence[Tensor]) -> Tensor:
        y = layer_norm(b, x, x.shape[-1:], norm[0], norm[1], epsilon)
        return b.rounded(b.cast(y, x.dtype))

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        x = x + block(normalized(x, norm)) if norm_first else normalized(x + block(x), norm)
    return x
