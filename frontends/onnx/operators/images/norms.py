"""Normalisation of tensors of shape `[batch, channels, *space]`."""

from __future__ import annotations

from collections.abc import Sequence

from .....dialects.core.sizes import expr
from .....dialects.graph import LayerNormOp, Tensor, composites
from .....dialects.graph.base import replaced
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ....common.failures import Refusal
from ....common.images import layers
from ...builder import NodeBuilder
from ...table import operator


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
) -> list[Tensor]:
    """Limits: training needs opset 14 or later."""
    if b.output_count > 1 and not training_mode:
        raise Refusal("training is not supported without training_mode")
    channels = x if x.rank > 1 else b.reshape(x, [x.spec.size, 1])
    if not spatial:  # each position has statistics of its own, as a channel does
        channels = b.reshape(channels, [channels.shape[0], expr.product(channels.shape[1:])])
        scale, bias, mean, variance = (_flat(each) for each in (scale, bias, mean, variance))
    running: list[Tensor] = []
    if training_mode:
        center, _, spread = composites.moments(widened(channels), [0, *range(2, channels.rank)])
        moments = _flat(center), _flat(spread)
        for old, new in zip((mean, variance), moments, strict=True):
            blended = b.cast(old, new.dtype) * momentum + new * (1 - momentum)
            running.append(b.cast(blended, old.dtype))
        mean, variance = moments
    y = layers.batch_norm(channels, scale, bias, mean, variance, epsilon)
    return [b.reshape(y, x.shape), *running]


@operator("MeanVarianceNormalization")
def mean_variance_normalization(
    b: NodeBuilder, x: Tensor, *, axes: Sequence[int], epsilon: float = 1e-9
) -> Tensor:
    _, centered, variance = composites.moments(widened(x), b.axes(axes or range(x.rank), x.rank))
    return b.cast(centered / (b.sqrt(variance) + epsilon), x.dtype)


def _flat(x: Tensor) -> Tensor:
    return x.builder.reshape(x, [x.spec.size])


@operator("LpNormalization")
def lp_normalization(b: NodeBuilder, x: Tensor, *, axis: int, p: int) -> Tensor:
    if p not in (1, 2):
        raise BrazeError(f"p must be 1 or 2, not {p}")
    wide, axes = widened(x), b.axes([axis], x.rank)
    peak = b.reduce("max", b.abs(wide), axes, keepdims=True)
    scaled = wide / b.select(peak > 0, peak, 1)  # so that no square overflows or vanishes
    total = b.reduce("add", b.abs(scaled) if p == 1 else scaled * scaled, axes, keepdims=True)
    norm = total if p == 1 else b.sqrt(total)
    return b.cast(scaled / b.select(b.eq(norm, 0), 1, norm), x.dtype)


@operator("LRN")
def local_response_normalization(
    b: NodeBuilder, x: Tensor, *, alpha: float, beta: float, bias: float, size: int
) -> Tensor:
    if x.rank < 2 or size < 1:
        raise BrazeError(f"cannot sum {size} channels of {x.spec}")
    wide, zeros = widened(x), [0] * x.rank
    squares = b.pad(wide * wide, replaced(zeros, 1, (size - 1) // 2), replaced(zeros, 1, size // 2))
    sums = b.pool("add", squares, [size if axis == 1 else 1 for axis in range(x.rank)])
    return b.cast(wide * (bias + alpha / size * sums) ** -beta, x.dtype)


@operator("InstanceNormalization")
def instance_normalization(
    b: NodeBuilder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float
) -> Tensor:
    x = layers.with_channels(x, scale)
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
