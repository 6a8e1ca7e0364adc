"""Reads at indices that come from the data.

A negative index counts from the end, and one out of range is an error when the model runs.
`in_bounds = true` promises `0 <= index < size`, and nothing is checked.
"""

from __future__ import annotations

from abc import ABC

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from ...errors import BrazeError
from ..core.attributes import Flag, Int
from ..core.operation import require
from ..core.sizes.expr import Size
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..scalar import terms
from ..scalar.terms import Source, Term
from .base import Point, Primitive, check_axis, replaced


class GatheringOp(Primitive, ABC):
    input = operand_def()
    indices = operand_def()
    axis = prop_def(Int)
    in_bounds = opt_prop_def(Flag)
    result = result_def()


@irdl_op_definition
class GatherOp(GatheringOp):
    """numpy's `take`: the axis is replaced by the axes of the indices.

    %vectors = graph.gather %table, %ids, axis = 0 : tensor<128x384xf32>
    """

    name = "graph.gather"

    @classmethod
    def infer(cls, x: Spec, indices: Spec, axis: int, in_bounds: bool | None = None) -> Spec:
        _check(x, indices, axis)
        return Spec(replaced(x.shape, axis, *indices.shape), x.dtype)

    def numpy(self, x: Array, indices: Array, axis: int, in_bounds: bool = False) -> Array:
        # `np.take` would copy a whole table that lies unaligned in a file.
        return x[(*[slice(None)] * axis, wrap_indices(indices, x.shape[axis]))]

    def element(
        self, at: Point, x: Source, indices: Source, axis: int, in_bounds: bool = False
    ) -> Term:
        end = axis + len(indices.shape)
        position = _position(indices[at.index[axis:end]], x.shape[axis], in_bounds)
        return x[(*at.index[:axis], position, *at.index[end:])]


@irdl_op_definition
class GatherElementsOp(GatheringOp):
    """One element for each index, which replaces its own position along the axis.

    %features = graph.gather_elements %x, %chosen, axis = 1 : tensor<1000x100xf32>
    """

    name = "graph.gather_elements"

    @classmethod
    def infer(cls, x: Spec, indices: Spec, axis: int, in_bounds: bool | None = None) -> Spec:
        _check(x, indices, axis)
        require(x.rank == indices.rank, f"the indices must have {x.rank} axes")
        for have, want in zip(replaced(x.shape, axis), replaced(indices.shape, axis), strict=True):
            spare = have - want
            require(
                isinstance(spare, int) and spare >= 0, "the indices {} may exceed {}", indices, x
            )
        return Spec(indices.shape, x.dtype)

    def numpy(self, x: Array, indices: Array, axis: int, in_bounds: bool = False) -> Array:
        grid = np.indices(indices.shape, sparse=True)
        return x[replaced(grid, axis, wrap_indices(indices, x.shape[axis]))]

    def element(
        self, at: Point, x: Source, indices: Source, axis: int, in_bounds: bool = False
    ) -> Term:
        return x[replaced(at.index, axis, _position(indices[at.index], x.shape[axis], in_bounds))]


def wrap_indices(indices: Array, size: int) -> Array:
    """Count negative indices from the end, and refuse those out of range."""
    indices = indices.astype(np.int64, copy=False)  # a narrower type may not hold the size
    outside = (indices < -size) | (indices >= size)
    if outside.any():
        raise BrazeError(
            f"the index {indices[outside].flat[0]} is out of range for a size of {size}"
        )
    return np.where(indices < 0, indices + size, indices)


def _position(index: Term, size: Size, in_bounds: bool) -> Term:
    return index if in_bounds else terms.checked(index, size)


def _check(x: Spec, indices: Spec, axis: int) -> None:
    check_axis(axis, x)
    require(
        indices.dtype in (DType.I32, DType.I64), "indices are i32 or i64, not {}", indices.dtype
    )
    require(x.shape[axis] != 0 or indices.size == 0, "axis {} of {} has nothing to gather", axis, x)
