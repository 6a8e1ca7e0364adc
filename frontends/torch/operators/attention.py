"""Attention, and the fused layer that PyTorch builds from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ...common.attention import Attention, joined_heads, split_heads
from ..builder import AtenBuilder, Value
from ..table import operator
from .constants import refuse_training
from .layers import gelu, layer_norm, linear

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
    if scale is not None and not isinstance(scale, int | float):  # only a run knows it
        query, scale = query * b.operand(scale, query.dtype), 1
    masks = [] if mask is None else [mask]
    options = {"scale": None if scale is None else float(scale), "after": 0 if is_causal else None}
    return Attention(b, query, key, value, masks, None, safe=bool(masks), **options).output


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
        thirds = b.split(project(x, projection), [width] * 3, -1)
        query, key, value = (split_heads(third, heads) for third in thirds)
        masks = [] if mask is None else [~b.cast(mask, DType.BOOL)]
        mixed = joined_heads(Attention(b, query, key, value, masks).output)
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
