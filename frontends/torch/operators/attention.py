"""Attention, its gradient, and the fused layers that PyTorch builds from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import StopFusionOp, Tensor
from ....dialects.graph.composites import mean
from ...common.attention import Attention, joined_heads, split_heads
from ..builder import AtenBuilder, Value
from ..table import operator
from .constants import refuse_training
from .layers import gelu, linear
from .norms import layer_norm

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
    return _attention(b, query, key, value, mask, dropout, is_causal, scale).output


def _attention(
    b: AtenBuilder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: Value | None,
) -> Attention:
    refuse_training(dropout > 0)
    query, key, value = b.promoted(query, key, value)
    if scale is not None and not isinstance(scale, int | float):  # only a run knows it
        query, scale = query * b.operand(scale, query.dtype), 1
    masks = [] if mask is None else [mask]
    options = {"scale": None if scale is None else float(scale), "after": 0 if is_causal else None}
    return Attention(b, query, key, value, masks, None, safe=bool(masks), **options)


@operator("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    b: AtenBuilder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: Value | None,
) -> list[Tensor]:
    """With the logarithm of each softmax's divisor, which is 0 for a query that sees nothing."""
    layer = _attention(b, query, key, value, attn_mask, dropout, is_causal, scale)
    scores = layer.steps().masked
    peak = b.reduce("max", scores, [-1], keepdims=True)
    logsumexp = peak + b.log(b.reduce("add", b.exp(scores - peak), [-1], keepdims=True))
    if attn_mask is not None:
        logsumexp = b.select(b.eq(peak, -math.inf), 0, logsumexp)
    return [layer.output, b.reshape(logsumexp, scores.shape[:-1])]


@operator("_scaled_dot_product_flash_attention_for_cpu_backward")
def flash_attention_backward(
    b: AtenBuilder,
    g: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    logsumexp: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: Value | None,
) -> list[Tensor]:
    """The weights were not saved, so they are computed again from the scores."""
    g, query, key, value, output = b.promoted(g, query, key, value, output)
    scores = _attention(b, query, key, value, attn_mask, dropout, is_causal, scale).steps().masked
    weights = b.exp(scores - b.reshape(logsumexp, (*logsumexp.shape, 1)))

    def stacked(x: Tensor) -> Tensor:
        """The heads that share their keys become one, so that a product sums over them."""
        (batch, heads, length, width), groups = x.shape, key.shape[1]
        rows = length if heads == groups else heads // groups * length
        return b.reshape(x, [batch, groups, rows, width])

    weights, g = stacked(weights), stacked(g)
    offset = b.reduce("add", g * stacked(output), [-1], keepdims=True)
    factor = b.operand(query.shape[-1] if scale is None else scale, g.dtype)
    factor = 1 / b.sqrt(factor) if scale is None else factor
    of_scores = weights * (g @ value.mT - offset) * factor
    weights = b.build(StopFusionOp, weights)  # or its kernel would scatter it into the transpose
    return [b.reshape(of_scores @ key, query.shape), of_scores.mT @ stacked(query), weights.mT @ g]


@operator("_native_multi_head_attention")
def multi_head_attention(
    b: AtenBuilder, query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, *rest: Any
) -> list[Tensor]:
    """What `nn.MultiheadAttention` calls for inference."""
    weights, bias, *output, mask, need_weights, is_averaged, mask_type = rest
    if query is key is value:
        thirds = b.split(_project(b, query, [weights, bias]), [width] * 3, -1)
    else:
        parts = [b.split(each, [width] * 3, 0) for each in (weights, bias)]
        thirds = [_project(b, x, own) for x, *own in zip((query, key, value), *parts, strict=True)]
    layer = _of_heads(b, thirds, heads, mask, mask_type)
    y = _project(b, b.cast(joined_heads(layer.output), query.dtype), output)
    if not need_weights:
        return [y, b.constant(0, y.dtype, (0,))]
    shares = layer.steps().weights
    return [y, mean(shares, [1], keepdims=False) if is_averaged else shares]


def _project(b: AtenBuilder, x: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """It rounds as the separate layers do, which keeps 16-bit weights narrow."""
    return b.rounded(linear(b, b.rounded(x), *weights))


def _of_heads(
    b: AtenBuilder, thirds: Sequence[Tensor], heads: int, mask: Tensor | None, mask_type: int | None
) -> Attention:
    """The attention inside a fused layer. The mask is true to hide a key."""
    if mask is not None and mask_type == _KEY_PADDING_MASK:
        mask = b.reshape(mask, [mask.shape[0], 1, 1, mask.shape[-1]])
    query, key, value = (split_heads(third, heads) for third in thirds)
    return Attention(b, query, key, value, [] if mask is None else [~b.cast(mask, DType.BOOL)])


@operator("_transformer_encoder_layer_fwd")
def encoder_layer(b: AtenBuilder, x: Tensor, width: int, heads: int, *arguments: Any) -> Tensor:
    """What dynamo captures of an `nn.TransformerEncoderLayer`."""
    projection, output, (use_gelu, norm_first, epsilon) = (
        arguments[:2],
        arguments[2:4],
        arguments[4:7],
    )
    first_norm, second_norm, up, down, (mask, mask_type) = (
        arguments[start : start + 2] for start in range(7, 17, 2)
    )
    project, x = partial(_project, b), b.conform(x, [width])

    def attend(x: Tensor) -> Tensor:
        thirds = b.split(project(x, projection), [width] * 3, -1)
        mixed = joined_heads(_of_heads(b, thirds, heads, mask, mask_type).output)
        return project(b.cast(mixed, x.dtype), output)

    def feed_forward(x: Tensor) -> Tensor:
        hidden = project(x, up)
        return project(gelu(b, hidden, approximate="none") if use_gelu else b.relu(hidden), down)

    def normalized(x: Tensor, norm: Sequence[Tensor]) -> Tensor:
        y = layer_norm(b, x, x.shape[-1:], norm[0], norm[1], epsilon)
        return b.rounded(b.cast(y, x.dtype))

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        x = x + block(normalized(x, norm)) if norm_first else normalized(x + block(x), norm)
    return x
