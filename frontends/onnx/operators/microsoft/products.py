"""Products and convolutions that ONNX Runtime has fused with their neighbours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor, activations
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ...builder import NodeBuilder
from ...contrib import DOMAIN
from ...table import operator
from ..checks import choice, shaped
from ..images.windows import conv
from ..layers import gemm
from ..quantized import linear

operator("QuantizeLinear", domain=DOMAIN)(linear.quantize_linear)
operator("DequantizeLinear", domain=DOMAIN)(linear.dequantize_linear)

# How many parameters each takes, and its function.
_ACTIVATIONS: dict[str, tuple[int, Callable[..., Tensor]]] = {
    "Relu": (0, lambda x: x.builder.relu(x)),
    "Sigmoid": (0, lambda x: x.builder.sigmoid(x)),
    "Tanh": (0, lambda x: x.builder.tanh(x)),
    "Softplus": (0, activations.softplus),
    "Softsign": (0, activations.softsign),
    "LeakyRelu": (1, activations.leaky_relu),
    "ThresholdedRelu": (1, activations.thresholded_relu),
    "Elu": (1, activations.elu),
    "Selu": (2, lambda x, alpha, gamma: activations.elu(x, alpha) * gamma),
    "HardSigmoid": (2, activations.hard_sigmoid),
    "ScaledTanh": (2, lambda x, alpha, beta: x.builder.tanh(x * beta) * alpha),
    "ParametricSoftplus": (2, lambda x, alpha, beta: activations.softplus(x * beta) * alpha),
    "Clip": (2, lambda x, low, high: x.builder.min(x.builder.max(x, low), high)),
}


def _activated(x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    if not name:
        return x
    count, function = choice("activation", name, _ACTIVATIONS)
    if len(parameters) < count:
        raise BrazeError(f"the activation {name} has {len(parameters)} of its {count} parameters")
    return function(x, *parameters[:count])


@operator("FusedConv", domain=DOMAIN)
def fused_conv(
    b: NodeBuilder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **options: Any,
) -> Tensor:
    y = conv(b, x, w, bias, **options)
    y = y if residual is None else y + shaped(b, "Z", residual, y.shape)
    return _activated(y, activation, activation_params)


@operator("FusedGemm", domain=DOMAIN)
def fused_gemm(b: NodeBuilder, *inputs: Any, activation: str = "", **options: Any) -> Tensor:
    names = [f"activation_{name}" for name in ("alpha", "beta", "gamma")]
    parameters = [options.pop(name) for name in names if name in options]
    return _activated(gemm(b, *inputs, **options), activation, parameters)


@operator("FusedMatMul", domain=DOMAIN)
def fused_matmul(
    b: NodeBuilder,
    left: Tensor,
    right: Tensor,
    *,
    alpha: float,
    transA: int,
    transB: int,
    transBatchA: int,
    transBatchB: int,
) -> Tensor:
    product = _transposed(left, transBatchA, transA) @ _transposed(right, transBatchB, transB)
    return product if alpha == 1 else product * alpha


def _transposed(x: Tensor, rows_first: int, swapped: int) -> Tensor:
    """With `rows_first`, the batch's axes lie between the rows and the columns."""
    if x.rank < 2 or not (rows_first or swapped):
        return x
    *batch, rows, columns = [*range(1, x.rank - 1), 0, -1] if rows_first else range(x.rank)
    return x.builder.transpose(x, [*batch, columns, rows] if swapped else [*batch, rows, columns])


@operator("MatMulIntegerToFloat", domain=DOMAIN)
def matmul_integer_to_float(
    b: NodeBuilder,
    left: Tensor,
    right: Tensor,
    left_scale: Tensor,
    right_scale: Tensor,
    left_zero: Tensor | None = None,
    right_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    for name, each in (("scale", right_scale), ("zero point", right_zero)):
        if each is not None and each.rank == 1 and each.shape != (1,):
            shaped(b, f"the weights' {name}", each, right.shape[-1:])
    total = b.cast(linear.matmul_integer(b, left, right, left_zero, right_zero), DType.F32)
    y = total * (widened(left_scale) * widened(right_scale))
    if bias is not None:
        y += widened(shaped(b, "bias", bias, y.shape[-1:]))
    return b.cast(y, right_scale.dtype)


@operator("DynamicQuantizeMatMul", domain=DOMAIN)
def dynamic_quantize_matmul(
    b: NodeBuilder,
    x: Tensor,
    weights: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    steps, x_scale, x_zero = linear.dynamic_quantize_linear(b, widened(x))
    return matmul_integer_to_float(b, steps, weights, x_scale, scale, x_zero, zero, bias)
