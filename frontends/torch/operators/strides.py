"""Operators that read or replace elements at even distances: diagonals, windows and `as_strided`.

Each read is one `graph.view`, which fuses as a slice does, since no index comes from the data.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.graph import Tensor, ViewOp
from ....dialects.graph.base import inverse, replaced
from ....dialects.graph.composites import positions
from ....dialects.graph.movement import view_slacks
from ....errors import BrazeError
from ..builder import AtenBuilder
from ..storage import Layout
from ..table import operator


@operator("diagonal.default", "diagonal_copy")
def diagonal(b: AtenBuilder, x: Tensor, offset: Size, first: int, second: int) -> Tensor:
    axes, strides = (b.axis(first, x), b.axis(second, x)), expr.strides(x.shape)
    down, across = (strides[axis] for axis in axes)
    start = down * expr.maximum(-offset, 0) + across * expr.maximum(offset, 0)
    others = [stride for axis, stride in enumerate(strides) if axis not in axes]
    return _read(b, x, Layout(b.shape, (*others, down + across), start))


@operator("diagonal_scatter")
def diagonal_scatter(
    b: AtenBuilder, x: Tensor, new: Tensor, offset: Size, first: int, second: int
) -> Tensor:
    """The new elements are spread along the rows, and kept where a row meets the diagonal."""
    if new.spec.size == 0:
        return x
    rows, columns = b.axis(first, x), b.axis(second, x)
    above = expr.maximum(-offset, 0)
    line = _placed(b, b.cast(new, x.dtype), new.rank - 1, above, x.shape[rows])
    order = [axis for axis in range(x.rank) if axis not in (rows, columns)] + [rows, columns]
    spread = b.transpose(b.reshape(line, (*line.shape, 1)), inverse(order))
    distance = positions(x, columns) - positions(x, rows)
    return b.select(b.eq(distance, b.operand(offset, distance.dtype)), spread, x)


@operator("diag_embed")
def diag_embed(b: AtenBuilder, x: Tensor, offset: Size, first: int, second: int) -> Tensor:
    return diagonal_scatter(b, b.constant(0, b.dtype, b.shape), x, offset, first, second)


@operator("unfold", "unfold_copy")
def unfold(b: AtenBuilder, x: Tensor, dim: int, size: Size, step: Size) -> Tensor:
    if not x.rank:
        return b.broadcast(x, b.shape)
    axis, strides = b.axis(dim, x), expr.strides(x.shape)
    b.assumptions.require(x.shape[axis] - size)
    steps = (*replaced(strides, axis, strides[axis] * step), strides[axis])
    return _read(b, x, Layout(b.shape, steps, 0))


@operator("unfold_backward")
def overlap_add(
    b: AtenBuilder, windows: Tensor, shape: Any, dim: int, size: Size, step: Size
) -> Tensor:
    """The sum of the windows, each in its place. They are cut into hops of `step`.

    Hop `m` of the result sums hop `j` of window `m - j`, and those lie at even distances.
    """
    if not b.shape or windows.spec.size == 0:
        return b.broadcast(windows.sum(), b.shape)
    axis, last, hops = dim % len(b.shape), windows.rank - 1, expr.ceildiv(size, step)
    order = [*replaced(range(last), axis), axis]
    x = _placed(b, b.transpose(windows, [*order, last]), last, 0, hops * step)
    *batch, count, _ = x.shape
    x = _placed(b, x, last - 1, hops - 1, count + 2 * (hops - 1))
    *outer, window, _ = expr.strides(x.shape)
    length, start = count + hops - 1, (hops - 1) * step
    terms = Layout((*batch, hops, length, step), (*outer, window - step, window, 1), start)
    total = b.reshape(_read(b, x, terms).sum(-3), (*batch, length * step))
    total = b.transpose(_placed(b, total, last - 1, 0, b.shape[axis]), inverse(order))
    return b.broadcast(total, b.shape)


@operator("as_strided", "as_strided_copy")
def as_strided(b: AtenBuilder, owner: Tensor, *layout: Any) -> Tensor:
    return _read(b, *_located(b, owner, _requested(b, *layout)))


@operator("as_strided_scatter")
def as_strided_scatter(b: AtenBuilder, owner: Tensor, new: Tensor, *layout: Any) -> Tensor:
    memory, part = _located(b, owner, _requested(b, *layout))
    line, new = b.reshape(memory, [memory.spec.size]), b.cast(new, owner.dtype)
    if (order := _dense_order(part)) is not None:
        run = b.reshape(b.transpose(new, order), [new.spec.size])
        line = b.update_slice(line, run, [part.offset])
    else:
        places = b.reshape(_read(b, b.iota(line.shape[0]), part), [new.spec.size])
        line = b.scatter(line, places, b.reshape(new, places.shape))
    return _read(b, line, _located(b, owner, b.storage.view)[1])


def _requested(b: AtenBuilder, shape: Shape, strides: Shape, offset: Size | None) -> Layout:
    if offset is None:
        return Layout(tuple(shape), tuple(strides), b.storage.view.offset)
    if b.storage.start is None:
        raise BrazeError("its offset counts from a place that changes from call to call")
    return Layout(tuple(shape), tuple(strides), offset - b.storage.start)


def _located(b: AtenBuilder, x: Tensor, part: Layout) -> tuple[Tensor, Layout]:
    """The owner's elements in the order of its memory, and where the part lies among those."""
    whole = b.storage.owner
    if (order := _dense_order(whole)) is not None:
        return b.transpose(x, order), part
    # The owner is an input with gaps, whose contents we lack. So each distance is turned into
    # steps along the owner's axes, and the part must not run over the end of any.
    rests, distances = [part.offset, *part.strides], list[Size]([0] * (len(part.shape) + 1))
    counts = [1, *(size - 1 for size in part.shape)]
    axes = zip(whole.strides, whole.shape, expr.strides(whole.shape), strict=True)
    for stride, size, dense in sorted(axes, key=lambda axis: -expr.hint(axis[0])):
        if stride != 0 and size != 1:
            steps = [expr.floordiv_extent(rest, stride) for rest in rests]
            rests = [rest - n * stride for rest, n in zip(rests, steps, strict=True)]
            distances = [sum_ + n * dense for sum_, n in zip(distances, steps, strict=True)]
            _require_inside(b, size - 1 - _dot(steps, counts))
    _require_inside(b, -_dot(rests, counts))
    return x, Layout(part.shape, tuple(distances[1:]), distances[0])


def _read(b: AtenBuilder, x: Tensor, part: Layout) -> Tensor:
    """The layout counts the elements of `x` in their row-major order."""
    shape, strides, offset = part
    if (count := expr.product(shape)) == 0:
        return b.constant(0, x.dtype, shape)
    offset *= b.assumptions.minimum(count, 1) if offset != 0 else 0  # an empty one starts anywhere
    for slack in view_slacks(x.shape, offset, strides, shape):
        _require_inside(b, slack)
    if (order := _dense_order(part)) is None:
        return b.build(ViewOp, x, offset=offset, strides=strides, shape=shape)
    run = b.slice(b.reshape(x, [x.spec.size]), [offset], [count])
    return b.transpose(b.reshape(run, [shape[axis] for axis in order]), inverse(order))


def _dense_order(layout: Layout) -> list[int] | None:
    """The axes from the outermost, if the elements fill a run of memory and each place once."""
    shape, strides, _ = layout
    if 0 in shape:
        return list(range(len(shape)))
    order, filled = [axis for axis, size in enumerate(shape) if size == 1], 1
    while rest := [axis for axis in range(len(shape)) if axis not in order]:
        if (axis := next((each for each in rest if strides[each] == filled), None)) is None:
            return None
        order, filled = [axis, *order], filled * shape[axis]
    return order


def _placed(b: AtenBuilder, x: Tensor, axis: int, start: Size, size: Size) -> Tensor:
    """At `start` on an axis of `size`, among zeros. What does not fit is cut off."""
    none, after = [0] * x.rank, b.assumptions.maximum(size - start - x.shape[axis], 0)
    if start != 0 or after != 0:
        x = b.pad(x, replaced(none, axis, start), replaced(none, axis, after))
    return b.slice(x, none, replaced(x.shape, axis, size))


def _require_inside(b: AtenBuilder, slack: Size) -> None:
    if isinstance(slack, int) and slack < 0:
        raise BrazeError("it reaches memory outside the tensors that the program is given")
    b.assumptions.require(slack)


def _dot(first: Sequence[Size], second: Sequence[Size]) -> Size:
    return expr.total(m * n for m, n in zip(first, second, strict=True))
