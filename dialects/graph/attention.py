"""Attention, defined once for all front ends.

It decomposes into two products and a softmax, which fuse as they do when a model spells them out.
Heads that share their keys get an axis of their own, along which the keys broadcast: with 6 heads
of queries and 2 of keys, `[6, queries, depth]` becomes `[2, 3, queries, depth]`, and the keys
become `[2, 1, keys, depth]`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, result_def, var_operand_def

from ..core.attributes import Flag, Float, Int, SizeAttr, Words
from ..core.operation import require
from ..core.sizes.expr import Shape, Size
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import broadcast_shapes
from .base import Composite
from .builder import Tensor
from .composites import SoftmaxOp, positions, widened

T = TypeVar("T")

_GIVEN = ((), ("mask",), ("sink",), ("mask", "sink"))


@irdl_op_definition
class AttentionOp(Composite):
    """`softmax(query @ transpose(key) * scale + mask) @ value`.

    %y = graph.attention %q, %k, %v, after = 0 : tensor<12x128x64xf32>

    The operands are `[..., heads, length, depth]`, and their leading axes broadcast. Keys and
    values may have a fraction of the heads: each then serves a run of the queries' heads.
    `given` names the further operands. A `mask` is added to the scores, or is false where a key is
    hidden. A `sink`, one for each row of scores, joins the softmax as a key whose value is 0.

    `scale` is `1 / sqrt(depth)` by default. `softcap` turns the scaled scores `s` into
    `softcap * tanh(s / softcap)`. Query `i` stands at key `i + offset`, and sees at most `before`
    keys before that one and `after` keys after it. So `after = 0` is causal attention.
    A query that sees no key gives NaN, or 0 if `safe`.
    """

    name = "graph.attention"
    query = operand_def()
    key = operand_def()
    value = operand_def()
    others = var_operand_def()
    given = opt_prop_def(Words)
    scale = opt_prop_def(Float)
    softcap = opt_prop_def(Float)
    offset = opt_prop_def(SizeAttr)
    before = opt_prop_def(Int)
    after = opt_prop_def(Int)
    safe = opt_prop_def(Flag)
    result = result_def()

    @classmethod
    def infer(
        cls,
        query: Spec,
        key: Spec,
        value: Spec,
        *others: Spec,
        given: Sequence[str] | None = None,
        softcap: float | None = None,
        before: int | None = None,
        after: int | None = None,
        **_: Any,
    ) -> Spec:
        is_named = tuple(given or ()) in _GIVEN and len(given or ()) == len(others)
        require(is_named, "`given` must name the further operands: mask, sink or both")
        require(softcap is None or softcap > 0, f"softcap must be positive, not {softcap}")
        require(min(before or 0, after or 0) >= 0, "`before` and `after` cannot be negative")
        is_float = query.dtype.is_float and query.dtype is key.dtype is value.dtype
        require(is_float, "the queries, keys and values must be floats of one type")
        fits = min(query.rank, key.rank, value.rank) >= 2
        fits = fits and query.shape[-1] == key.shape[-1] and key.shape[-2] == value.shape[-2]
        require(fits, f"the queries {query} do not fit the keys {key} and the values {value}")
        leading = [each.shape[:-2] for each in (query, key, value)]
        if head_groups(query.shape, key.shape, value.shape):
            leading[1:] = [(*each[:-1], 1) for each in leading[1:]]
        rows = (*broadcast_shapes(leading), query.shape[-2])
        mask, sink = _optional(others, given)
        for each, shape in ((mask, (*rows, key.shape[-2])), (sink, (*rows, 1))):
            if each is not None:
                fits = each.dtype is query.dtype or (each is mask and each.dtype is DType.BOOL)
                fits = fits and broadcast_shapes([shape, each.shape]) == shape
                require(fits, f"{each} does not fit {Spec(shape, query.dtype)}")
        return Spec((*rows, value.shape[-1]), query.dtype)

    def numpy(
        self,
        query: Array,
        key: Array,
        value: Array,
        *others: Array,
        given: Sequence[str] = (),
        scale: float | None = None,
        softcap: float | None = None,
        offset: int = 0,
        before: int | None = None,
        after: int | None = None,
        safe: bool = False,
    ) -> Array:
        mask, sink = _optional(others, given)
        q, k, v = (each.astype(np.float64) for each in (query, key, value))
        if groups := head_groups(q.shape, k.shape, v.shape):
            k, v = (np.repeat(each, q.shape[-3] // groups, -3) for each in (k, v))
        scores = q @ k.swapaxes(-1, -2) * (1 / np.sqrt(q.shape[-1]) if scale is None else scale)
        scores = np.tanh(scores / softcap) * softcap if softcap else scores
        seen = np.ones(scores.shape[-2:], bool)
        seen = seen if before is None else np.triu(seen, offset - before)
        seen = seen if after is None else np.tril(seen, offset + after)
        bias = np.zeros(()) if mask is None else mask
        bias = np.where(bias, 0, -np.inf) if bias.dtype == bool else bias.astype(np.float64)
        logits = np.where(seen, scores + bias, -np.inf)
        extra = -np.inf if sink is None else sink.astype(np.float64)
        peak = np.maximum(logits.max(-1, keepdims=True, initial=-np.inf), extra)
        powers = np.exp(logits - peak)
        y = powers / (powers.sum(-1, keepdims=True) + np.exp(extra - peak)) @ v
        sees = (seen & (bias != -np.inf)).any(-1, keepdims=True)
        return (np.where(sees, y, 0) if safe else y).astype(query.dtype)

    def decompose(self, *operands: Tensor, **options: Any) -> Tensor:
        return operands[0].builder.cast(expanded(*operands, **options).output, operands[0].dtype)


class Steps(NamedTuple):
    """What attention computes on its way, with 16-bit floats as f32."""

    scaled: Tensor
    capped: Tensor
    masked: Tensor
    weights: Tensor
    output: Tensor


def expanded(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *others: Tensor,
    given: Sequence[str] | None = None,
    scale: float | None = None,
    softcap: float | None = None,
    offset: Size | None = None,
    before: int | None = None,
    after: int | None = None,
    safe: bool | None = None,
    finite: bool = False,
) -> Steps:
    """The decomposition of `AttentionOp`, also for an operator that shows its scores.

    With `finite`, a `safe` row that sees nothing has no NaN even on its way, as gradients need.
    """
    b, groups = query.builder, head_groups(query.shape, key.shape, value.shape)
    mask, sink = _optional(others, given)

    def grouped(x: Tensor) -> Tensor:
        if not groups or x.rank < 3:
            return widened(x)
        *batch, heads, rows, columns = x.shape
        apart = [1, 1] if heads == 1 else [groups, heads // groups]
        return b.reshape(widened(x), [*batch, *apart, rows, columns])

    def ungrouped(x: Tensor) -> Tensor:
        return b.reshape(x, [*x.shape[:-4], query.shape[-3], *x.shape[-2:]]) if groups else x

    scaled = grouped(query) @ grouped(b.transpose(key, [*range(key.rank - 2), -1, -2]))
    if scale is None:
        scaled *= 1 / b.sqrt(b.cast(b.sizes([query.shape[-1]], ()), scaled.dtype))
    else:
        scaled *= scale
    capped = b.tanh(scaled / softcap) * softcap if softcap else scaled

    bias, seen = None if mask is None else grouped(as_bias(mask, scaled.dtype)), None
    if before is not None or after is not None:
        query_at = positions(scaled, scaled.rank - 2) + b.sizes([offset or 0], ())
        seen = in_window(query_at, positions(scaled, scaled.rank - 1), before, after)
        if safe:  # One bias then tells which rows see nothing.
            bias = as_bias(seen, scaled.dtype) if bias is None else b.select(seen, bias, -math.inf)
    is_blind = None
    if safe and bias is not None and finite:
        is_blind = _sees_nothing(bias)
        bias = b.select(is_blind, 0, bias)
    masked = capped if bias is None else capped + bias
    masked = masked if seen is None or safe else b.select(seen, masked, -math.inf)

    weights = _softmax(masked, None if sink is None else grouped(sink))
    output = weights @ grouped(value)
    if safe and bias is not None:
        is_blind = _sees_nothing(bias) if is_blind is None else is_blind
        weights, output = (b.select(is_blind, 0, each) for each in (weights, output))
    return Steps(*map(ungrouped, (scaled, capped, masked, weights, output)))


def _sees_nothing(bias: Tensor) -> Tensor:
    b = bias.builder
    return b.eq(b.reduce("max", bias, [-1], keepdims=True) if bias.rank else bias, -math.inf)


def head_groups(query: Shape, key: Shape, value: Shape) -> int | None:
    """How many heads the keys and values have, if each serves several heads, but not all."""
    if min(len(query), len(key), len(value)) < 3:
        return None
    heads, groups = query[-3], key[-3]
    if not isinstance(heads, int) or not isinstance(groups, int) or groups != value[-3]:
        return None
    return groups if 1 < groups < heads and heads % groups == 0 else None


def in_window(query_at: Tensor, key_at: Tensor, before: int | None, after: int | None) -> Tensor:
    """Whether a key is near enough to a query. At least one of the bounds must be given."""
    if before is None:
        return key_at <= query_at + (after or 0)
    is_recent = key_at >= query_at - before
    return is_recent if after is None else is_recent & (key_at <= query_at + after)


def as_bias(mask: Tensor, dtype: DType) -> Tensor:
    """What a mask adds to the scores."""
    b = mask.builder
    if mask.dtype is DType.BOOL:
        return b.select(mask, b.constant(0, dtype), -math.inf)
    return b.cast(mask, dtype)


def _softmax(logits: Tensor, sink: Tensor | None) -> Tensor:
    b = logits.builder
    if sink is None:
        return b.build(SoftmaxOp, logits, axis=logits.rank - 1)
    peak = b.max(b.reduce("max", logits, [-1], keepdims=True), sink)
    powers = b.exp(logits - peak)
    return powers * (1 / (b.reduce("add", powers, [-1], keepdims=True) + b.exp(sink - peak)))


def _optional(others: Sequence[T], given: Sequence[str] | None) -> tuple[T | None, T | None]:
    """The mask and the sink."""
    named = dict(zip(given or (), others, strict=True))
    return named.get("mask"), named.get("sink")
