"""Operators that pick or replace elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import Tensor, UpdateSliceOp
from ....dialects.graph.base import replaced
from ....errors import OpenSizeError
from ...common.serial import merged_index
from ..builder import AtenBuilder
from ..table import operator


@operator("slice.Tensor")
def slice_(
    b: AtenBuilder, x: Tensor, dim: int, start: Size | None, end: Size | None, step: Size
) -> Tensor:
    if not isinstance(step, int):
        raise OpenSizeError("a step must be a fixed number")
    axis = b.axis(dim, x)
    return _run(b, x, axis, _clamped(b, start or 0, x.shape[axis]), b.shape[axis], step)


@operator("select.int")
def select(b: AtenBuilder, x: Tensor, dim: int, index: Size) -> Tensor:
    axis = b.axis(dim, x)
    first = b.assumptions.from_front(index, x.shape[axis])
    return b.reshape(_run(b, x, axis, first, 1), b.shape)


@operator("slice_scatter")
def slice_scatter(
    b: AtenBuilder, x: Tensor, new: Tensor, dim: int, start: Size | None, end: Any, step: int
) -> Tensor:
    if step != 1:
        return NotImplemented
    axis = b.axis(dim, x)
    return _updated(b, x, b.cast(new, x.dtype), axis, _clamped(b, start or 0, x.shape[axis]))


@operator("select_scatter")
def select_scatter(b: AtenBuilder, x: Tensor, new: Tensor, dim: int, index: Size) -> Tensor:
    axis = b.axis(dim, x)
    row = b.broadcast(b.cast(new, x.dtype), replaced(x.shape, axis))
    row = b.reshape(row, replaced(x.shape, axis, 1))
    return _updated(b, x, row, axis, b.assumptions.from_front(index, x.shape[axis]))


def _updated(b: AtenBuilder, x: Tensor, new: Tensor, axis: int, first: Size) -> Tensor:
    """A lone update is a concat, which fuses with its neighbours. One of many is made in place."""
    rest = first + new.shape[axis]
    is_from_data = b.assumptions.is_from_data(first)
    if b.is_updated_again or isinstance(x.value.owner, UpdateSliceOp) or is_from_data:
        b.assumptions.require(first)
        b.assumptions.require(x.shape[axis] - rest)
        box = b.conform(new, replaced(x.shape, axis, new.shape[axis]))
        return b.update_slice(x, box, replaced([0] * x.rank, axis, first))
    before, after = _run(b, x, axis, 0, first), _run(b, x, axis, rest, x.shape[axis] - rest)
    return b.concat([before, new, after], axis)


def _run(b: AtenBuilder, x: Tensor, axis: int, first: Size, count: Size, step: int = 1) -> Tensor:
    """`count` elements along one axis."""
    if count == 0:
        return b.constant(0, x.dtype, replaced(x.shape, axis, 0))
    b.assumptions.require(first)
    b.assumptions.require(x.shape[axis] - 1 - (first + (count - 1) * step))
    starts, steps = replaced([0] * x.rank, axis, first), replaced([1] * x.rank, axis, step)
    return b.slice(x, starts, replaced(x.shape, axis, count), steps)


def _clamped(b: AtenBuilder, bound: Size, size: Size) -> Size:
    return b.assumptions.minimum(expr.maximum(b.assumptions.from_front(bound, size), 0), size)


@operator("embedding")
def embedding(b: AtenBuilder, table: Tensor, indices: Tensor, *for_gradients: Any) -> Tensor:
    return b.gather(table, indices)


@operator("index_select")
def index_select(b: AtenBuilder, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return b.reshape(b.gather(x, indices, dim), b.shape) if x.rank else x


@operator("take")
def take(b: AtenBuilder, x: Tensor, indices: Tensor) -> Tensor:
    return b.gather(b.reshape(x, [x.spec.size]), indices)


@operator("gather")
def gather(b: AtenBuilder, x: Tensor, dim: int, indices: Tensor, *, sparse_grad: bool) -> Tensor:
    if indices.spec.size == 0:  # and then of any type
        return b.constant(0, x.dtype, b.shape)
    if not x.rank or not indices.rank:  # a scalar counts as one element
        return b.reshape(b.gather(b.reshape(x, [x.spec.size]), indices), b.shape)
    axis = b.axis(dim, x)
    for other in set(range(x.rank)) - {axis}:
        x = _run(b, x, other, 0, indices.shape[other])
    return b.gather_elements(x, indices, axis)


@operator("_unsafe_index")
def index(b: AtenBuilder, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """numpy's advanced indexing: one gather, along the indexed axes merged into one."""
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    axes, (first, *others) = list(given), given
    if not others:
        return b.gather(x, given[first], first)
    position = merged_index(b, list(given.values()), tuple(x.shape[axis] for axis in axes))
    place = first if axes == list(range(first, first + len(axes))) else 0
    rest = [axis for axis in range(x.rank) if axis not in given]
    together = b.transpose(x, rest[:place] + axes + rest[place:])
    sizes = [x.shape[axis] for axis in rest]
    sizes.insert(place, expr.product(x.shape[axis] for axis in axes))
    return b.gather(b.reshape(together, sizes), position, place)
