"""Operations that go through one axis in order, and are independent along the others."""

from __future__ import annotations

from abc import ABC

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from ...errors import BrazeError
from ..core.attributes import Flag, Int, Word
from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr import Shape, Size
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import broadcast_shapes
from ..scalar import functions, running
from .base import GraphOp, check_axis, replaced
from .gathers import wrap_indices


class SerialOp(GraphOp, ABC):
    """An element depends on the steps before it, so the operation is a kernel of its own."""


@irdl_op_definition
class CumulativeOp(SerialOp):
    """Each element combined with those before it along an axis, or after it if `reverse`.

    The combiner is add, mul, min, max or logaddexp. With `exclusive`, an element leaves itself
    out, so that the first is the combiner's identity. The total of f32 is kept in f64, and that of
    a 16-bit float in f32, so that a long one does not drift.

    %offsets = graph.cumulative %counts, combiner = add, axis = 0, exclusive = true : tensor<9xi64>
    """

    name = "graph.cumulative"
    input = operand_def()
    combiner = prop_def(Word)
    axis = prop_def(Int)
    reverse = opt_prop_def(Flag)
    exclusive = opt_prop_def(Flag)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, combiner: str, axis: int, **_: bool | None) -> Spec:
        running.check_combiner(combiner, x.dtype)
        check_axis(axis, x)
        return x

    def numpy(
        self, x: Array, combiner: str, axis: int, reverse: bool = False, exclusive: bool = False
    ) -> Array:
        x = np.flip(x, axis) if reverse else x
        if exclusive and x.size:
            x = np.roll(x, 1, axis)
            np.moveaxis(x, axis, 0)[0] = running.identity(combiner, DType.of(x.dtype))
        totals = running.accumulate(combiner, x, axis)
        return np.flip(totals, axis) if reverse else totals


@irdl_op_definition
class ScatterOp(SerialOp):
    """A copy of `input` with updates, each at its own position but for its index along the axis.

    The indices and the updates broadcast against each other. An update replaces the element, or
    is combined with it by add, mul, min or max. Updates apply in order, so of equal indices the
    last wins. A negative index counts from the end, and one out of range is an error.

    %sums = graph.scatter %zeros, %ids, %rows, axis = 0, combiner = add : tensor<100x64xf32>
    """

    name = "graph.scatter"
    input = operand_def()
    indices = operand_def()
    updates = operand_def()
    axis = prop_def(Int)
    combiner = opt_prop_def(Word)
    result = result_def()

    @classmethod
    def infer(
        cls, x: Spec, indices: Spec, updates: Spec, axis: int, combiner: str | None = None
    ) -> Spec:
        check_axis(axis, x)
        if combiner is not None:
            functions.check_combiner(combiner, x.dtype)
        is_index = indices.dtype in (DType.I32, DType.I64)
        require(is_index, f"indices are i32 or i64, not {indices.dtype}")
        require(updates.dtype is x.dtype, f"the updates must be {x.dtype}, not {updates.dtype}")
        is_aligned = x.rank == indices.rank == updates.rank
        require(is_aligned, f"the indices and the updates must have {x.rank} axes")
        for slack in scatter_slacks(x.shape, indices.shape, updates.shape, axis):
            require(not expr.is_nonnegative(-slack - 1), f"the updates do not fit in {x}")
        has_room = x.shape[axis] != 0 or 0 in (*indices.shape, *updates.shape)
        require(has_room, f"axis {axis} of {x} has no place to update")
        return x

    def numpy(
        self, x: Array, indices: Array, updates: Array, axis: int, combiner: str | None = None
    ) -> Array:
        indices, updates = np.broadcast_arrays(indices, updates)
        slacks = scatter_slacks(x.shape, indices.shape, updates.shape, axis)
        if not all(map(expr.is_nonnegative, slacks)):
            raise BrazeError(f"updates of shape {updates.shape} do not fit in {x.shape}")
        grid = np.indices(indices.shape, sparse=True)
        result = x.copy()
        places = replaced(grid, axis, wrap_indices(indices, x.shape[axis]))
        running.scatter(combiner, result, places, updates)
        return result


def scatter_slacks(shape: Shape, indices: Shape, updates: Shape, axis: int) -> list[Size]:
    """What must be at least 0 for the updates to fit along the other axes."""
    covered = replaced(broadcast_shapes([indices, updates]), axis)
    return [have - want for have, want in zip(replaced(shape, axis), covered, strict=True)]
