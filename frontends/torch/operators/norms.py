"""Layer, group and batch norm.

Their `native` forms also give the mean and the inverse deviation, for the gradient. Those are
written as `graph.layer_norm` decomposes, so `--cse` computes them once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import LayerNormOp, StopFusionOp, Tensor
from ....dialects.graph.composites import inverse_deviation, moments, widened
from ....dialects.graph.composites import mean as average
from ...common.images import layers
from ..builder import AtenBuilder, Value
from ..table import operator
from .constants import refuse_training


@operator("layer_norm")
def layer_norm(
    b: AtenBuilder,
    x: Tensor,
    shape: Sequence[Size],
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    cudnn_enable: bool = False,
) -> Tensor:
    # Adding -0.0 changes no bit.
    operands = b.promoted(x, 1 if scale is None else scale, -0.0 if bias is None else bias)
    return b.build(LayerNormOp, *operands, axis=x.rank - len(shape), epsilon=float(epsilon))


@operator("native_layer_norm")
def native_layer_norm(
    b: AtenBuilder, x: Tensor, shape: Sequence[Size], scale: Any, bias: Any, epsilon: float
) -> list[Tensor]:
    y = layer_norm(b, x, shape, scale, bias, epsilon)
    return [y, *_statistics(x, x.rank - len(shape), epsilon)]


@operator("native_layer_norm_backward")
def layer_norm_backward(
    b: AtenBuilder, g: Tensor, x: Tensor, shape: Sequence[Size], *saved: Any
) -> list[Tensor | None]:
    """PyTorch's decomposition has the sums along rows and along columns share their terms.

    Those are different kernels, so each such term would be stored. Here they share only `g`.
    """
    center, inverse, scale, _bias, wanted = saved
    g, x = widened(b.build(StopFusionOp, g)), widened(x)
    center, inverse = (b.cast(each, x.dtype) for each in (center, inverse))
    outer, inner = range(x.rank - len(shape)), range(x.rank - len(shape), x.rank)
    normalized, scaled = (x - center) * inverse, g if scale is None else g * widened(scale)
    of_x = (
        scaled - average(scaled, inner) - normalized * average(scaled * normalized, inner)
    ) * inverse
    of_scale = b.reduce("add", (center - x) * -inverse * g, outer)
    pairs = zip((of_x, of_scale, b.reduce("add", g, outer)), wanted, strict=True)
    return [each if is_wanted else None for each, is_wanted in pairs]


def _statistics(x: Tensor, axis: int, epsilon: float) -> list[Tensor]:
    """Over the axes from `axis` on."""
    mean, _, variance = moments(widened(x), range(axis, x.rank))
    return [mean, inverse_deviation(variance, float(epsilon))]


@operator("group_norm")
def group_norm(
    b: AtenBuilder,
    x: Tensor,
    groups: int,
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    cudnn_enabled: bool = False,
) -> Tensor:
    ones, zeros = (b.constant(number, x.dtype, x.shape[1:2]) for number in (1, -0.0))
    scale, bias = ones if scale is None else scale, zeros if bias is None else bias
    return layers.group_norm(x, scale, bias, groups, float(epsilon))


@operator("native_group_norm")
def native_group_norm(
    b: AtenBuilder, x: Tensor, scale: Tensor | None, bias: Tensor | None, *numbers: Any
) -> list[Tensor]:
    *_sizes, groups, epsilon = numbers
    statistics = _statistics(layers.grouped(widened(x), groups), 2, epsilon)
    y = group_norm(b, x, groups, scale, bias, epsilon)
    return [y, *[b.reshape(each, each.shape[:2]) for each in statistics]]


@operator("batch_norm")
def batch_norm(
    b: AtenBuilder,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    epsilon: float,
    cudnn_enabled: bool = False,
) -> Tensor:
    if mean is None or variance is None:  # it uses the batch's own statistics, and keeps none
        return NotImplemented
    refuse_training(training)
    return layers.batch_norm(x, scale, bias, mean, variance, epsilon)


@operator("instance_norm")
def instance_norm(b: AtenBuilder, *arguments: Any) -> Tensor:
    """With running statistics it is a batch norm. PyTorch's decomposition would write them back."""
    uses_input_statistics = arguments[5]
    return NotImplemented if uses_input_statistics else batch_norm(b, *arguments)


@operator("_native_batch_norm_legit_no_training")
def batch_norm_for_inference(
    b: AtenBuilder,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> list[Tensor]:
    inverse = inverse_deviation(widened(variance), float(epsilon))
    return [layers.batch_norm(x, scale, bias, mean, variance, epsilon), mean, inverse]


@operator("_native_batch_norm_legit_functional")
def batch_norm_with_updates(
    b: AtenBuilder,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    training: bool,
    momentum: Value,
    epsilon: float,
) -> list[Tensor]:
    """The last two results are the running statistics after this batch."""
    running = [running_mean, running_variance]
    if not training:
        y = batch_norm_for_inference(b, x, scale, bias, running_mean, running_variance, 0, epsilon)
        return y + running
    x, axes = widened(x), [0, *range(2, x.rank)]
    mean, variance = (b.reshape(each, x.shape[1:2]) for each in moments(x, axes)[::2])
    y = layers.batch_norm(x, scale, bias, mean, variance, epsilon)
    inverse = inverse_deviation(variance, float(epsilon))
    count, share = b.promoted(expr.product(x.shape[axis] for axis in axes), momentum)
    pairs = zip(running, (mean, variance * (count / (count - 1))), strict=True)
    return [y, mean, inverse, *[new * share + widened(old) * (1 - share) for old, new in pairs]]
