"""Attention, as two products and a softmax, which fuse as they do when a model spells them out."""

from __future__ import annotations

import math
from functools import partial, reduce

from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import SoftmaxOp, Tensor
from ....dialects.graph.composites import widened
from ....errors import BrazeError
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
    if (past_key is None) != (past_value is None) or None not in (past_key, lengths):
        raise BrazeError("past_key needs past_value, and excludes nonpad_kv_seqlen")
    is_flat, dtype = query.rank == 3, query.dtype
    query = _by_heads(b, query, q_num_heads)
    key, value = (_by_heads(b, each, kv_num_heads) for each in (key, value))
    new_keys = key.shape[2]
    if past_key is not None and past_value is not None:
        key, value = b.concat([past_key, key], 2), b.concat([past_value, value], 2)
    (batch, heads, queries, depth), (_, groups, keys, _) = query.shape, key.shape
    if groups == 0 or not b.assumptions.equate(heads, heads // groups * groups):
        raise BrazeError(f"{heads} heads of queries cannot share {groups} heads of keys")

    def grouped(x: Tensor) -> Tensor:
        """With the heads that share keys on an axis of their own, along which keys broadcast."""
        x = b.reshape(x, [*[1] * (4 - x.rank), *x.shape])
        apart = [groups, heads // groups] if x.shape[1] == heads else [x.shape[1], 1]
        return x if heads == groups else b.reshape(x, [x.shape[0], *apart, *x.shape[2:]])

    wide = widened(query)
    scores = grouped(wide) @ grouped(b.transpose(b.cast(key, wide.dtype), [0, 1, 3, 2]))
    factor = 1 / b.sqrt(b.cast(b.sizes([depth], ()), wide.dtype)) if scale is None else scale
    scores = scores * factor
    capped = b.tanh(scores / softcap) * softcap if softcap > 0 else scores

    window = left_window_size, 0 if is_causal else right_window_size
    biases = [*_visible(b, queries, keys, keys - new_keys, lengths, *window)]
    if mask is not None:
        biases.append(_fitted(b, mask, (batch, heads, queries, keys), pads_mask))
    biases = [grouped(_as_bias(b, each, wide.dtype)) for each in biases]
    bias = reduce(b.add, biases) if biases else None
    biased = capped if bias is None else capped + bias

    is_double = softmax_precision is not None and dtype_of(softmax_precision) is DType.F64
    logits = b.cast(biased, DType.F64) if is_double else biased
    weights = b.cast(b.build(SoftmaxOp, logits, axis=logits.rank - 1), wide.dtype)
    mixed = weights @ grouped(b.cast(value, wide.dtype))
    if bias is not None and (mask is not None or lengths is not None or left_window_size >= 0):
        sees_nothing = b.eq(b.reduce("max", bias, [-1], keepdims=True), -math.inf)
        weights, mixed = (b.select(sees_nothing, 0, each) for each in (weights, mixed))

    y = b.reshape(b.cast(mixed, dtype), [batch, heads, queries, value.shape[3]])
    if is_flat:
        y = b.reshape(b.transpose(y, [0, 2, 1, 3]), [batch, queries, heads * value.shape[3]])
    shown = b.cast([scores, capped, biased, weights][qk_matmul_output_mode], dtype)
    return [y, key, value, b.reshape(shown, [batch, heads, queries, keys])]


operator("Attention")(partial(attention, pads_mask=False))


def _by_heads(b: NodeBuilder, x: Tensor, heads: int | None) -> Tensor:
    """As `[batch, heads, length, depth]`."""
    if x.rank == 4:
        return x
    if x.rank != 3 or heads is None or heads < 1:
        raise BrazeError(f"{x.spec} needs four axes, or three and a number of heads")
    batch, length, width = x.shape
    return b.transpose(b.reshape(x, [batch, length, heads, width // heads]), [0, 2, 1, 3])


def _visible(
    b: NodeBuilder,
    queries: Size,
    keys: Size,
    past: Size,
    lengths: Tensor | None,
    before: int,
    after: int,
) -> list[Tensor]:
    """Conditions for a query to see a key. `before` and `after` bound their distance, unless -1."""
    key_at, first_query = b.iota(keys), b.sizes([past], ())
    conditions: list[Tensor] = []
    if lengths is not None:
        lengths = b.reshape(b.cast(lengths, DType.I64), [lengths.spec.size, 1, 1, 1])
        first_query = lengths - b.sizes([queries], ())
        conditions.append(key_at < lengths)
    ahead = key_at - (b.reshape(b.iota(queries), [queries, 1]) + first_query)
    return conditions + [ahead >= -before] * (before >= 0) + [ahead <= after] * (after >= 0)


def _fitted(b: NodeBuilder, mask: Tensor, shape: tuple[Size, ...], pads: bool) -> Tensor:
    """From opset 24 on, a mask that is too short hides the keys beyond it."""
    if pads and mask.rank and b.assumptions.maximum(missing := shape[-1] - mask.shape[-1], 0) != 0:
        b.assumptions.require(missing)
        none = [0] * mask.rank
        mask = b.pad(mask, none, [*none[1:], missing], -math.inf if mask.dtype.is_float else 0)
    b.broadcast(mask, shape)  # only to refuse a mask that does not fit
    return b.conform_broadcast(mask, shape)


def _as_bias(b: NodeBuilder, mask: Tensor, dtype: DType) -> Tensor:
    if mask.dtype is DType.BOOL:
        return b.select(mask, b.constant(0, dtype), -math.inf)
    return b.cast(mask, dtype)
