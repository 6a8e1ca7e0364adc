"""Operators that compare or compute positions: GatherND, ReverseSequence, OneHot and EyeLike."""

from __future__ import annotations

import math
from functools import partial

from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.composites import positions
from ....errors import BrazeError
from ...common.builder import checked_axis
from ...common.serial import merged_index
from ..builder import NodeBuilder
from ..table import operator
from ..tensors import dtype_of


@operator("GatherND")
def gather_nd(b: NodeBuilder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    depth = indices.shape[-1] if 0 <= batch_dims < indices.rank else None
    batches = zip(x.shape[:batch_dims], indices.shape, strict=False)
    if (
        not isinstance(depth, int)
        or not 1 <= depth <= x.rank - batch_dims
        or not all(b.assumptions.equate(*sizes) for sizes in batches)
    ):
        raise BrazeError(f"{indices.spec} cannot index {x.spec} after {batch_dims} batch axes")
    *outer, _ = indices.shape
    end, count = batch_dims + depth, expr.product(outer[:batch_dims])
    parts = [b.reshape(index, outer) for index in b.split(indices, [1] * depth, -1)]
    sizes = x.shape[batch_dims:end]
    if batch_dims:
        batch = b.reshape(b.iota(count), [*outer[:batch_dims], *[1] * (len(outer) - batch_dims)])
        parts, sizes = [batch, *parts], (count, *sizes)
    flat = merged_index(b, parts, sizes)
    return b.gather(b.reshape(x, [expr.product(x.shape[:end]), *x.shape[end:]]), flat)


@operator("ReverseSequence")
def reverse_sequence(
    b: NodeBuilder, x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int
) -> Tensor:
    if x.rank < 2 or {batch_axis, time_axis} != {0, 1}:
        raise BrazeError(f"the batch and time axes must be the first two of {x.spec}")
    step, ones = positions(x, time_axis), [1] * (x.rank - 1 - batch_axis)
    lengths = b.reshape(b.cast(lengths, DType.I64), [x.shape[batch_axis], *ones])
    source = b.select(step < lengths, lengths - 1 - step, step)
    source = b.select(lengths < 0, b.sizes([x.shape[time_axis]], ()), source)  # out of range
    return b.gather_elements(x, b.broadcast(source, x.shape), time_axis)


@operator("OneHot", since=11)
def one_hot(
    b: NodeBuilder, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int, wraps: bool = True
) -> Tensor:
    """From opset 11 on, a negative index counts from the end."""
    axis, count = checked_axis(axis, indices.rank + 1), b.number(depth)
    if isinstance(count, float) and not math.isfinite(count):
        raise BrazeError(f"the depth cannot be {count}")
    (count,) = b.extents([int(count) if isinstance(count, float) else count])
    off, on = b.split(b.reshape(values, [2]), [1, 1], 0)
    before, after = indices.shape[:axis], indices.shape[axis:]
    chosen = b.reshape(b.cast(indices, DType.I64), [*before, 1, *after])
    if wraps and indices.dtype.limits[0] < 0:
        chosen = b.select(chosen < 0, chosen + b.sizes([count], ()), chosen)
    return b.select(b.eq(chosen, b.reshape(b.iota(count), [count, *[1] * len(after)])), on, off)


operator("OneHot")(partial(one_hot, wraps=False))


@operator("EyeLike")
def eye_like(b: NodeBuilder, x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    if x.rank != 2:
        raise BrazeError(f"expected a matrix, not {x.spec}")
    on_diagonal = b.eq(positions(x, 1) - positions(x, 0), k)
    return b.cast(on_diagonal, x.dtype if dtype is None else dtype_of(dtype))
