"""Operators that pick, cut or surround elements."""

from __future__ import annotations

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.core.verification.verify import MAX_TENSOR_BYTES
from ....dialects.graph import Tensor
from ....dialects.graph.base import replaced
from ....dialects.graph.composites import positions
from ....errors import BrazeError
from ...common.assumptions import Assumptions
from ...common.builder import checked_axis
from ..builder import Integers, NodeBuilder
from ..table import operator

# Exporters write the largest i32 or i64 as a bound, to mean the end of an axis of any size.
_FAR = 2**31 - 1


@operator("Gather")
def gather(b: NodeBuilder, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return b.gather(x, indices, checked_axis(axis, x.rank))


@operator("GatherElements")
def gather_elements(b: NodeBuilder, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = checked_axis(axis, x.rank)
    if x.rank == indices.rank:
        needed = replaced(indices.shape, axis, x.shape[axis])
        spare = [have - want for have, want in zip(x.shape, needed, strict=True)]
        if expr.symbols(*spare):
            for slack in spare:
                b.assumptions.require(slack)
            x = b.slice(x, [0] * x.rank, needed)
    return b.gather_elements(x, indices, axis)


@operator("Slice")
def slice_(
    b: NodeBuilder,
    x: Tensor,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    lows, highs = b.partly_known(starts), b.partly_known(ends)
    chosen = b.axes(range(len(lows)) if axes is None else axes, x.rank)
    strides = [1] * len(lows) if steps is None else b.int_list(steps)
    if not len(lows) == len(highs) == len(chosen) == len(strides):
        raise BrazeError("the starts, ends, axes and steps differ in number")
    if 0 in strides:
        raise BrazeError("a step cannot be 0")
    # No axis is this long, so a longer step picks the same, and could overflow.
    strides = [max(-MAX_TENSOR_BYTES, min(step, MAX_TENSOR_BYTES)) for step in strides]
    firsts: list[Size] = [0] * x.rank
    counts, all_steps = list(x.shape), [1] * x.rank
    for axis, start, end, step in zip(chosen, lows, highs, strides, strict=True):
        if isinstance(start, Tensor) or isinstance(end, Tensor):
            firsts[axis], counts[axis] = _range_from_data(b, x.shape[axis], start, end, step)
        else:
            firsts[axis], counts[axis] = _first_and_count(
                b.assumptions, x.shape[axis], start, end, step
            )
        all_steps[axis] = step if counts[axis] not in (0, 1) else 1
    return b.slice(x, firsts, counts, all_steps)


def _range_from_data(
    b: NodeBuilder, size: Size, start: Size | Tensor, end: Size | Tensor, step: int
) -> tuple[Size, Size]:
    """As `_first_and_count`, but worked out when the model runs."""
    length = b.sizes([size], ())

    def position(bound: Size | Tensor, low: int) -> Tensor:
        at = bound if isinstance(bound, Tensor) else b.sizes([bound], ())
        at = b.select(at < 0, b.min(at, 0) + length, at)
        return b.min(b.max(at, low), length if step > 0 else length - 1)

    if size == 0:
        return 0, 0
    first = position(start, 0)
    distance = position(end, 0) - first if step > 0 else first - position(end, -1)
    count = (b.max(distance, 0) + (abs(step) - 1)) / abs(step)
    return b.size_from(b.max(first, 0)), b.size_from(count)


def _first_and_count(
    assumptions: Assumptions, size: Size, start: Size, end: Size, step: int
) -> tuple[Size, Size]:
    least, most = assumptions.minimum, assumptions.maximum

    def from_front(bound: Size, low: Size, high: Size) -> Size:
        if isinstance(bound, int) and abs(bound) >= _FAR and not isinstance(size, int):
            if abs(bound) not in (_FAR, _FAR + 1) and abs(bound) < MAX_TENSOR_BYTES:
                assumptions.require(abs(bound) - 1 - size)
            return high if bound > 0 else low
        return assumptions.from_front(bound, size)

    # The distance is clamped to 0 below, so clamps that could only make it 0 are left out.
    if step > 0:
        first = most(from_front(start, 0, size), 0)
        distance = least(from_front(end, 0, size), size) - first
        first = least(first, size)
    else:
        first = least(most(from_front(start, 0, size - 1), 0), size - 1)
        distance = first - most(from_front(end, -1, size - 1), -1)
    count = expr.ceildiv(most(distance, 0), abs(step))
    return (0, 0) if count == 0 else (first, count)


@operator("Split")
def split(
    b: NodeBuilder,
    x: Tensor,
    split: Integers | None = None,
    *,
    axis: int,
    num_outputs: int | None = None,
) -> list[Tensor]:
    axis, count = checked_axis(axis, x.rank), b.output_count
    total = x.shape[axis]
    if split is not None:
        sizes = b.extents(split)
    elif num_outputs is None:
        sizes = [total // count] * count
    else:
        piece = expr.ceildiv(total, count)
        sizes = [piece] * (count - 1) + [total - piece * (count - 1)]
        b.assumptions.require(sizes[-1])
    if len(sizes) != count or num_outputs not in (None, count):
        raise BrazeError(f"it has {count} outputs but asks for {num_outputs or len(sizes)} pieces")
    return b.split(b.conform(x, replaced(x.shape, axis, expr.total(sizes))), sizes, axis)


@operator("Trilu")
def trilu(b: NodeBuilder, x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    rows, columns = (positions(x, axis) for axis in b.axes([-2, -1], x.rank))
    above, diagonal = columns - rows, 0 if k is None else b.cast(b.reshape(k, ()), DType.I64)
    return b.select(above >= diagonal if upper else above <= diagonal, x, 0)
