"""Fitting a model's tensors to `graph.attention`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from ...dialects.core.sizes.expr import Size
from ...dialects.graph import AttentionOp, Tensor
from ...dialects.graph.attention import Steps, as_bias, expanded, head_groups
from ...dialects.graph.composites import widened
from ...errors import BrazeError
from .builder import ImportBuilder, common_shape


class Attention:
    """Attention over `[..., heads, length, depth]`, with the options of `graph.attention`.

    All the `masks` apply. Results are in the queries' type, or in f32 if that has 16 bits.
    """

    def __init__(
        self,
        b: ImportBuilder,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        masks: Sequence[Tensor] = (),
        sink: Tensor | None = None,
        **options: Any,
    ) -> None:
        query = widened(query)
        key, value = (b.cast(each, query.dtype) for each in (key, value))
        if is_grouped := head_groups(query.shape, key.shape, value.shape):
            batch = (*common_shape(*[x.shape[:-3] for x in (query, key, value)]), 1)
        else:
            key, value = (_for_each_head(b, each, query) for each in (key, value))
            batch = common_shape(*[x.shape[:-2] for x in (query, key, value)])
        query, key, value = (b.conform_broadcast(x, (*batch, 1, 1)) for x in (query, key, value))
        key = b.conform(key, query.shape[-1:])
        value = b.conform(value, (key.shape[-2], value.shape[-1]))
        leading = (*batch[:-1], query.shape[-3]) if is_grouped else batch
        scores = (*leading, query.shape[-2], key.shape[-2])
        biases = [as_bias(b.conform_broadcast(each, scores), query.dtype) for each in masks]
        others = {"mask": reduce(b.add, biases)} if biases else {}
        others |= {} if sink is None else {"sink": b.cast(sink, query.dtype)}
        self._operands = (query, key, value, *others.values())
        self._options: dict[str, Any] = {**options, "given": tuple(others) or None}
        self._options |= {name: options.get(name) or None for name in ("offset", "safe", "softcap")}
        self.output = b.build(AttentionOp, *self._operands, **self._options)

    def steps(self) -> Steps:
        """The scores and the weights. `--cse` merges them with those behind `output`."""
        return expanded(*self._operands, **self._options)


def _for_each_head(b: ImportBuilder, x: Tensor, query: Tensor) -> Tensor:
    """Repeat keys or values whose heads the operation cannot share out, as when they are open."""
    if min(x.rank, query.rank) < 3 or query.shape[-3] == 1 or x.shape[-3] in (1, query.shape[-3]):
        return x
    (*batch, groups, length, depth), heads = x.shape, query.shape[-3]
    if groups == 0 or not b.assumptions.equate(heads, heads // groups * groups):
        raise BrazeError(f"{heads} heads of queries cannot share {groups} heads of keys")
    single = b.reshape(x, [*batch, groups, 1, length, depth])
    repeated = b.broadcast(single, [*batch, groups, heads // groups, length, depth])
    return b.reshape(repeated, [*batch, heads, length, depth])


def split_heads(x: Tensor, heads: Size) -> Tensor:
    """From `[batch, length, heads * depth]` to `[batch, heads, length, depth]`."""
    b, (batch, length, width) = x.builder, x.shape
    return b.transpose(b.reshape(x, [batch, length, heads, width // heads]), [0, 2, 1, 3])


def joined_heads(x: Tensor) -> Tensor:
    """The inverse of `split_heads`."""
    b, (batch, heads, length, depth) = x.builder, x.shape
    return b.reshape(b.transpose(x, [0, 2, 1, 3]), [batch, length, heads * depth])
