"""Operators whose results have a size that the data decides."""

from __future__ import annotations

from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Builder, Tensor, scan
from ....dialects.graph.base import replaced
from ....errors import BrazeError
from ...common.builder import checked_axis
from ...common.selection import marked_positions, nonzero, taken
from ..builder import NodeBuilder
from ..table import operator


@operator("NonZero")
def non_zero(b: NodeBuilder, x: Tensor) -> Tensor:
    return nonzero(b, x, axis=0)


@operator("Compress")
def compress(b: NodeBuilder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    if condition.dtype is not DType.BOOL or condition.rank != 1:
        raise BrazeError(f"the condition must be a list of bools, not {condition.spec}")
    x, axis = _along(b, x, axis)
    mask = b.slice(condition, [0], [expr.minimum(condition.shape[0], x.shape[axis])])
    return taken(b, x, marked_positions(b, mask), axis)


@operator("Unique")
def unique(b: NodeBuilder, x: Tensor, *, axis: int | None = None, sorted: int) -> list[Tensor]:
    """Each NaN is unlike any other."""
    x, axis = _along(b, x, axis)
    length, others = x.shape[axis], replaced(range(x.rank), axis)
    if length == 0:
        return [x, *[b.constant(0, DType.I64, (0,))] * 3]
    width = expr.product(replaced(x.shape, axis))
    keys = b.reshape(b.transpose(x, [*others, axis]), (width, length))
    order = _lexical_order(b, b.cast(keys, DType.I32) if x.dtype is DType.BOOL else keys)
    places = b.iota(length)
    previous = taken(b, order, b.max(places - 1, 0))
    differs = b.ne(taken(b, keys, order, 1), taken(b, keys, previous, 1))
    is_first = b.eq(places, 0) | (b.reduce("add", b.cast(differs, DType.I64), [0]) > 0)
    starts = marked_positions(b, is_first)
    groups = b.iota(count := starts.shape[0])
    counts = taken(b, b.concat([starts, b.sizes([length])], 0), groups + 1) - starts
    firsts = taken(b, order, starts)  # the earliest of each, as sorting is stable
    group_of = b.cumulative("add", b.cast(is_first, DType.I64), 0) - 1
    if not sorted:
        firsts, by_first = b.sort(firsts)
        counts = taken(b, counts, by_first)
        group_of = taken(
            b, b.scatter(b.constant(0, DType.I64, (count,)), by_first, groups), group_of
        )
    inverse = b.scatter(b.constant(0, DType.I64, (length,)), order, group_of)
    return [taken(b, x, firsts, axis), firsts, inverse, counts]


def _along(b: NodeBuilder, x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """Without an axis, an operator works on all the elements in a row."""
    return (b.reshape(x, [x.spec.size]), 0) if axis is None else (x, checked_axis(axis, x.rank))


def _lexical_order(b: NodeBuilder, keys: Tensor) -> Tensor:
    """The order that sorts the columns: a stable sort by each row in turn, from the last."""
    width, length = keys.shape
    if width == 1:
        return b.sort(b.reshape(keys, [length]))[1]

    def by_row(inner: Builder, carried: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        with b.inside(inner):
            (order,), (row,) = carried, rows
            return [taken(b, order, b.sort(taken(b, row, order))[1])]

    return scan(b, width, [b.iota(length)], [keys], by_row, reverse=True)[0]
