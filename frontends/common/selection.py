"""Picking out the elements that a mask marks, whose number only the data tells."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Builder, GatherOp, Tensor
from ...dialects.graph.base import replaced
from ...dialects.graph.folding import known_value, splat_value
from .builder import ImportBuilder


def marked_positions(b: ImportBuilder, mask: Tensor) -> Tensor:
    """Where a mask is true, counted through all its elements."""
    mask = b.reshape(mask, [mask.spec.size])
    if mask.shape == (0,) or ((is_set := splat_value(mask.value)) is not None and not is_set):
        return b.constant(0, DType.I64, (0,))
    if is_set is not None:
        return b.iota(mask.shape[0])
    if (known := known_value(mask.value)) is not None:
        return b.constant(np.flatnonzero(known), DType.I64)
    return compacted(b, mask, b.size_from(b.reduce("add", b.cast(mask, DType.I64), [0])))


def compacted(b: ImportBuilder, mask: Tensor, width: Size) -> Tensor:
    """The marked positions along the last axis, in rows of `width`. Shorter rows end in zeros.

    A running count gives each its place: the mask [0, 1, 0, 1] scatters 1 to place 0, and 3 to 1.
    """
    before = b.cumulative("add", b.cast(mask, DType.I64), -1, exclusive=True)
    # What is not marked goes to one spare place at the end.
    places = b.select(mask, before, b.sizes([width], ()))
    shape, last = mask.shape[:-1], mask.rank - 1
    positions = b.reshape(b.iota(mask.shape[-1]), (*[1] * last, mask.shape[-1]))
    rows = b.scatter(b.constant(0, DType.I64, (*shape, width + 1)), places, positions, last)
    return b.slice(rows, [0] * mask.rank, (*shape, width))


def coordinates(b: ImportBuilder, positions: Tensor, shape: Sequence[Size], axis: int) -> Tensor:
    """The index along each axis of `shape`, for flat positions, stacked along `axis` (0 or 1)."""
    line = replaced([1, 1], 1 - axis, positions.shape[0])
    columns, rest = list[Tensor](), b.reshape(positions, line)
    for size in reversed(shape[1:]):
        divisor = b.sizes([expr.maximum(size, 1)], ())
        columns.append(rest - (quotient := rest / divisor) * divisor)
        rest = quotient
    if not shape:
        return b.constant(0, DType.I64, replaced(line, axis, 0))
    return b.concat([rest, *reversed(columns)], axis)


def nonzero(b: ImportBuilder, x: Tensor, axis: int) -> Tensor:
    return coordinates(b, marked_positions(b, b.cast(x, DType.BOOL)), x.shape, axis)


def taken(b: Builder, x: Tensor, positions: Tensor, axis: int = 0) -> Tensor:
    """A gather at positions that are known to be in range."""
    return b.build(GatherOp, x, positions, axis=axis, in_bounds=True)
