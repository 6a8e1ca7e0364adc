"""Replacing a part of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ...errors import BrazeError
from ..core.attributes import Ints, Sizes
from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr import Shape, Size
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from .base import GraphOp, check_axis

UPDATE_OUTSIDE = "the update does not fit in its tensor"


@irdl_op_definition
class UpdateSliceOp(GraphOp):
    """`input` with the box at `starts` replaced by `update`.

    Each further operand is one i64 from the data, and is added to the start along the axis that
    `axes` gives for it. A box that is not wholly inside `input` is an error: nothing is clamped,
    and nothing counts from the end. It is never part of a kernel. `--bufferize` lets the kernel
    that computes `update` store it in the memory of `input`.

    %cache = graph.update_slice %old, %key, starts = [@past, 0] : tensor<512x64xf32>
    %next = graph.update_slice %y, %row, %step, starts = [0, 0], axes = [0] : tensor<160x8xf32>
    """

    name = "graph.update_slice"
    input = operand_def()
    update = operand_def()
    positions = var_operand_def()
    starts = prop_def(Sizes)
    axes = opt_prop_def(Ints)
    result = result_def()

    @classmethod
    def infer(
        cls, x: Spec, update: Spec, *positions: Spec, starts: Shape, axes: Sequence[int] = ()
    ) -> Spec:
        axes = axes or ()
        require(len(starts) == update.rank == x.rank, f"expected {x.rank} axes")
        require(update.dtype is x.dtype, f"the update must be {x.dtype}, not {update.dtype}")
        require(not expr.variables(*starts), "a start is made of numbers and symbols")
        is_paired = len(set(axes)) == len(axes) == len(positions)
        require(is_paired, "each position needs an axis of its own")
        for axis, position in zip(axes, positions, strict=True):
            check_axis(axis, x)
            require(position == Spec((), DType.I64), f"a position is one i64, not {position}")
        slacks = update_slacks(x.shape, update.shape, starts, axes)
        require(not any(isinstance(s, int) and s < 0 for s in slacks), f"the update leaves {x}")
        return x

    def numpy(
        self, x: Array, update: Array, *positions: Array, starts: Any, axes: Sequence[int] = ()
    ) -> Array:
        moves = {axis: position.item() for axis, position in zip(axes, positions, strict=True)}
        starts = [start + moves.get(axis, 0) for axis, start in enumerate(starts)]
        if not all(map(expr.is_nonnegative, update_slacks(x.shape, update.shape, starts))):
            raise BrazeError(UPDATE_OUTSIDE)
        result = x.copy()
        box = (slice(at, at + size) for at, size in zip(starts, update.shape, strict=True))
        result[tuple(box)] = update
        return result


def update_slacks(
    shape: Shape, box: Shape, starts: Sequence[Size], axes: Sequence[int] = ()
) -> list[Size]:
    """What must be at least 0 for a box to fit. Along `axes` its start is not known yet."""
    slacks: list[Size] = []
    for axis, (extent, size, start) in enumerate(zip(shape, box, starts, strict=True)):
        slacks += [extent - size] if axis in axes else [start, extent - size - start]
    return slacks
