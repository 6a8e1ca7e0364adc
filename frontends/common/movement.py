"""Rearrangements that several operators need, and the graph dialect has no one operation for."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.graph import Builder, Tensor
from ...dialects.graph.base import replaced
from .builder import checked_axis


def stacked(b: Builder, items: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joined along a new axis."""
    axis = checked_axis(axis, items[0].rank + 1)
    return b.concat([b.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in items], axis)


def unstacked(x: Tensor, axis: int) -> list[Tensor]:
    """The slices along an axis of a fixed size, without that axis."""
    pieces = x.builder.split(x, [1] * expr.fixed(x.shape[axis]), axis)
    return [x.builder.reshape(piece, replaced(x.shape, axis)) for piece in pieces]


def flipped(x: Tensor, axes: Collection[int]) -> Tensor:
    if not axes or x.spec.size == 0:
        return x
    starts = [size - 1 if axis in axes else 0 for axis, size in enumerate(x.shape)]
    steps = [-1 if axis in axes else 1 for axis in range(x.rank)]
    return x.builder.slice(x, starts, x.shape, steps)


def copies(x: Tensor, counts: Sequence[Size]) -> Tensor:
    """With an axis of so many copies before each axis. Merging each pair tiles the tensor."""
    b, sizes = x.builder, (1,) * (len(counts) - x.rank) + x.shape
    spaced = b.reshape(x, [n for size in sizes for n in (1, size)])
    return b.broadcast(spaced, [n for pair in zip(counts, sizes, strict=True) for n in pair])
