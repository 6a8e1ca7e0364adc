"""Activation functions that are not one scalar function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ....dialects.graph import ArgMaxOp, GeluOp, LogSoftmaxOp, SoftmaxOp, Tensor, activations
from ....dialects.graph.builder import Operand
from ....dialects.graph.composites import positions
from ....errors import BrazeError
from ...common import transcendental
from ...common.arithmetic import as_real
from ...common.builder import checked_axis
from ..builder import NodeBuilder
from ..table import operator
from .reshaping import flatten


@operator("LeakyRelu")
@operator("PRelu")
def leaky_relu(b: NodeBuilder, x: Tensor, alpha: Operand) -> Tensor:
    return activations.leaky_relu(x, alpha)


@operator("ThresholdedRelu")
def thresholded_relu(b: NodeBuilder, x: Tensor, *, alpha: float) -> Tensor:
    return activations.thresholded_relu(x, alpha)


@operator("Shrink")
def shrink(b: NodeBuilder, x: Tensor, *, bias: float, lambd: float) -> Tensor:
    """ONNX's body makes `lambd` an integer for integers, and negates it even if unsigned."""
    real = as_real(x)
    shrunk = b.select(real < -lambd, real + bias, b.select(real > lambd, real - bias, 0))
    return b.cast(shrunk, x.dtype)


@operator("Elu")
def elu(b: NodeBuilder, x: Tensor, *, alpha: float) -> Tensor:
    return activations.elu(x, alpha)


@operator("Selu")
def selu(b: NodeBuilder, x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return elu(b, x, alpha=alpha) * gamma


@operator("Celu")
def celu(b: NodeBuilder, x: Tensor, *, alpha: float) -> Tensor:
    return b.select(x < 0, transcendental.apply("expm1", x / alpha) * alpha, x)


@operator("HardSigmoid")
def hard_sigmoid(b: NodeBuilder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return activations.hard_sigmoid(x, alpha, beta)


@operator("HardSwish")
def hard_swish(b: NodeBuilder, x: Tensor) -> Tensor:
    return x * hard_sigmoid(b, x, alpha=1 / 6, beta=0.5)


@operator("Swish")
def swish(b: NodeBuilder, x: Tensor, *, alpha: float) -> Tensor:
    return x * b.sigmoid(x * alpha)


@operator("Softplus")
def softplus(b: NodeBuilder, x: Tensor) -> Tensor:
    return activations.softplus(x)


@operator("Softsign")
def softsign(b: NodeBuilder, x: Tensor) -> Tensor:
    return activations.softsign(x)


@operator("Mish")
def mish(b: NodeBuilder, x: Tensor) -> Tensor:
    return x * b.tanh(softplus(b, x))


@operator("Gelu")
def gelu(b: NodeBuilder, x: Tensor, *, approximate: str) -> Tensor:
    if approximate not in ("none", "tanh"):
        raise BrazeError(f"approximate is none or tanh, not {approximate!r}")
    return b.build(GeluOp, x, approximate=approximate == "tanh" or None)


@operator("Softmax", since=13)
def softmax(b: NodeBuilder, x: Tensor, *, axis: int) -> Tensor:
    return b.build(SoftmaxOp, x, axis=checked_axis(axis, x.rank))


@operator("LogSoftmax", since=13)
def log_softmax(b: NodeBuilder, x: Tensor, *, axis: int) -> Tensor:
    return b.build(LogSoftmaxOp, x, axis=checked_axis(axis, x.rank))


@operator("Hardmax", since=13)
def hardmax(b: NodeBuilder, x: Tensor, *, axis: int) -> Tensor:
    axis = checked_axis(axis, x.rank)
    if x.shape[axis] == 0:
        return x
    best = b.build(ArgMaxOp, x, axis=axis, keepdims=True)
    return b.cast(b.eq(positions(x, axis), best), x.dtype)


def _over_trailing_axes(
    along_axis: Callable[..., Tensor], b: NodeBuilder, x: Tensor, *, axis: int
) -> Tensor:
    """Before opset 13, all the axes from `axis` on count as one."""
    if checked_axis(axis, x.rank) == x.rank - 1:
        return along_axis(b, x, axis=axis)
    return b.reshape(along_axis(b, flatten(b, x, axis=axis), axis=1), x.shape)


operator("Softmax")(partial(_over_trailing_axes, softmax))
operator("LogSoftmax")(partial(_over_trailing_axes, log_softmax))
operator("Hardmax")(partial(_over_trailing_axes, hardmax))
