"""Operators on runs of elements whose lengths come from the data: embedding bags and segments.

Each element is given the number of its run, and a scatter then combines the runs. An element that
belongs to none goes to a spare run at the end.
"""

from __future__ import annotations

from math import inf, nan
from typing import Any

from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Builder, Tensor
from ....dialects.graph.base import replaced
from ....dialects.graph.composites import widened
from ....dialects.graph.gradients.movement import resized
from ....dialects.scalar.functions import identity
from ....errors import BrazeError
from ...common.arithmetic import number
from ...common.movement import along
from ..adjoints import adjoint, transposed
from ..builder import AtenBuilder
from ..table import operator
from .distances import norm

_SUM, _MEAN, _MAX = range(3)
"""The modes of an embedding bag."""
_RENORM_EPSILON = 1e-7  # PyTorch's
_COMBINERS = {"sum": "add", "mean": "add", "prod": "mul", "max": "max", "min": "min"}


def passed(b: Builder, marks: Tensor, size: Size) -> Tensor:
    """For each of `size` positions, how many marks of the last axis are at or before it."""
    marks, shape = b.cast(marks, DType.I64), marks.shape[:-1]
    marks = b.select(marks < 0, number(b, size + 1), marks)  # out of range, and not from the end
    zeros = b.constant(0, DType.I64, (*shape, size + 1))
    ones = b.constant(1, DType.I64, marks.shape)
    counts = b.slice(b.scatter(zeros, marks, ones, -1, "add"), [0] * marks.rank, (*shape, size))
    return b.cumulative("add", counts, -1)


def _runs(b: Builder, starts: Tensor, size: Size, count: Size) -> Tensor:
    """The run of each position, or `count` if it is in none."""
    runs = passed(b, starts, size) - 1
    return b.select(runs < 0, count, runs)


def _combined(combiner: str, x: Tensor, runs: Tensor, count: Size, start: float) -> Tensor:
    """Along the last axis of `runs`."""
    b, axis = x.builder, runs.rank - 1
    starts = b.constant(start, x.dtype, replaced(x.shape, axis, count + 1))
    totals = b.scatter(starts, along(runs, 0, x.rank), x, axis, combiner)
    return b.slice(totals, [0] * x.rank, replaced(x.shape, axis, count))


def _lengths(runs: Tensor, count: Size) -> Tensor:
    return _combined("add", runs.builder.constant(1, DType.I64, runs.shape), runs, count, 0)


@operator("segment_reduce")
def segment_reduce(
    b: AtenBuilder,
    x: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None,
    offsets: Tensor | None,
    axis: int,
    initial: float | None,
    **_: Any,
) -> Tensor:
    if offsets is None:
        assert lengths is not None
        low = replaced([0] * lengths.rank, lengths.rank - 1, 1)
        offsets = b.pad(b.cumulative("add", lengths, -1), low, [0] * lengths.rank)
    axis, combiner = offsets.rank - 1, _COMBINERS[reduce]
    runs = _runs(b, offsets, x.shape[axis], count := b.shape[axis])
    start = identity(combiner, x.dtype) if initial is None else initial
    totals = _combined(combiner, widened(x), runs, count, start)
    if reduce != "mean":
        return totals
    sizes = along(b.cast(_lengths(runs, count), totals.dtype), 0, x.rank)
    return b.select(sizes > 0, totals / sizes, nan if initial is None else initial)


@operator("_segment_reduce_backward")
def segment_reduce_backward(
    b: AtenBuilder, g: Tensor, y: Tensor, x: Tensor, reduce: str, **how: Any
) -> Tensor:
    return adjoint(b, g, lambda x: segment_reduce(b, x, reduce, **how), x)[0]


def _bags(b: AtenBuilder, indices: Tensor, offsets: Tensor, count: Size, padding: int) -> Tensor:
    bags = _runs(b, offsets, indices.shape[0], count)
    return b.select(b.eq(indices, padding), count, bags) if padding >= 0 else bags


def _summed(
    b: AtenBuilder, rows: Tensor, bags: Tensor, mode: int, weights: Tensor | None
) -> Tensor:
    rows = rows if weights is None else rows * along(widened(weights), 0, 2)
    totals = _combined("add", rows, bags, b.shape[0], 0)
    sizes = b.cast(b.max(_lengths(bags, b.shape[0]), 1), totals.dtype)
    return totals / along(sizes, 0, 2) if mode == _MEAN else totals


@operator("embedding_renorm")
def embedding_renorm(
    b: AtenBuilder, table: Tensor, indices: Tensor, limit: float, p: float
) -> Tensor:
    """The indexed rows whose norm is above the limit are scaled down to it."""
    rows = widened(b.gather(table, at := b.reshape(indices, [indices.spec.size])))
    norms = norm(rows, p)[:, None]
    scaled = b.select(norms > limit, rows * (limit / (norms + _RENORM_EPSILON)), rows)
    return b.scatter(table, at[:, None], b.cast(scaled, table.dtype))


@operator("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    b: AtenBuilder,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    include_last_offset: bool,
    padding: int,
) -> list[Tensor]:
    """Also each index's bag, each bag's size, and the row of the table that has each maximum."""
    count, rows = b.shape[0], widened(b.gather(table, indices))
    bags = _bags(b, indices, offsets, count, padding)
    winners = sizes = _lengths(bags, count)
    if mode == _MAX:
        peaks, end = _combined("max", rows, bags, count, -inf), number(b, indices.shape[0])
        y = b.select(along(sizes, 0, 2) > 0, peaks, 0)
        is_peak = b.eq(rows, b.gather(b.pad(peaks, [0, 0], [1, 0]), bags))
        turns = b.select(is_peak, along(b.iota(indices.shape[0]), 0, 2), end)
        firsts = b.min(_combined("min", turns, bags, count, DType.I64.limits[1]), end)
        winners = b.gather(b.pad(indices, [0], [1]), firsts)
    else:
        y = _summed(b, rows, bags, mode, weights)
    # Their sizes depend on which of its kernels PyTorch would choose.
    others = zip(
        (passed(b, offsets, bags.shape[0]) - 1, sizes, winners), b.results[1:], strict=True
    )
    return [y, *(resized(x, spec.shape) for x, spec in others if spec)]


@operator("_embedding_bag_backward")
def embedding_bag_backward(
    b: AtenBuilder,
    g: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _bags_of_indices: Tensor,
    _sizes: Tensor,
    winners: Tensor,
    _rows: Size,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    padding: int,
) -> Tensor:
    if scale_grad_by_freq or sparse:
        raise BrazeError("sparse gradients and scale_grad_by_freq are not supported")
    bags = _bags(b, indices, offsets, g.shape[0], padding)

    def forward(table: Tensor) -> Tensor:
        if mode != _MAX:
            return _summed(b, b.gather(table, indices), bags, mode, weights)
        is_filled = along(_lengths(bags, g.shape[0]), 0, 2) > 0
        return b.select(is_filled, b.gather_elements(table, winners), 0)

    return transposed(b, g, forward, b.shape)


@operator("_embedding_bag_per_sample_weights_backward")
def embedding_bag_weights_backward(
    b: AtenBuilder,
    g: Tensor,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _bags_of_indices: Tensor,
    mode: int,
    padding: int,
) -> Tensor:
    rows, bags = widened(b.gather(table, indices)), _bags(b, indices, offsets, g.shape[0], padding)
    return transposed(b, g, lambda weights: _summed(b, rows, bags, mode, weights), b.shape)
