"""Rotary embeddings and attention over a cache, as language models like Llama are written."""

from __future__ import annotations

from typing import Any

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import GatherElementsOp, Tensor
from .....dialects.graph.attention import in_window
from .....dialects.graph.base import replaced
from .....errors import BrazeError
from ....common.attention import Attention, joined_heads
from ...builder import NodeBuilder
from ...contrib import DOMAIN
from ...table import operator
from ..attention import by_heads
from ..checks import refuse_given, shaped


@operator("RotaryEmbedding", domain=DOMAIN)
def rotary_embedding(
    b: NodeBuilder,
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int,
    num_heads: int,
    rotary_embedding_dim: int,
    is_packed_batching: int,
    scale: float,
) -> Tensor:
    """Limits: No `is_packed_batching` or `scale`."""
    refuse_given(is_packed_batching=is_packed_batching, scale=scale != 1)
    if x.rank not in (3, 4):
        raise BrazeError(f"the input needs three or four axes, not {x.spec}")
    width = _rotated_width(cos)
    heads = by_heads(x, num_heads or expr.fixed(x.shape[-1]) // width) if x.rank == 3 else x
    if (wanted := rotary_embedding_dim or heads.shape[3]) != width:
        raise BrazeError(f"cos_cache needs {wanted // 2} columns, not {width // 2}")
    if positions.rank < 2:  # only the first
        positions = b.cast(b.reshape(positions, [1, 1]), DType.I64) + b.iota(heads.shape[2])
    y = _rotated(b, heads, positions, cos, sin, interleaved)
    return joined_heads(y) if x.rank == 3 else y


def _rotated_width(cos: Tensor) -> int:
    if cos.rank != 2 or expr.fixed(cos.shape[1]) < 1:
        raise BrazeError(f"cos_cache must be a matrix with columns, not {cos.spec}")
    return 2 * expr.fixed(cos.shape[1])


def _rotated(
    b: NodeBuilder, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, interleaved: int
) -> Tensor:
    """Turn pairs of each head's first elements by the angles of their position.

    A pair is two neighbours if `interleaved`, and otherwise has an element from each half.
    """
    (*rows, depth), width = x.shape, _rotated_width(cos)
    if width > expr.fixed(depth):
        raise BrazeError(f"cos_cache has {width // 2} columns, too many for heads of {depth}")
    batch = 1 if positions.shape[:1] == (1,) else rows[0]
    positions = shaped(b, "position_ids", positions, [batch, rows[2]])
    axis, pair = (4, [width // 2, 2]) if interleaved else (3, [2, width // 2])
    cos, sin = (
        b.reshape(b.gather(table, positions), replaced([batch, 1, rows[2], *pair], axis, 1))
        for table in (cos, shaped(b, "sin_cache", sin, cos.shape))
    )
    turning, *rest = b.split(x, [width, depth - width], 3) if width != depth else [x]
    pairs = b.reshape(turning, [*rows, *pair])
    swapped = b.slice(pairs, replaced([0] * 5, axis, 1), pairs.shape, replaced([1] * 5, axis, -1))
    signs = b.constant([-1, 1], x.dtype, (2,) if interleaved else (2, 1))
    turned = pairs * cos + swapped * (sin * signs)
    return b.concat([b.reshape(turned, turning.shape), *rest], 3)


@operator("GroupQueryAttention", domain=DOMAIN)
def group_query_attention(
    b: NodeBuilder,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    attention_bias: Tensor | None = None,
    sink: Tensor | None = None,
    *unsupported: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    causal: int,
    local_window_size: int,
    scale: float,
    softcap: float,
    smooth_softmax: int,
    do_rotary: int,
    rotary_interleaved: int,
    qk_output: int,
    sliding_window_cache: int,
    **of_unsupported: Any,
) -> list[Tensor]:
    """Each sequence fills the start of the cache, up to its entry of `last_positions`.

    Limits: No quantised cache, `sliding_window_cache`, `q_norm_weight`, `k_norm_weight` or
    `query_seqlens`. The window counts the query's own key, as in ONNX Runtime 1.32.
    """
    names = ("k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens")
    refuse_given(**dict(zip(names, unsupported, strict=False)))
    refuse_given(sliding_window_cache=sliding_window_cache)
    refuse_given(**{n: of_unsupported[n] != "NONE" for n in ("k_quant_type", "v_quant_type")})
    if (past_key is None) != (past_value is None):
        raise BrazeError("past_key and past_value go together")
    if qk_output not in range(3):
        raise BrazeError(f"qk_output is 0 to 2, not {qk_output}")
    query, key, value = _heads(b, query, key, value, num_heads, kv_num_heads)
    batch, _, length, _ = query.shape

    total = b.size_from(total_length)
    ends = b.reshape(_checked(b, last_positions, batch, total) + 1, [batch, 1, 1, 1])
    starts = b.max(ends - b.sizes([length], ()), 0)  # a prompt may be padded at its end
    query_at = starts + b.reshape(b.iota(length), [length, 1])
    if do_rotary:
        if cos is None or sin is None:
            raise BrazeError("do_rotary needs cos_cache and sin_cache")
        positions = b.reshape(query_at, [batch, length]) if positions is None else positions
        query, key = (_rotated(b, x, positions, cos, sin, rotary_interleaved) for x in (query, key))

    key = _cached(b, "past_key", past_key, b.rounded(key), starts, total)
    value = _cached(b, "past_value", past_value, value, starts, total)
    key_at = b.iota(capacity := key.shape[2])
    is_seen = key_at < ends
    if causal:
        before = local_window_size - 1 if local_window_size > 0 else None
        is_seen &= in_window(query_at, key_at, before, 0)
    masks = [is_seen]
    if attention_bias is not None:
        if attention_bias.rank != 4:
            raise BrazeError(f"attention_bias needs four axes, not {attention_bias.spec}")
        masks.append(_padded(b, b.conform(attention_bias, [total]), 3, capacity))
    if sink is not None:
        sink = b.reshape(shaped(b, "head_sink", sink, [num_heads]), [num_heads, 1, 1])
    elif smooth_softmax == 1:
        sink = b.constant(0.0)

    # Only a padded query can have its whole window beyond the end.
    options = {"scale": scale or None, "softcap": softcap, "safe": local_window_size > 0}
    attended = Attention(b, query, key, value, masks, sink, **options)
    results = [joined_heads(b.cast(attended.output, query.dtype)), key, value]
    if qk_output:
        steps = attended.steps()
        shown = b.select(is_seen, steps.masked, 0) if qk_output == 1 else steps.weights
        shown = b.slice(shown, [0] * 4, replaced(shown.shape, 3, total))
        results.append(b.cast(shown, query.dtype))
    return results


def _checked(b: NodeBuilder, positions: Tensor, batch: Size, total: Size) -> Tensor:
    """`seqlens_k` as i64. It goes through a gather, which stops the run if one is out of range."""
    positions = shaped(b, "seqlens_k", b.reshape(positions, [positions.spec.size]), [batch])
    positions = b.cast(positions, DType.I64)
    return b.gather(b.iota(total), b.select(positions < 0, b.sizes([total], ()), positions))


def _heads(
    b: NodeBuilder, query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, groups: int
) -> list[Tensor]:
    """The queries, keys and values, with their heads first. All may be packed in `query`."""
    if groups < 1 or heads % groups:
        raise BrazeError(f"{heads} heads of queries cannot share {groups} heads of keys")
    if query.rank != 3 or (key is None) != (value is None):
        raise BrazeError("query needs three axes, and key and value go together")
    depth = by_heads(query, heads + 2 * groups * (key is None)).shape[3]
    if key is None or value is None:
        query, key, value = b.split(query, [n * depth for n in (heads, groups, groups)], 2)
    shape = replaced(query.shape, 2, groups * depth)
    key, value = shaped(b, "key", key, shape), shaped(b, "value", value, shape)
    return [by_heads(query, heads), by_heads(key, groups), by_heads(value, groups)]


def _cached(
    b: NodeBuilder, name: str, past: Tensor | None, new: Tensor, starts: Tensor, total: Size
) -> Tensor:
    """The past up to `starts`, then the new rows, then zeros. It grows to `total` if need be."""
    length = new.shape[2]
    b.assumptions.require(total - length)
    if past is None:
        return _padded(b, new, 2, total)
    past = shaped(b, name, past, replaced(new.shape, 2, past.shape[2] if past.rank == 4 else 0))
    past = _padded(b, past, 2, b.assumptions.maximum(past.shape[2], total))
    row = b.reshape(b.iota(past.shape[2]), [past.shape[2], 1]) - starts
    b.assumptions.require(length - 1)
    nearest = b.min(b.max(row, 0), b.sizes([length - 1], ()))
    placed = b.build(
        GatherElementsOp, new, b.broadcast(nearest, past.shape), axis=2, in_bounds=True
    )
    return b.select(row < 0, past, b.select(row < b.sizes([length], ()), placed, 0))


def _padded(b: NodeBuilder, x: Tensor, axis: int, size: Size) -> Tensor:
    none, missing = [0] * x.rank, size - x.shape[axis]
    return x if missing == 0 else b.pad(x, none, replaced(none, axis, missing))
