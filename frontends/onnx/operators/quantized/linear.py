"""Linear quantisation, and the products of quantised tensors, which are exact in i32."""

from __future__ import annotations

from typing import Any

from .....dialects.core.sizes import expr
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....dialects.graph.base import replaced
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ....common.builder import checked_axis
from ...builder import NodeBuilder
from ...table import operator
from ...tensors import dtype_of
from ..images.windows import conv


@operator("QuantizeLinear")
def quantize_linear(
    b: NodeBuilder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    """Limits: Only to integers of 8 or 16 bits."""
    declared = dtype_of(output_dtype) if output_dtype else None
    zero = b.constant(0, declared or DType.U8) if zero is None else zero
    if declared not in (None, zero.dtype):
        raise BrazeError(f"output_dtype is {declared}, but the zero point is {zero.dtype}")
    scale, zero = (_spread(b, each, x, axis, block_size) for each in (scale, zero))
    divided_as = dtype_of(precision) if precision else scale.dtype
    divided_as = divided_as if divided_as.is_float else DType.F64
    with b.rounding_each_step():  # ONNX says in which type to divide
        return _quantized(b.cast(x, divided_as) / b.cast(scale, divided_as), zero)


@operator("DequantizeLinear")
def dequantize_linear(
    b: NodeBuilder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    """Limits: Only from integers. Those of 2 or 4 bits must be constants."""
    steps = _centred(x, None if zero is None else _spread(b, zero, x, axis, block_size))
    factor = b.cast(_spread(b, scale, x, axis, block_size), DType.F32)
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    return b.cast(b.cast(steps, DType.F32) * factor, dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(b: NodeBuilder, x: Tensor) -> list[Tensor]:
    low = b.min(b.reduce("min", x, range(x.rank)), 0)
    high = b.max(b.reduce("max", x, range(x.rank)), 0)
    scale = b.select(b.eq(low, high), 1, (high - low) / DType.U8.limits[1])
    zero = b.cast(b.round(-low / scale), DType.U8)
    return [_quantized(x / scale, zero), scale, zero]


@operator("MatMulInteger")
def matmul_integer(
    b: NodeBuilder,
    left: Tensor,
    right: Tensor,
    left_zero: Tensor | None = None,
    right_zero: Tensor | None = None,
) -> Tensor:
    left_zero = None if left_zero is None else _by_row(b, left_zero, left)
    right_zero = None if right_zero is None else _by_column(b, right_zero)
    return _centred(left, left_zero) @ _centred(right, right_zero)


@operator("QLinearMatMul")
def qlinear_matmul(
    b: NodeBuilder,
    left: Tensor,
    left_scale: Tensor,
    left_zero: Tensor,
    right: Tensor,
    right_scale: Tensor,
    right_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    product = matmul_integer(b, left, right, left_zero, right_zero)
    unit = widened(_by_row(b, left_scale, left)) * widened(_by_column(b, right_scale))
    factor = unit / widened(_by_row(b, scale, product))
    return _quantized(b.cast(product, DType.F32) * factor, _by_row(b, zero, product))


@operator("ConvInteger")
def conv_integer(
    b: NodeBuilder,
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    **options: Any,
) -> Tensor:
    x_zero = None if x_zero is None else b.reshape(x_zero, ())
    w_zero = None if w_zero is None else _spread(b, w_zero, w, axis=0)
    return conv(b, _centred(x, x_zero), _centred(w, w_zero), **options)


@operator("QLinearConv")
def qlinear_conv(
    b: NodeBuilder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **options: Any,
) -> Tensor:
    total = conv_integer(b, x, w, x_zero, w_zero, bias=bias, **options)
    factor = b.reshape(x_scale, ()) * _spread(b, w_scale, total, axis=1) / b.reshape(scale, ())
    return _quantized(b.cast(total, DType.F32) * factor, b.reshape(zero, ()))


def _quantized(steps: Tensor, zero: Tensor) -> Tensor:
    """The cast saturates."""
    b = steps.builder
    if not zero.dtype.is_integer:
        raise BrazeError(f"cannot quantise to {zero.dtype}")
    rounded = b.round(widened(steps))
    return b.cast(rounded + b.cast(zero, rounded.dtype), zero.dtype)


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    b = x.builder
    if not x.dtype.is_integer:
        raise BrazeError(f"expected quantised integers, not {x.spec}")
    if zero is None:
        return b.cast(x, DType.I32)
    if zero.dtype is not x.dtype:
        raise BrazeError(f"the zero point of {x.spec} cannot be {zero.dtype}")
    return b.cast(x, DType.I32) - b.cast(zero, DType.I32)


def _spread(b: NodeBuilder, parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """A scale or a zero point, in a shape that broadcasts to `x`."""
    if parameter.spec.size == 1:
        return b.reshape(parameter, ())
    axis = checked_axis(axis, x.rank)
    size = x.shape[axis]
    wanted = replaced(x.shape, axis, expr.ceildiv(size, block)) if block > 0 else (size,)
    if (parameter := b.conform(parameter, wanted)).shape != wanted:
        raise BrazeError(f"{x.spec} needs parameters of shape {list(wanted)}, not {parameter.spec}")
    if block <= 0:
        return b.reshape(parameter, [size] + [1] * (x.rank - 1 - axis))
    blocks = wanted[axis]
    apart = b.reshape(parameter, replaced(x.shape, axis, blocks, 1))
    repeated = b.broadcast(apart, replaced(x.shape, axis, blocks, block))
    whole_blocks = b.reshape(repeated, replaced(x.shape, axis, blocks * block))
    return b.slice(whole_blocks, [0] * x.rank, x.shape)


def _by_row(b: NodeBuilder, parameter: Tensor, matrix: Tensor) -> Tensor:
    return _spread(b, parameter, matrix, axis=-2) if parameter.rank <= 1 else parameter


def _by_column(b: NodeBuilder, parameter: Tensor) -> Tensor:
    return b.reshape(parameter, ()) if parameter.shape == (1,) else parameter
