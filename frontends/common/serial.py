"""Scatters as the front ends' operators spell them."""

from __future__ import annotations

from collections.abc import Sequence

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Shape
from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Tensor
from ...dialects.graph.composites import widened
from ...dialects.graph.serial import scatter_slacks
from ...errors import BrazeError
from .builder import ImportBuilder

# Looking an index up among its axis's positions gives an error that names that axis. The table
# takes 8 bytes for each position, so an axis that may be longer than this does without.
_MAX_LOOKED_UP = 1 << 20


def scatter(
    b: ImportBuilder, x: Tensor, indices: Tensor, updates: Tensor, axis: int, combiner: str | None
) -> Tensor:
    """`graph.scatter`, and a `mean` too. Adding bools is `or`, and multiplying them is `and`.

    Sums and products of 16-bit floats are kept in f32.
    """
    if combiner == "mean":
        return scatter_mean(b, x, indices, updates, axis, counts_itself=True)
    if combiner and x.dtype is DType.BOOL:
        combiner = {"add": "max", "mul": "min"}.get(combiner, combiner)
    if combiner in ("add", "mul") and x.dtype.is_half and updates.dtype is x.dtype:
        return b.cast(scatter(b, widened(x), indices, widened(updates), axis, combiner), x.dtype)
    result = b.scatter(x, indices, updates, axis, combiner)
    for slack in scatter_slacks(x.shape, indices.shape, updates.shape, axis):
        b.assumptions.require(slack)
    return result


def scatter_mean(
    b: ImportBuilder, x: Tensor, indices: Tensor, updates: Tensor, axis: int, counts_itself: bool
) -> Tensor:
    """Each element plus its updates, over their number. Integers are rounded down."""
    if x.dtype is DType.BOOL:
        raise BrazeError("bools have no mean")

    def wide(each: Tensor) -> Tensor:
        is_narrow_integer = each.dtype.is_integer and each.dtype.bits < DType.I64.bits
        return b.cast(each, DType.I64) if is_narrow_integer else widened(each)

    totals = scatter(b, wide(x), indices, wide(updates), axis, "add")
    ones = b.constant(1, DType.I64, updates.shape)
    counts = scatter(b, b.constant(counts_itself, DType.I64, x.shape), indices, ones, axis, "add")
    counts = b.cast(b.max(counts, 1), totals.dtype)
    mean = totals / counts
    if x.dtype.is_integer:
        mean = mean - b.cast(b.rem(totals, counts) < 0, mean.dtype)
    return b.cast(mean, x.dtype)


def scatter_at(
    b: ImportBuilder, x: Tensor, indices: Sequence[Tensor], updates: Tensor, combiner: str | None
) -> Tensor:
    """numpy's `x[i, j] = updates`: one scatter of rows, along the indexed axes merged into one."""
    indexed, rest = x.shape[: len(indices)], x.shape[len(indices) :]
    position = merged_index(b, indices, indexed)
    count, width = position.spec.size, expr.product(rest)
    rows = b.reshape(b.broadcast(updates, (*position.shape, *rest)), (count, width))
    matrix = b.reshape(x, (expr.product(indexed), width))
    return b.reshape(
        scatter(b, matrix, b.reshape(position, (count, 1)), rows, 0, combiner), x.shape
    )


def merged_index(b: ImportBuilder, indices: Sequence[Tensor], sizes: Shape) -> Tensor:
    """The index along axes that are merged into one. It is out of range if any part is."""
    if len(indices) == 1:
        return indices[0]
    position = b.constant(0, DType.I64)
    outside: list[Tensor] = []
    for each, size in zip(indices, sizes, strict=True):
        end = b.sizes([size], ())
        if isinstance(size, int) and size <= _MAX_LOOKED_UP:
            index = b.gather(b.iota(size), each)  # checked, and counted from the front
        else:
            index = b.cast(each, DType.I64)
            index = b.select(index < 0, index + end, index)
            outside.append((index < 0) | (index >= end))
        position = position * end + index
    for is_outside in outside:
        position = b.select(is_outside, b.sizes([expr.product(sizes)], ()), position)
    return position
