"""Rearrangements that several operators need, and the graph dialect has no one operation for."""

from __future__ import annotations

from collections.abc import Sequence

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


def copies(x: Tensor, counts: Sequence[Size]) -> Tensor:
    """With an axis of so many copies before each axis. Merging each pair tiles the tensor."""
    b, sizes = x.builder, (1,) * (len(counts) - x.rank) + x.shape
    spaced = b.reshape(x, [n for size in sizes for n in (1, size)])
    return b.broadcast(spaced, [n for pair in zip(counts, sizes, strict=True) for n in pair])


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """In a shape whose first axis broadcasts to `axis`."""
    return values.builder.reshape(values, [*values.shape, *[1] * (rank - axis - values.rank)])
