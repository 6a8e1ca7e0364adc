"""Normalisation of tensors of shape `[batch, channels, *space]`."""

from __future__ import annotations

from ....dialects.graph import LayerNormOp, Tensor
from ....dialects.graph.composites import widened
from ....errors import BrazeError
from ... import layers
from ...builder import checked_axis
from ..builder import NodeBuilder
from ..table import operator


@operator("BatchNormalization")
def batch_normalization(
    b: NodeBuilder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    spatial: int = 1,
) -> Tensor:
    if training_mode or b.output_count > 1:
        raise BrazeError("training is not supported")
    if not spatial:
        raise BrazeError("statistics for each position (spatial = 0) are not supported")
    channels = x if x.rank > 1 else b.reshape(x, [x.spec.size, 1])
    return b.reshape(layers.batch_norm(channels, scale, bias, mean, variance, epsilon), x.shape)


@operator("InstanceNormalization")
def instance_normalization(
    b: NodeBuilder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float
) -> Tensor:
    scale, bias = (layers.per_channel(each, x) for each in (scale, bias))
    return b.build(LayerNormOp, x, scale, bias, axis=2, epsilon=epsilon)


@operator("GroupNormalization")
def normalize_and_scale_groups(
    b: NodeBuilder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int
) -> Tensor:
    """Before opset 21, the scale and the bias have a value for each group."""
    grouped = _grouped(x, num_groups)
    return b.reshape(instance_normalization(b, grouped, scale, bias, epsilon=epsilon), x.shape)


# The statistics are computed in f32 or better, whatever `stash_type` allows.
@operator("GroupNormalization", since=21)
def group_normalization(
    b: NodeBuilder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    epsilon: float,
    num_groups: int,
    stash_type: int,
) -> Tensor:
    grouped = _grouped(widened(x), num_groups)
    shape = [*grouped.shape[1:3], *[1] * (x.rank - 2)]
    scale, bias = (b.reshape(layers.per_channel(widened(each), x), shape) for each in (scale, bias))
    y = b.build(LayerNormOp, grouped, scale, bias, axis=2, epsilon=epsilon)
    return b.cast(b.reshape(y, x.shape), x.dtype)


def _grouped(x: Tensor, groups: int) -> Tensor:
    channels = x.shape[checked_axis(1, x.rank)]
    if groups < 1 or channels % groups != 0:
        raise BrazeError(f"cannot divide {channels} channels into {groups} groups")
    return x.builder.reshape(x, [x.shape[0], groups, channels // groups, *x.shape[2:]])
