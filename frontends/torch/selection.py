"""Operators whose results have a size that the data decides, so that PyTorch cannot infer it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Tensor
from ...errors import BrazeError
from ..common.builder import ImportBuilder
from ..common.selection import marked_positions, nonzero, taken


def _nonzero(b: ImportBuilder, x: Tensor) -> Tensor:
    return nonzero(b, x, axis=1)


def _nonzero_by_axis(b: ImportBuilder, x: Tensor) -> list[Tensor]:
    rows = nonzero(b, b.reshape(x, x.shape or [1]), axis=0)
    return [b.reshape(row, rows.shape[1:]) for row in b.split(rows, [1] * max(x.rank, 1), 0)]


def _masked_select(b: ImportBuilder, x: Tensor, mask: Tensor) -> Tensor:
    shape = b.broadcast_shape(x.shape, mask.shape)
    return _index(b, b.broadcast(x, shape), [b.broadcast(mask, shape)])


def _index(b: ImportBuilder, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    (axis, mask), *others = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if others or mask.dtype is not DType.BOOL:
        raise BrazeError("a mask must be the only index")
    covered, rest = x.shape[axis : axis + mask.rank], x.shape[axis + mask.rank :]
    merged = b.reshape(x, (*x.shape[:axis], expr.product(covered), *rest))
    return taken(b, merged, marked_positions(b, b.conform(mask, covered)), axis)


SELECTIONS: dict[str, Callable[..., Any]] = {
    "aten.nonzero.default": _nonzero,
    "aten.nonzero_numpy.default": _nonzero_by_axis,
    "aten.where.default": _nonzero_by_axis,
    "aten.masked_select.default": _masked_select,
    "aten.index.Tensor": _index,
}
