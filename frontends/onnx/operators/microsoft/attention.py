"""Attention as ONNX Runtime's transformer optimiser writes it, for models like BERT and GPT-2."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ....common.attention import Attention, joined_heads, split_heads
from ...builder import NodeBuilder
from ...contrib import DOMAIN
from ...table import operator
from ..attention import by_heads, with_past
from ..checks import refuse_given, shaped
from .products import matmul_integer_to_float


@operator("Attention", domain=DOMAIN)
def attention(
    b: NodeBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,  # only for a shared buffer
    *,
    rotary_embedding_dim: int,
    **options: Any,
) -> list[Tensor]:
    """Limits: No `do_rotary`, `past_present_share_buffer` or mask with four axes."""
    packed = x @ weights
    if bias is not None:
        packed += shaped(b, "bias", bias, packed.shape[-1:])
    return _self_attention(b, b.rounded(packed), mask, past, attention_bias, **options)


@operator("QAttention", domain=DOMAIN)
def quantized_attention(
    b: NodeBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    **options: Any,
) -> list[Tensor]:
    """Limits: As for Attention."""
    packed = matmul_integer_to_float(
        b, x, weights, x_scale, weight_scale, x_zero, weight_zero, bias
    )
    return _self_attention(b, packed, mask, past, None, **options)


def _self_attention(
    b: NodeBuilder,
    packed: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    attention_bias: Tensor | None,
    *,
    num_heads: int,
    do_rotary: int,
    past_present_share_buffer: int,
    qkv_hidden_sizes: Sequence[Size] = (),
    **options: Any,
) -> list[Tensor]:
    """From the queries, keys and values side by side. A past has its keys and values stacked."""
    refuse_given(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    if packed.rank != 3:
        raise BrazeError(f"the input needs three axes, not {packed.rank}")
    widths = list(qkv_hidden_sizes) or [packed.shape[2] // 3] * 3
    if len(widths) != 3 or sum(widths) != packed.shape[2]:
        raise BrazeError(f"weights of {packed.shape[2]} columns cannot be cut into {widths}")
    query, key, value = (by_heads(x, num_heads) for x in b.split(packed, widths, 2))
    if past is not None:
        if past.rank != 5 or past.shape[0] != 2:
            raise BrazeError(f"past must be [2, batch, heads, length, depth], not {past.spec}")
        halves = [b.reshape(half, past.shape[1:]) for half in b.split(past, [1, 1], 0)]
        key, value = with_past(b, key, value, *halves)
    offset = key.shape[2] - query.shape[2]
    attended = _attended(b, query, key, value, mask, attention_bias, offset, **options)
    y = joined_heads(b.cast(attended.output, packed.dtype))
    if b.output_count == 1:
        return [y]
    return [y, b.concat([b.reshape(each, [1, *each.shape]) for each in (key, value)], 0)]


@operator("MultiHeadAttention", domain=DOMAIN)
def multi_head_attention(
    b: NodeBuilder,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    beams: Tensor | None = None,
    *,
    num_heads: int,
    **options: Any,
) -> list[Tensor]:
    """Limits: No `past_sequence_length` or `cache_indirection`."""
    refuse_given(past_sequence_length=past_length, cache_indirection=beams)
    is_projected = key is not None and key.rank == 4  # such keys and values have their bias
    if key is None and value is None:
        query, key, value = _unpacked(b, "query", query, 3)
    elif key is None:
        raise BrazeError("value needs key")
    elif value is None:
        key, value = _unpacked(b, "key", key, 2)
    parts = [by_heads(each, num_heads) for each in (query, key, value)]
    if bias is not None:
        widths = [x.shape[1] * x.shape[3] for x in parts]
        shifts = b.split(shaped(b, "bias", bias, [sum(widths)]), widths, 0)
        for n in range(1 if is_projected else 3):
            parts[n] += split_heads(b.reshape(shifts[n], [1, 1, widths[n]]), parts[n].shape[1])
    query, new_key, new_value = parts
    key, value = with_past(b, new_key, new_value, past_key, past_value)
    offset = key.shape[2] - new_key.shape[2]
    attended = _attended(b, query, key, value, mask, attention_bias, offset, **options)
    shown = [b.cast(attended.steps().masked, query.dtype)] if b.output_count > 3 else []
    return [joined_heads(b.cast(attended.output, query.dtype)), key, value, *shown]


def _unpacked(b: NodeBuilder, name: str, x: Tensor, count: int) -> list[Tensor]:
    """The parts of `[batch, length, heads, count, depth]`, each with its heads first."""
    if x.rank != 5 or x.shape[3] != count:
        raise BrazeError(
            f"a packed {name} must be [batch, length, heads, {count}, depth], not {x.spec}"
        )
    pieces = b.split(b.transpose(x, [3, 0, 2, 1, 4]), [1] * count, 0)
    return [b.reshape(each, each.shape[1:]) for each in pieces]


def _attended(
    b: NodeBuilder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    attention_bias: Tensor | None,
    offset: Size,
    *,
    unidirectional: int,
    scale: float,
    mask_filter_value: float,
) -> Attention:
    masks = [] if attention_bias is None else [attention_bias]
    if mask is not None:  # Padding gets a finite bias, so a row of nothing else has no NaN.
        is_kept = _kept_keys(b, mask, query.shape[0], key.shape[2])
        masks.append(b.select(is_kept, b.constant(0, widened(query).dtype), mask_filter_value))
    causal: dict[str, Any] = {"after": 0, "offset": offset} if unidirectional else {}
    return Attention(b, query, key, value, masks, scale=scale or None, **causal)


def _kept_keys(b: NodeBuilder, mask: Tensor, batch: Size, keys: Size) -> Tensor:
    """Which keys are no padding, in a shape that broadcasts to the scores.

    A mask with two or three axes is positive at those keys. One with a single axis says where each
    sequence ends, and if it is twice as long as the batch, then where each starts.
    """
    if not mask.dtype.is_integer or mask.rank not in (1, 2, 3):
        raise BrazeError(f"the mask must be integers with one to three axes, not {mask.spec}")
    if mask.rank > 1:
        return b.reshape(mask > 0, [mask.shape[0], *[1] * (4 - mask.rank), *mask.shape[1:]])
    (size,) = mask.shape
    spare = [size - each for each in (batch, 2 * batch, 3 * batch + 2)]
    if 0 not in spare:
        if isinstance(size, int) and isinstance(batch, int):
            raise BrazeError(f"a mask of {size} numbers does not fit a batch of {batch}")
        b.assumptions.require(reduce(expr.maximum, [expr.minimum(each, -each) for each in spare]))

    def bounds(start: Size) -> Tensor:
        return b.cast(b.reshape(b.slice(mask, [start], [batch]), [batch, 1, 1, 1]), DType.I64)

    is_kept = b.iota(keys) < bounds(0)
    if size == batch:
        return is_kept
    has_starts = b.eq(b.sizes([size], ()), b.sizes([2 * batch], ()))
    return is_kept & (b.iota(keys) >= b.select(has_starts, bounds(size - batch), 0))
