"""Picking out the elements that a mask marks, whose number only the data tells."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Builder, GatherOp, Tensor, scan
from ...dialects.graph.base import replaced
from ...dialects.graph.folding import known_value, splat_value
from .builder import ImportBuilder, checked_axis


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


def distinct(b: ImportBuilder, x: Tensor, axis: int, consecutive: bool = False) -> list[Tensor]:
    """Groups the equal slices along an axis, in rising order, or only those that are neighbours.

    It gives each group's first position, each slice's group, and each group's number of slices.
    """
    length, others = x.shape[axis], replaced(range(x.rank), axis)
    if length == 0:
        return [b.constant(0, DType.I64, (0,))] * 3
    width = expr.product(replaced(x.shape, axis))
    keys = b.reshape(b.transpose(x, [*others, axis]), (width, length))
    keys, places = b.cast(keys, DType.I32) if x.dtype is DType.BOOL else keys, b.iota(length)
    order = places if consecutive else _lexical_order(b, keys)
    previous = taken(b, order, b.max(places - 1, 0))
    differs = b.ne(taken(b, keys, order, 1), taken(b, keys, previous, 1))
    is_first = b.eq(places, 0) | (b.reduce("add", b.cast(differs, DType.I64), [0]) > 0)
    starts = marked_positions(b, is_first)
    ends = taken(b, b.concat([starts, b.sizes([length])], 0), b.iota(starts.shape[0]) + 1)
    groups = b.cumulative("add", b.cast(is_first, DType.I64), 0) - 1
    inverse = b.scatter(b.constant(0, DType.I64, (length,)), order, groups)
    return [taken(b, order, starts), inverse, ends - starts]  # sorting is stable


def _lexical_order(b: ImportBuilder, keys: Tensor) -> Tensor:
    """The order that sorts the columns: a stable sort by each row in turn, from the last."""
    width, length = keys.shape
    if width == 1:
        return b.sort(b.reshape(keys, [length]))[1]

    def by_row(_: Builder, carried: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        (order,), (row,) = carried, rows
        return [taken(b, order, b.sort(taken(b, row, order))[1])]

    return scan(b, width, [b.iota(length)], [keys], by_row, reverse=True)[0]


def with_axis(b: Builder, x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """Without an axis, an operator works on all the elements in a row."""
    return (b.reshape(x, [x.spec.size]), 0) if axis is None else (x, checked_axis(axis, x.rank))
