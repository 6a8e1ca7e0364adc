"""ONNX Runtime's QOperator format: a float operator between a dequantisation and a quantisation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....errors import BrazeError
from ....common.images import layers
from ... import contrib
from ...builder import NodeBuilder
from ...table import definition, operator
from ..activations import leaky_relu
from ..images.windows import average_pool, global_average_pool
from .linear import dequantize_linear, matmul_integer, quantize_linear

contrib_operator = partial(operator, domain=contrib.DOMAIN)


def _in_floats(
    arity: int, function: Callable[..., Tensor], b: NodeBuilder, *inputs: Any, **options: Any
) -> Tensor:
    """Each operand is followed by its scale and zero point, and the result's come last."""
    operands = [dequantize_linear(b, *inputs[3 * n : 3 * n + 3]) for n in range(arity)]
    scale, *rest = inputs[3 * arity :]
    zero = rest[0] if rest and rest[0] is not None else b.constant(0, inputs[0].dtype)
    return quantize_linear(b, function(b, *operands, **options), scale, zero)


def _pool(
    pool: Callable[..., Tensor], b: NodeBuilder, x: Tensor, *, channels_last: int, **options: Any
) -> Tensor:
    if not channels_last:
        return pool(b, x, **options)
    return layers.channels_last(pool(b, layers.channels_first(x), **options))


def _softmax(b: NodeBuilder, x: Tensor, *, axis: int, opset: int) -> Any:
    found = definition("Softmax", opset)
    if not found or not found.converter:
        raise BrazeError(f"Softmax of opset {opset} is not supported")
    return found.converter(b, x, axis=axis)


_FUNCTIONS: dict[str, tuple[int, Callable[..., Tensor]]] = {
    "QLinearAdd": (2, lambda b, x, y: x + y),
    "QLinearMul": (2, lambda b, x, y: x * y),
    "QLinearSigmoid": (1, lambda b, x: b.sigmoid(x)),
    "QLinearLeakyRelu": (1, leaky_relu),
    "QLinearSoftmax": (1, _softmax),
    "QLinearAveragePool": (1, partial(_pool, average_pool)),
    "QLinearGlobalAveragePool": (1, partial(_pool, global_average_pool)),
}

for _name, (_arity, _function) in _FUNCTIONS.items():
    contrib_operator(_name)(partial(_in_floats, _arity, _function))


@contrib_operator("QLinearWhere")
def qlinear_where(b: NodeBuilder, condition: Tensor, *inputs: Tensor | None) -> Tensor:
    return _in_floats(2, lambda b, x, y: b.select(condition, x, y), b, *inputs)


@contrib_operator("QLinearConcat")
def qlinear_concat(
    b: NodeBuilder, scale: Tensor, zero: Tensor, *inputs: Tensor, axis: int
) -> Tensor:
    count, extra = divmod(len(inputs), 3)
    if extra:
        raise BrazeError("each input needs a scale and a zero point")
    return _in_floats(count, lambda b, *pieces: b.concat(pieces, axis), b, *inputs, scale, zero)


@contrib_operator("QGemm")
def qgemm(
    b: NodeBuilder,
    left: Tensor,
    left_scale: Tensor,
    left_zero: Tensor,
    right: Tensor,
    right_scale: Tensor,
    right_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float,
    transA: int,
    transB: int,
) -> Tensor:
    left = b.transpose(left, [1, 0]) if transA else left
    right = b.transpose(right, [1, 0]) if transB else right
    total = matmul_integer(b, left, right, left_zero, right_zero)
    total = total if bias is None else total + bias
    y = b.cast(total, DType.F32) * (left_scale * right_scale * alpha)
    return y if scale is None else quantize_linear(b, y, scale, zero)
