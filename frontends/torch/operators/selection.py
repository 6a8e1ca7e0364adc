"""Operators whose results have a size that the data decides, so that PyTorch cannot infer it.

Their converters cannot ask the builder for the type of the result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ...common.arithmetic import number
from ...common.selection import distinct, marked_positions, nonzero, taken, with_axis
from ..builder import AtenBuilder
from ..table import ConverterT, operator
from .indexing import index
from .segments import passed

SELECTIONS: set[str] = set()


def _selection(*names: str) -> Callable[[ConverterT], ConverterT]:
    SELECTIONS.update(names)
    return operator(*names)


@_selection("nonzero", "argwhere")
def nonzero_(b: AtenBuilder, x: Tensor) -> Tensor:
    return nonzero(b, x, axis=1)


@_selection("nonzero_numpy", "where.default")
def nonzero_by_axis(b: AtenBuilder, x: Tensor) -> list[Tensor]:
    rows = nonzero(b, b.reshape(x, x.shape or [1]), axis=0)
    return [b.reshape(row, rows.shape[1:]) for row in b.split(rows, [1] * max(x.rank, 1), 0)]


@_selection("masked_select")
def masked_select(b: AtenBuilder, x: Tensor, mask: Tensor) -> Tensor:
    shape = b.broadcast_shape(x.shape, mask.shape)
    return index_by_masks(b, b.broadcast(x, shape), [b.broadcast(mask, shape)])


@_selection("index.Tensor")
def index_by_masks(b: AtenBuilder, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """A mask stands for its marked positions, on the axes that it covers merged into one."""
    plain = list(indices)
    for axis, mask in enumerate(indices):
        if mask is not None and mask.dtype in (DType.BOOL, DType.U8):
            covered, rest = x.shape[axis : axis + mask.rank], x.shape[axis + mask.rank :]
            x = b.reshape(x, (*x.shape[:axis], expr.product(covered), *rest))
            plain[axis] = at = marked_positions(b, b.conform(b.cast(mask, DType.BOOL), covered))
            if sum(each is not None for each in indices) == 1:
                return taken(b, x, at, axis)
    return index(b, x, plain)


@_selection("_unique2")
def unique(b: AtenBuilder, x: Tensor, is_sorted: bool, inverse: bool, counts: bool) -> list[Tensor]:
    """It is always sorted."""
    return _unique(b, x, None, inverse, counts, consecutive=False)


@_selection("_unique")
def unique_without_counts(
    b: AtenBuilder, x: Tensor, is_sorted: bool, inverse: bool
) -> list[Tensor]:
    return unique(b, x, is_sorted, inverse, False)[:2]


@_selection("unique_dim")
def unique_along(b: AtenBuilder, x: Tensor, dim: int, *flags: bool) -> list[Tensor]:
    return _unique(b, x, dim, True, True, consecutive=False)


@_selection("unique_consecutive")
def unique_consecutive(
    b: AtenBuilder, x: Tensor, inverse: bool, counts: bool, dim: int | None
) -> list[Tensor]:
    return _unique(b, x, dim, inverse, counts, consecutive=True)


def _unique(
    b: AtenBuilder, x: Tensor, dim: int | None, inverse: bool, counts: bool, consecutive: bool
) -> list[Tensor]:
    """Along an axis, PyTorch gives all the results, wanted or not."""
    if dim == -1:
        raise BrazeError("PyTorch infers a wrong shape for dim=-1; count the axis from the front")
    line, axis = with_axis(b, x, dim)
    firsts, groups, sizes = distinct(b, line, axis, consecutive)
    if dim is None:
        nothing = b.constant(0, DType.I64, (0,))
        groups = b.reshape(groups, x.shape) if inverse else nothing
        sizes = sizes if counts else nothing
    return [taken(b, line, firsts, axis), groups, sizes]


@_selection("repeat_interleave.Tensor")
def repeated_positions(b: AtenBuilder, repeats: Tensor, *, output_size: Size | None) -> Tensor:
    """`[2, 0, 1]` gives `[0, 0, 2]`."""
    repeats = b.cast(repeats, DType.I64)
    total = b.size_from(repeats.sum())
    if output_size is not None and not b.assumptions.equate(total, output_size):
        raise BrazeError(f"the repeats add up to {total}, and not to {output_size}")
    ends = b.select(repeats < 0, -1, b.cumulative("add", repeats, 0))
    return passed(b, ends, total if output_size is None else output_size)


@_selection("repeat_interleave.self_Tensor")
def repeat_interleave(
    b: AtenBuilder, x: Tensor, repeats: Tensor, dim: int | None, *, output_size: Size | None
) -> Tensor:
    line, axis = with_axis(b, x, dim)
    repeats = b.broadcast(repeats, [line.shape[axis]])
    return taken(b, line, repeated_positions(b, repeats, output_size=output_size), axis)


@_selection("bincount")
def bincount(b: AtenBuilder, x: Tensor, weights: Tensor | None, least: Size) -> Tensor:
    x = b.cast(x, DType.I64)
    count = b.size_from(b.max(b.max(x.max(), -1) + 1, number(b, least)))
    if weights is None:
        weights = b.constant(1, DType.I64, x.shape)
    elif weights.dtype is not DType.F32:
        weights = b.cast(weights, DType.F64)
    bins = b.select(x < 0, x - number(b, count), x)  # out of range, and not from the end
    return b.scatter(b.constant(0, weights.dtype, (count,)), bins, weights, 0, "add")
