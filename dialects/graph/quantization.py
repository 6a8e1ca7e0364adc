"""Linear quantisation: integers that stand for `(x - zero) * scale`.

A scale and a zero point broadcast to the tensor, so one operation serves for a whole tensor and for
each channel. With `axis` and `block`, each of their elements along that axis serves `block`
neighbours, and the last one serves those that are left.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, opt_prop_def, result_def

from ..core.attributes import Int
from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr import Shape
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..scalar import functions
from .base import Composite, check_axis, replaced
from .builder import Tensor
from .composites import widened
from .constants import ConstantOp


@irdl_op_definition
class DequantizeOp(Composite):
    """`(x - zero) * scale`. The difference is taken in i32, and the product in f32.

    The zero point is optional. It and the scale broadcast to `x`, or to its blocks of `block`
    elements along `axis`. An i32 scale gives an i32 product, as ONNX's integer operators need.

    %w = graph.dequantize %codes, %scale, %zero, axis = 0, block = 32 : tensor<384x1536xf32>
    """

    name = "graph.dequantize"
    input = operand_def()
    scale = operand_def()
    zero = opt_operand_def()
    axis = opt_prop_def(Int)
    block = opt_prop_def(Int)
    result = result_def()

    @property
    def options(self) -> dict[str, Any]:
        return {**super().options, "dtype": self.spec.dtype}

    @classmethod
    def infer(
        cls,
        x: Spec,
        scale: Spec,
        zero: Spec | None = None,
        *,
        dtype: DType = DType.F32,
        axis: int | None = None,
        block: int | None = None,
    ) -> Spec:
        require(x.dtype.is_integer, f"expected quantised integers, not {x}")
        fits = (dtype.is_float and scale.dtype.is_float) or dtype is scale.dtype is DType.I32
        require(fits, f"the scale {scale} cannot give {dtype}")
        require(not zero or zero.dtype is x.dtype, f"the zero point of {x} cannot be {zero}")
        _check_parameters(x, scale, zero, axis, block)
        return Spec(x.shape, dtype)

    def numpy(
        self, x: Array, *parameters: Array, dtype: DType, axis: int = 0, block: int | None = None
    ) -> Array:
        scale, *zero = (_picked(each, x, axis, block) for each in parameters)
        steps = x.astype(np.int32) - (zero[0].astype(np.int32) if zero else np.int32(0))
        wide = np.float32 if dtype.is_float else np.int32
        return functions.cast(np.asarray(steps.astype(wide) * scale.astype(wide)), dtype)

    def decompose(
        self, x: Tensor, *parameters: Tensor, dtype: DType, axis: int = 0, block: int | None = None
    ) -> Tensor:
        b, wide = x.builder, DType.F32 if dtype.is_float else DType.I32
        scale, *zero = (_spread(each, x, axis, block) for each in parameters)
        steps = b.cast(x, DType.I32)
        steps = steps - b.cast(zero[0], DType.I32) if zero else steps
        return b.cast(b.cast(steps, wide) * b.cast(scale, wide), dtype)


@irdl_op_definition
class QuantizeOp(Composite):
    """`round(x / scale) + zero`, saturated to the zero point's type. Ties go to the even step.

    The scale has the type of `x`. It and the zero point are shaped as for `graph.dequantize`.

    %codes = graph.quantize %x, %scale, %zero : tensor<1x56x56x64xui8>
    """

    name = "graph.quantize"
    input = operand_def()
    scale = operand_def()
    zero = operand_def()
    axis = opt_prop_def(Int)
    block = opt_prop_def(Int)
    result = result_def()

    @classmethod
    def infer(
        cls, x: Spec, scale: Spec, zero: Spec, axis: int | None = None, block: int | None = None
    ) -> Spec:
        require(x.dtype.is_float and scale.dtype is x.dtype, f"cannot divide {x} by {scale}")
        require(zero.dtype.is_integer, f"cannot quantise to {zero.dtype}")
        _check_parameters(x, scale, zero, axis, block)
        return Spec(x.shape, zero.dtype)

    def numpy(self, x: Array, *parameters: Array, axis: int = 0, block: int | None = None) -> Array:
        scale, zero = (_picked(each, x, axis, block) for each in parameters)
        wide = np.float64 if x.dtype == np.float64 else np.float32
        steps = np.rint(np.asarray(x / scale).astype(wide)) + zero.astype(wide)
        return functions.cast(np.asarray(steps), self.spec.dtype)

    def decompose(
        self, x: Tensor, *parameters: Tensor, axis: int = 0, block: int | None = None
    ) -> Tensor:
        b = x.builder
        scale, zero = (_spread(each, x, axis, block) for each in parameters)
        steps = b.round(widened(x / scale))
        source = zero.value.owner
        is_zero = (
            isinstance(source, ConstantOp) and source.is_splat and source.value.data.array == 0
        )
        return b.cast(steps if is_zero else steps + b.cast(zero, steps.dtype), zero.dtype)


def with_rank(x: Tensor, rank: int) -> Tensor:
    """With leading axes of size 1, as broadcasting would add them."""
    return x.builder.reshape(x, _aligned(x.shape, rank))


def _aligned(shape: Sequence[Any], rank: int) -> tuple[Any, ...]:
    return (1,) * (rank - len(shape)) + tuple(shape)


def _check_parameters(
    x: Spec, scale: Spec, zero: Spec | None, axis: int | None, block: int | None
) -> None:
    require((axis is None) == (block is None), "`axis` and `block` go together")
    grid: Shape = x.shape
    if axis is not None and block is not None:
        check_axis(axis, x)
        require(block >= 1, f"a block has at least 1 element, not {block}")
        grid = replaced(grid, axis, expr.ceildiv(grid[axis], block))
    for name, each in (("scale", scale), ("zero point", zero or scale)):
        pairs = zip(_aligned(each.shape, x.rank), grid, strict=False)
        fits = each.rank <= x.rank and all(own in (1, size) for own, size in pairs)
        require(fits, f"the {name} of {x} must broadcast to {list(grid)}, but is {each}")


def _picked(parameter: Array, x: Array, axis: int, block: int | None) -> Array:
    parameter = parameter.reshape(_aligned(parameter.shape, x.ndim))
    if block is None or parameter.shape[axis] == 1:
        return parameter
    return parameter.take(np.arange(x.shape[axis]) // block, axis)


def _spread(parameter: Tensor, x: Tensor, axis: int, block: int | None) -> Tensor:
    """A scale or a zero point, in a shape that broadcasts to `x`."""
    if block is None or (shape := _aligned(parameter.shape, x.rank))[axis] == 1:
        return parameter
    b, blocks = x.builder, shape[axis]
    apart = b.reshape(parameter, replaced(shape, axis, blocks, 1))
    repeated = b.broadcast(apart, replaced(shape, axis, blocks, block))
    whole_blocks = b.reshape(repeated, replaced(shape, axis, blocks * block))
    return b.slice(whole_blocks, [0] * x.rank, replaced(shape, axis, x.shape[axis]))
