"""ONNX's Attention: its layouts, its past and its masks, around `graph.attention`."""

from __future__ import annotations

import math
from functools import partial

from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.attention import in_window
from ....errors import BrazeError
from ...common.attention import Attention, joined_heads, split_heads
from ..builder import NodeBuilder
from ..table import operator
from ..tensors import dtype_of


@operator("Attention", since=24)
def attention(
    b: NodeBuilder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int,
    qk_matmul_output_mode: int,
    softcap: float,
    scale: float | None = None,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    softmax_precision: int | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
    pads_mask: bool = True,
) -> list[Tensor]:
    """16-bit floats are computed in f32, which is at least any `softmax_precision` but f64."""
    if qk_matmul_output_mode not in range(4):
        raise BrazeError(f"qk_matmul_output_mode is 0 to 3, not {qk_matmul_output_mode}")
    if min(left_window_size, right_window_size) < -1:
        raise BrazeError("a window's size is -1 for none, or at least 0")
    if past_key is not None and lengths is not None:
        raise BrazeError("past_key excludes nonpad_kv_seqlen")
    is_flat, dtype = query.rank == 3, query.dtype
    query = by_heads(query, q_num_heads)
    key, value = (by_heads(each, kv_num_heads) for each in (key, value))
    new_keys = key.shape[2]
    key, value = with_past(b, key, value, past_key, past_value)
    (batch, heads, queries, _), (_, groups, keys, _) = query.shape, key.shape
    if heads == 1 and not b.assumptions.equate(groups, 1):
        raise BrazeError(f"1 head of queries cannot share {groups} heads of keys")

    masks = [] if mask is None else [_fitted(b, mask, (batch, heads, queries, keys), pads_mask)]
    window = left_window_size, 0 if is_causal else right_window_size
    before, after = (None if size < 0 else size for size in window)
    if lengths is not None:  # Each sequence then has its own place for the window.
        masks.append(_visible(b, queries, keys, lengths, before, after))
        before = after = None
    is_double = softmax_precision is not None and dtype_of(softmax_precision) is DType.F64
    attended = Attention(
        b,
        b.cast(query, DType.F64) if is_double else query,
        key,
        value,
        masks,
        scale=scale,
        softcap=max(softcap, 0),
        offset=None if before is None and after is None else keys - new_keys,
        before=before,
        after=after,
        safe=bool(masks) or before is not None,
    )
    y = b.cast(attended.output, dtype)
    shown = [b.cast(attended.steps()[qk_matmul_output_mode], dtype)] if b.output_count > 3 else []
    return [joined_heads(y) if is_flat else y, key, value, *shown]


operator("Attention")(partial(attention, pads_mask=False))


def by_heads(x: Tensor, heads: int | None) -> Tensor:
    """As `[batch, heads, length, depth]`."""
    if x.rank == 4:
        return x
    if x.rank != 3 or heads is None or heads < 1:
        raise BrazeError(f"{x.spec} needs four axes, or three and a number of heads")
    if isinstance(x.shape[2], int) and x.shape[2] % heads:
        raise BrazeError(f"{x.spec} cannot be cut into {heads} heads")
    return split_heads(x, heads)


def with_past(
    b: NodeBuilder, key: Tensor, value: Tensor, past_key: Tensor | None, past_value: Tensor | None
) -> tuple[Tensor, Tensor]:
    if past_key is None and past_value is None:
        return key, value
    if past_key is None or past_value is None:
        raise BrazeError("past_key needs past_value, and the other way round")
    return b.concat([past_key, key], 2), b.concat([past_value, value], 2)


def _visible(
    b: NodeBuilder,
    queries: Size,
    keys: Size,
    lengths: Tensor,
    before: int | None,
    after: int | None,
) -> Tensor:
    """Which keys a query sees, if the queries are the last of each sequence."""
    lengths = b.reshape(b.cast(lengths, DType.I64), [lengths.spec.size, 1, 1, 1])
    key_at = b.iota(keys)
    if before is None and after is None:
        return key_at < lengths
    query_at = b.reshape(b.iota(queries), [queries, 1]) + (lengths - b.sizes([queries], ()))
    return (key_at < lengths) & in_window(query_at, key_at, before, after)


def _fitted(b: NodeBuilder, mask: Tensor, shape: tuple[Size, ...], pads: bool) -> Tensor:
    """From opset 24 on, a mask that is too short hides the keys beyond it."""
    if pads and mask.rank and b.assumptions.maximum(missing := shape[-1] - mask.shape[-1], 0) != 0:
        b.assumptions.require(missing)
        none = [0] * mask.rank
        mask = b.pad(mask, none, [*none[1:], missing], -math.inf if mask.dtype.is_float else 0)
    b.broadcast(mask, shape)  # only to refuse a mask that does not fit
    return b.conform_broadcast(mask, shape)
