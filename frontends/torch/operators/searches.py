"""Finding values among sorted ones, and counting them in bins."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import inf
from typing import Any

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Builder, GatherElementsOp, Tensor, scan
from ....dialects.graph.composites import widened
from ....dialects.graph.sorting import OPEN_LEVELS
from ...common.arithmetic import number
from ...common.movement import along, unstacked
from ..builder import AtenBuilder, Value
from ..table import operator


def _bisect(b: AtenBuilder, rows: Tensor, values: Tensor, right: bool) -> Tensor:
    """Python's `bisect_left` or `bisect_right`, in one row for all values, or in a row for each."""
    length, batch = rows.shape[-1], rows.shape[:-1]
    if length == 0:
        return b.constant(0, DType.I64, values.shape)
    b.assumptions.require(length - 1)
    keys = b.conform(values, (*batch, values.shape[-1])) if batch else values
    keys = widened(keys if batch else b.reshape(keys, [keys.spec.size]))
    rows, last = widened(rows), number(b, length - 1)

    def halve(_: Builder, bounds: list[Tensor], __: list[Tensor]) -> list[Tensor]:
        low, high = bounds
        middle = b.shr(low + high, 1)
        probe = b.build(
            GatherElementsOp, rows, b.min(middle, last), axis=len(batch), in_bounds=True
        )
        goes_left = (probe > keys if right else probe >= keys) | b.eq(low, high)
        return [b.select(goes_left, low, middle + 1), b.select(goes_left, middle, high)]

    bounds = [b.broadcast(number(b, each), keys.shape) for each in (0, length)]
    steps = length.bit_length() if isinstance(length, int) else OPEN_LEVELS
    return b.reshape(scan(b, steps, bounds, [], halve)[0], values.shape)


@operator("searchsorted")
def search_sorted(
    b: AtenBuilder,
    rows: Tensor,
    values: Value,
    *,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    if sorter is not None:
        rows = b.gather_elements(rows, b.conform(sorter, rows.shape), -1)
    rows, keys = b.comparable(rows, values)
    return _bisect(b, rows, keys, right or side == "right")


@operator("bucketize")
def bucketize(b: AtenBuilder, values: Value, boundaries: Tensor, **how: Any) -> Tensor:
    return search_sorted(b, boundaries, values, **how)


@operator("histc")
def histc(b: AtenBuilder, x: Tensor, count: int, low: float, high: float) -> Tensor:
    """Unlike `histogram`, it finds a bin by arithmetic alone."""
    x = b.reshape(b.cast(x, x.dtype if x.dtype.is_float else DType.F64), [x.spec.size])
    first, last = _range(b, x, None if low == high else (low, high), 1)
    bins = b.min(b.cast((x - first) * count / (last - first), DType.I64), count - 1)
    return _counted(b, bins, (x >= first) & (x <= last), count, None)


@operator("histogram")
def histogram(b: AtenBuilder, x: Tensor, bins: Tensor | int, **how: Any) -> list[Tensor]:
    points, limits = b.reshape(x, (x.spec.size, 1)), how.pop("range", None)
    edges = [bins] if isinstance(bins, Tensor) else bin_edges(b, points, [bins], range=limits)
    return [histogram_by_edges(b, points, edges, **how), *edges]


@operator("_histogramdd_bin_edges")
def bin_edges(
    b: AtenBuilder, points: Tensor, counts: Sequence[int], range: Sequence[float] | None, **_: Any
) -> list[Tensor]:
    edges: list[Tensor] = []
    for n, (x, count) in enumerate(zip(_coordinates(b, points), counts, strict=True)):
        first, last = _range(b, x, range and range[2 * n : 2 * n + 2], 0.5)
        i, step = b.cast(b.iota(count + 1), x.dtype), (last - first) / count
        # As `linspace`, which counts the upper half from the end.
        edges.append(
            b.select(i < (count + 1) // 2, b.fma(step, i, first), b.fma(step, i - count, last))
        )
    return edges


@operator("_histogramdd_from_bin_cts")
def histogram_by_counts(
    b: AtenBuilder, points: Tensor, counts: Sequence[int], *, range: Any, **how: Any
) -> Tensor:
    return histogram_by_edges(b, points, bin_edges(b, points, counts, range), **how)


@operator("_histogramdd_from_bin_tensors")
def histogram_by_edges(
    b: AtenBuilder, points: Tensor, edges: Sequence[Tensor], *, weight: Tensor | None, density: bool
) -> Tensor:
    """A bin has its lower edge, and the last one both."""
    counts = [each.shape[0] - 1 for each in edges]
    bins, is_inside = b.constant(0, DType.I64), b.constant(True)
    for x, edge, count in zip(_coordinates(b, points), edges, counts, strict=True):
        bins = bins * count + b.min(_bisect(b, edge, x, right=True), count) - 1
        is_inside = is_inside & (x >= edge[0]) & (x <= edge[-1])
    found = b.reshape(_counted(b, bins, is_inside, expr.product(counts), weight), counts)
    if not density:
        return found
    found = b.cast(found, b.dtype)
    widths = [along(each[1:] - each[:-1], n, len(edges)) for n, each in enumerate(edges)]
    return reduce(Tensor.__truediv__, widths, found / found.sum())


def _coordinates(b: AtenBuilder, points: Tensor) -> list[Tensor]:
    return unstacked(b.reshape(points, (expr.product(points.shape[:-1]), points.shape[-1])), 1)


def _range(b: AtenBuilder, x: Tensor, given: Sequence[float] | None, spread: float) -> list[Tensor]:
    """By default that of the data. A single point is widened by `spread` each way."""
    if given:
        first, last = (b.constant(float(each), x.dtype) for each in given)
    else:
        first, last = x.min(), x.max()
        is_empty = b.eq(first, inf) & b.eq(last, -inf)
        first, last = b.select(is_empty, 0, first), b.select(is_empty, 1, last)
    margin = b.cast(b.eq(first, last), x.dtype) * spread
    return [first - margin, last + margin]


def _counted(
    b: AtenBuilder, bins: Tensor, is_inside: Tensor, count: Size, weights: Tensor | None
) -> Tensor:
    """What lies outside goes to a spare bin."""
    terms = b.constant(1, DType.I64, bins.shape) if weights is None else widened(weights)
    bins, zeros = b.select(is_inside, bins, count), b.constant(0, terms.dtype, (count + 1,))
    return b.slice(b.scatter(zeros, bins, b.reshape(terms, bins.shape), 0, "add"), [0], [count])
