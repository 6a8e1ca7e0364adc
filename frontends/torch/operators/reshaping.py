"""Operators that rearrange elements. Most need only the shape that PyTorch inferred."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import Tensor
from ....dialects.graph.base import replaced
from ....dialects.graph.composites import flipped
from ...common.movement import copies, stacked, unstacked
from ..builder import AtenBuilder
from ..table import operator


@operator("view.default", "view_as", "_unsafe_view", "reshape", "reshape_as")
@operator("flatten", "unflatten", "squeeze", "unsqueeze", "_reshape_alias")
@operator("prims.squeeze", "prims.split_dim", "prims.collapse_view", "prims.reshape")
def reshape(b: AtenBuilder, x: Tensor, *how: Any) -> Tensor:
    return b.reshape(x, b.shape)


@operator("expand", "expand_as", "broadcast_to")
def expand(b: AtenBuilder, x: Tensor, shape: Any, *, implicit: bool = False) -> Tensor:
    return b.broadcast(x, b.shape)


@operator("prims.broadcast_in_dim")
def broadcast_in_dim(b: AtenBuilder, x: Tensor, shape: Any, dims: Sequence[int]) -> Tensor:
    sizes = dict(zip(dims, x.shape, strict=True))
    return b.broadcast(b.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))]), b.shape)


@operator("repeat")
def repeat(b: AtenBuilder, x: Tensor, counts: Sequence[Size]) -> Tensor:
    return b.reshape(copies(x, counts), b.shape)


@operator("permute", "prims.transpose")
def permute(b: AtenBuilder, x: Tensor, dims: Sequence[int]) -> Tensor:
    return b.transpose(x, dims)


@operator("transpose", "t")
def transpose(b: AtenBuilder, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    swap = {b.axis(first, x): b.axis(second, x), b.axis(second, x): b.axis(first, x)}
    return b.transpose(x, [swap.get(axis, axis) for axis in range(x.rank)])


@operator("flip")
def flip(b: AtenBuilder, x: Tensor, dims: Sequence[int]) -> Tensor:
    return flipped(x, [b.axis(dim, x) for dim in dims if x.rank])


@operator("cat")
def cat(b: AtenBuilder, pieces: Sequence[Tensor], dim: int) -> Tensor:
    kept = [b.cast(x, b.dtype) for x in pieces if x.spec.size != 0]  # an empty one has any rank
    return b.concat(kept, dim) if kept else b.constant(0, b.dtype, b.shape)


@operator("stack")
def stack(b: AtenBuilder, items: Sequence[Tensor], dim: int) -> Tensor:
    return stacked(b, [b.cast(x, b.dtype) for x in items], dim)


@operator("split", "split_with_sizes", "chunk")
def split(b: AtenBuilder, x: Tensor, how: Any, dim: int) -> list[Tensor]:
    axis = b.axis(dim, x)
    sizes = [piece.shape[axis] for piece in b.results]
    return b.split(b.conform(x, replaced(x.shape, axis, expr.total(sizes))), sizes, axis)


@operator("unbind")
def unbind(b: AtenBuilder, x: Tensor, dim: int) -> list[Tensor]:
    axis = b.axis(dim, x)
    counted = b.conform(x, replaced(x.shape, axis, len(b.results)))
    return unstacked(counted, axis) if b.results else []


@operator("constant_pad_nd")
def constant_pad(b: AtenBuilder, x: Tensor, amounts: Sequence[Size], value: float) -> Tensor:
    """The amounts are pairs, from the last axis to the first. Negative ones crop."""
    pairs = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    low, high = pairs[-2::-2], pairs[::-2]

    def at_least_0(sizes: Sequence[Size]) -> list[Size]:
        return [b.assumptions.maximum(size, 0) for size in sizes]

    padded = b.pad(x, at_least_0(low), at_least_0(high), b.operand(value, x.dtype))
    return b.slice(padded, at_least_0([-size for size in low]), b.shape)
