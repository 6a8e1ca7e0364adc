"""Operators whose results have a size that the data decides."""

from __future__ import annotations

from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ...common.selection import distinct, marked_positions, nonzero, taken, with_axis
from ..builder import NodeBuilder
from ..table import operator


@operator("NonZero")
def non_zero(b: NodeBuilder, x: Tensor) -> Tensor:
    return nonzero(b, x, axis=0)


@operator("Compress")
def compress(b: NodeBuilder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    if condition.dtype is not DType.BOOL or condition.rank != 1:
        raise BrazeError(f"the condition must be a list of bools, not {condition.spec}")
    x, axis = with_axis(b, x, axis)
    mask = b.slice(condition, [0], [expr.minimum(condition.shape[0], x.shape[axis])])
    return taken(b, x, marked_positions(b, mask), axis)


@operator("Unique")
def unique(b: NodeBuilder, x: Tensor, *, axis: int | None = None, sorted: int) -> list[Tensor]:
    """Each NaN is unlike any other."""
    x, axis = with_axis(b, x, axis)
    firsts, inverse, counts = distinct(b, x, axis)
    if not sorted and x.shape[axis] != 0:
        firsts, by_first = b.sort(firsts)
        counts = taken(b, counts, by_first)
        zeros = b.constant(0, DType.I64, firsts.shape)
        inverse = taken(b, b.scatter(zeros, by_first, b.iota(firsts.shape[0])), inverse)
    return [taken(b, x, firsts, axis), firsts, inverse, counts]
