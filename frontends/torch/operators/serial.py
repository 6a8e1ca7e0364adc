"""Operators that go through an axis in order: scatters, running totals and sorting."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.base import inverse, replaced
from ....dialects.graph.composites import positions, widened
from ....dialects.scalar.functions import identity
from ...common.arithmetic import number
from ...common.selection import compacted, coordinates
from ...common.serial import scatter, scatter_at, scatter_mean
from ..adjoints import transposed
from ..builder import AtenBuilder, Value
from ..table import operator

_COMBINERS = {
    "add": "add", "sum": "add", "mean": "add", "multiply": "mul", "prod": "mul",
    "amin": "min", "amax": "max",
}  # fmt: skip


def _cumulative(combiner: str, b: AtenBuilder, x: Tensor, dim: int) -> Tensor:
    x = b.cast(x, b.dtype)
    return b.cumulative(combiner, x, b.axis(dim, x)) if x.rank else x


def _cumulative_extreme(combiner: str, b: AtenBuilder, x: Tensor, dim: int) -> list[Tensor]:
    """Of equal elements, and of NaNs, the index is the last one's."""
    if not x.rank:
        return [x, b.constant(0, DType.I64)]
    axis = b.axis(dim, x)
    best = b.cumulative(combiner, x, axis)
    candidates = b.select(b.eq(x, best) | b.ne(x, x), positions(x, axis), 0)
    return [best, b.cumulative("max", candidates, axis)]


operator("cumsum")(partial(_cumulative, "add"))
operator("cumprod")(partial(_cumulative, "mul"))
operator("logcumsumexp", "_logcumsumexp")(partial(_cumulative, "logaddexp"))
operator("cummax")(partial(_cumulative_extreme, "max"))
operator("cummin")(partial(_cumulative_extreme, "min"))


@operator("sort")
def sort(
    b: AtenBuilder, x: Tensor, dim: int, descending: bool, stable: bool | None = None
) -> list[Tensor]:
    return [b.reshape(each, b.shape) for each in b.sort(_line(x), dim, descending)]


@operator("topk")
def topk(
    b: AtenBuilder, x: Tensor, k: Size, dim: int, largest: bool, is_sorted: bool
) -> list[Tensor]:
    b.assumptions.require(_line(x).shape[dim] - k)
    return [b.reshape(each, b.shape) for each in b.sort(_line(x), dim, largest, k)]


@operator("scatter")
def scatter_(
    b: AtenBuilder, x: Tensor, dim: int, indices: Tensor, source: Value, reduce: str | None = None
) -> Tensor:
    if indices.spec.size == 0:
        return x
    indices, updates = _line(indices), _updates(b, source, indices, x.dtype)
    combiner = reduce and _COMBINERS[reduce]
    return b.reshape(scatter(b, _line(x), indices, updates, b.axis(dim, x), combiner), x.shape)


@operator("scatter_add")
def scatter_add(b: AtenBuilder, x: Tensor, dim: int, indices: Tensor, source: Tensor) -> Tensor:
    return scatter_(b, x, dim, indices, source, "add")


@operator("scatter_reduce")
def scatter_reduce(
    b: AtenBuilder,
    x: Tensor,
    dim: int,
    indices: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool,
) -> Tensor:
    if indices.spec.size == 0:
        return x
    if not include_self:
        x = scatter_(b, x, dim, indices, identity(_COMBINERS[reduce], x.dtype))
    if reduce != "mean":
        return scatter_(b, x, dim, indices, source, reduce)
    indices, updates = _line(indices), _updates(b, source, indices, x.dtype)
    means = scatter_mean(b, _line(x), indices, updates, b.axis(dim, x), include_self)
    return b.reshape(means, x.shape)


@operator("index_add")
def index_add(
    b: AtenBuilder, x: Tensor, dim: int, indices: Tensor, source: Tensor, *, alpha: Value
) -> Tensor:
    scaled = source if alpha == 1 else source * b.operand(alpha, source.dtype)
    return _along(b, x, dim, indices, scaled, "add")


@operator("index_reduce")
def index_reduce(
    b: AtenBuilder, x: Tensor, dim: int, indices: Tensor, source: Tensor, reduce: str, **how: bool
) -> Tensor:
    spread = b.reshape(indices, replaced([1] * _line(x).rank, b.axis(dim, x), indices.spec.size))
    return scatter_reduce(
        b, x, dim, b.broadcast(spread, _line(source).shape), source, reduce, **how
    )


@operator("put")
def put(b: AtenBuilder, x: Tensor, indices: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    flat = b.reshape(x, [x.spec.size])
    return b.reshape(_along(b, flat, 0, indices, source, "add" if accumulate else None), x.shape)


@operator("masked_scatter")
def masked_scatter(b: AtenBuilder, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask = b.broadcast(mask, b.shape)
    if source.spec.size == 0:
        return b.broadcast(x, b.shape)
    return b.select(mask, b.gather(b.reshape(source, [source.spec.size]), _turns(mask)), x)


@operator("masked_scatter_backward")
def masked_scatter_backward(b: AtenBuilder, g: Tensor, mask: Tensor, sizes: object) -> Tensor:
    zero = b.constant(0, widened(g).dtype)
    return transposed(b, g, partial(masked_scatter, b, zero, mask), b.shape)


@operator("nonzero_static")
def nonzero_static(b: AtenBuilder, x: Tensor, *, size: Size, fill_value: int) -> Tensor:
    mask = b.reshape(b.cast(x, DType.BOOL), [x.spec.size])
    found = compacted(b, mask & (_turns(mask) < number(b, size)), size)
    is_found = b.reshape(b.iota(size), (size, 1)) < b.cast(mask, DType.I64).sum()
    return b.select(is_found, coordinates(b, found, x.shape, 1), fill_value)


def _turns(mask: Tensor) -> Tensor:
    """For each marked element, how many are marked before it. The others have 0."""
    b = mask.builder
    marks = b.cast(b.reshape(mask, [mask.spec.size]), DType.I64)
    return b.reshape(b.cumulative("add", marks, 0, exclusive=True) * marks, mask.shape)


@operator("index_copy")
def index_copy(b: AtenBuilder, x: Tensor, dim: int, indices: Tensor, source: Tensor) -> Tensor:
    return _along(b, x, dim, indices, source, None)


@operator("index_put", "_unsafe_index_put")
def index_put(
    b: AtenBuilder, x: Tensor, indices: Sequence[Tensor | None], value: Tensor, accumulate: bool
) -> Tensor:
    """A mask must be the only index."""
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    axes, value = list(given), b.cast(value, x.dtype)
    if any(each.dtype is DType.BOOL for each in given.values()):
        mask = given[axes[0]]
        rest = x.rank - axes[0] - mask.rank
        if len(given) > 1:
            return NotImplemented
        if value.rank > rest:
            value = _for_each_mark(b, _with_rank(value, axes[0] + 1 + rest), mask, axes[0])
        spread = b.reshape(mask, (*mask.shape, *[1] * rest))
        if accumulate:
            value = x | value if x.dtype is DType.BOOL else x + value
        return b.select(spread, value, x)
    combiner = "add" if accumulate else None
    if len(axes) == 1:  # No axis need move, so the scatter can write in place.
        (axis,), (where,) = axes, given.values()
        shape = replaced(x.shape, axis, *where.shape)
        return _along(
            b, x, axis, where, b.broadcast(_with_rank(value, len(shape)), shape), combiner
        )
    order = axes + [axis for axis in range(x.rank) if axis not in given]
    # As in numpy, the indices' axes replace the indexed ones if those are adjacent, and else come
    # first.
    start = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    end = start + max(each.rank for each in given.values())
    rank = x.rank - len(axes) + end - start
    value = b.transpose(
        _with_rank(value, rank), [*range(start, end), *range(start), *range(end, rank)]
    )
    updated = scatter_at(b, b.transpose(x, order), list(given.values()), value, combiner)
    return b.transpose(updated, inverse(order))


def _for_each_mark(b: AtenBuilder, values: Tensor, mask: Tensor, axis: int) -> Tensor:
    """An axis with one value, or with one for each marked element, becomes the mask's axes."""
    count = values.shape[axis]
    if count != 1:
        marked = b.size_from(b.cast(mask, DType.I64).sum())
        fits = [expr.minimum(count - n, n - count) for n in (1, marked)]
        b.assumptions.require(expr.maximum(*fits))
    nothing = [0] * values.rank
    padded = b.pad(values, nothing, replaced(nothing, axis, 1))  # There may be no value to read.
    return b.gather(padded, b.min(_turns(mask), number(b, expr.maximum(count - 1, 0))), axis)


def _updates(b: AtenBuilder, source: Value, indices: Tensor, dtype: DType) -> Tensor:
    """One number for all the indices, or the corner of the source that they cover."""
    updates, shape = b.operand(source, dtype), _line(indices).shape
    if not updates.rank:
        return b.reshape(updates, [1] * len(shape))
    for have, want in zip(updates.shape, shape, strict=True):
        b.assumptions.require(have - want)
    return b.slice(updates, [0] * updates.rank, shape)


def _along(
    b: AtenBuilder, x: Tensor, dim: int, indices: Tensor, source: Tensor, combiner: str | None
) -> Tensor:
    """Whole slices of `source`, one for each index."""
    axis, line, count = b.axis(dim, x), _line(x), indices.spec.size
    spread = b.reshape(indices, replaced([1] * line.rank, axis, count))
    updates = b.reshape(source, replaced(line.shape, axis, count))
    return b.reshape(scatter(b, line, spread, updates, axis, combiner), x.shape)


def _with_rank(x: Tensor, rank: int) -> Tensor:
    """With axes of 1 added in front, or dropped there."""
    padded = (*[1] * rank, *x.shape)
    return x.builder.reshape(x, padded[len(padded) - rank :])


def _line(x: Tensor) -> Tensor:
    """A scalar counts as one element."""
    return _with_rank(x, max(x.rank, 1))
