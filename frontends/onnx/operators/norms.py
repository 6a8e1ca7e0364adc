"""Normalisation of tensors of shape `[batch, channels, *space]`."""

from __future__ import annotations

from ....dialects.graph import LayerNormOp, Tensor
from ....errors import BrazeError
from ... import layers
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
    grouped = layers.grouped(x, num_groups)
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
    return layers.group_norm(x, scale, bias, num_groups, epsilon)
