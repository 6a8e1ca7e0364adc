"""Linear quantisation, and the products of quantised tensors, which are exact in i32."""

from __future__ import annotations

from typing import Any

from .....dialects.core.sizes import expr
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import DequantizeOp, QuantizeOp, Tensor
from .....dialects.graph.base import replaced
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ....common.builder import checked_axis
from ...builder import NodeBuilder
from ...table import operator
from ...tensors import dtype_of
from ..images.windows import conv

# Each row's range ends with folding a vector's lanes, which a shorter row would not repay.
_LEAST_ROW = 64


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
    scale, zero = (_shaped(b, each, x, axis, block_size) for each in (scale, zero))
    divided_as = dtype_of(precision) if precision else scale.dtype
    divided_as = divided_as if divided_as.is_float else DType.F64
    with b.rounding_each_step():  # ONNX says in which type to divide
        x, scale = b.cast(x, divided_as), b.cast(scale, divided_as)
        return b.build(QuantizeOp, x, scale, zero, **_blocks(x, axis, block_size))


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
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    scale = scale if scale.dtype.is_half else b.cast(scale, DType.F32)
    parameters = [
        _shaped(b, each, x, axis, block_size) for each in (scale, zero) if each is not None
    ]
    return b.cast(b.build(DequantizeOp, x, *parameters, **_blocks(x, axis, block_size)), dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(b: NodeBuilder, x: Tensor) -> list[Tensor]:
    low, high = b.min(_extreme(b, "min", x), 0), b.max(_extreme(b, "max", x), 0)
    scale = b.select(b.eq(low, high), 1, (high - low) / DType.U8.limits[1])
    zero = b.cast(b.round(-low / scale), DType.U8)
    return [b.build(QuantizeOp, x, scale, zero), scale, zero]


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
    return _centred(b, left, left_zero) @ _centred(b, right, right_zero)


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
    w_zero = None if w_zero is None else _shaped(b, w_zero, w, axis=0)
    return conv(b, _centred(b, x, x_zero), _centred(b, w, w_zero), **options)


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
    factor = b.reshape(x_scale, ()) * _shaped(b, w_scale, total, axis=1) / b.reshape(scale, ())
    return _quantized(b.cast(total, DType.F32) * factor, b.reshape(zero, ()))


def _extreme(b: NodeBuilder, combiner: str, x: Tensor) -> Tensor:
    """Row by row first, which the threads can share, and the kernel that makes the rows can do."""
    has_rows = x.rank > 1 and expr.hint(x.shape[-1]) >= _LEAST_ROW
    rows = b.reduce(combiner, x, [-1]) if has_rows else x
    return b.reduce(combiner, rows, range(rows.rank))


def _quantized(steps: Tensor, zero: Tensor) -> Tensor:
    """The cast saturates."""
    b = steps.builder
    if not zero.dtype.is_integer:
        raise BrazeError(f"cannot quantise to {zero.dtype}")
    rounded = b.round(widened(steps))
    return b.cast(rounded + b.cast(zero, rounded.dtype), zero.dtype)


def _centred(b: NodeBuilder, x: Tensor, zero: Tensor | None) -> Tensor:
    """`x - zero` in i32, in the form that `--fold-quantization` looks for."""
    zeros = [] if zero is None else [b.conform_broadcast(zero, x.shape)]
    return b.build(DequantizeOp, x, b.constant(1, DType.I32), *zeros, dtype=DType.I32)


def _blocks(x: Tensor, axis: int, block: int) -> dict[str, int]:
    if block < 0:
        raise BrazeError(f"the block size cannot be {block}")
    return {"axis": checked_axis(axis, x.rank), "block": block} if block else {}


def _shaped(b: NodeBuilder, parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """A scale or a zero point, in a shape that broadcasts to `x` or to its blocks."""
    if parameter.spec.size == 1:
        return b.reshape(parameter, ())
    axis = checked_axis(axis, x.rank)
    size = x.shape[axis]
    wanted = replaced(x.shape, axis, expr.ceildiv(size, block)) if block > 0 else (size,)
    if (parameter := b.conform(parameter, wanted)).shape != wanted:
        whole = f"{x.spec} in blocks of {block}" if block else x.spec
        raise BrazeError(f"{whole} needs parameters of shape {list(wanted)}, not {parameter.spec}")
    return parameter if block > 0 else b.reshape(parameter, [size] + [1] * (x.rank - 1 - axis))


def _by_row(b: NodeBuilder, parameter: Tensor, matrix: Tensor) -> Tensor:
    return _shaped(b, parameter, matrix, axis=-2) if parameter.rank <= 1 else parameter


def _by_column(b: NodeBuilder, parameter: Tensor) -> Tensor:
    return b.reshape(parameter, ()) if parameter.shape == (1,) else parameter
