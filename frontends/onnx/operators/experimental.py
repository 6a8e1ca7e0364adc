"""Operators that ONNX has dropped or never took in, and that models still hold."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects.graph import Tensor, activations
from ...common.images.layers import per_channel
from ..builder import NodeBuilder
from ..table import operator


@operator("Affine")
def affine(b: NodeBuilder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return x * alpha + beta


@operator("ImageScaler")
def image_scaler(b: NodeBuilder, x: Tensor, *, scale: float, bias: Sequence[float]) -> Tensor:
    return x * scale + per_channel(b.constant(bias, x.dtype), x)


@operator("ParametricSoftplus")
def parametric_softplus(b: NodeBuilder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return activations.softplus(x * beta) * alpha


@operator("ScaledTanh")
def scaled_tanh(b: NodeBuilder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return b.tanh(x * beta) * alpha
