"""Convolution, pooling and normalisation.

Windows slide with the channels last, between transposes that later passes cancel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import LayerNormOp, Tensor
from ....dialects.graph.composites import widened
from ....errors import BrazeError
from ..builder import ImportBuilder, checked_axis


class Window(NamedTuple):
    """How a window slides. Each field has an entry for each axis of space."""

    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    low: Sequence[Size]
    """The padding before each axis."""
    high: Sequence[Size]
    """The padding after each axis."""

    @property
    def spans(self) -> list[int]:
        """From the first element that a window reads to the last."""
        return [(n - 1) * gap + 1 for n, gap in zip(self.sizes, self.dilations, strict=True)]

    def positions(self, space: Sequence[Size]) -> list[Size]:
        """How many windows fit along each axis."""
        axes = zip(space, self.low, self.high, self.spans, self.strides, strict=True)
        return [(size + low + high - span) // step + 1 for size, low, high, span, step in axes]


def convolution(
    x: Tensor, weights: Tensor, bias: Tensor | None, window: Window, groups: int = 1
) -> Tensor:
    """The weights are `[filters, channels / groups, *window.sizes]`, and the bias `[filters]`."""
    b = x.builder
    _check_window(x, window)
    if weights.rank != x.rank or weights.shape[2:] != tuple(window.sizes):
        raise BrazeError(f"the weights {weights.spec} do not fit a window of {list(window.sizes)}")
    padded = pad_space(channels_last(x), window.low, window.high, 0)
    filters_last = b.transpose(weights, [*range(2, x.rank), 1, 0])
    y = b.conv(padded, filters_last, window.strides, window.dilations, groups)
    return channels_first(y if bias is None else y + bias)


def max_pool(x: Tensor, window: Window, ceil_mode: bool = False) -> Tensor:
    """With `ceil_mode`, a last window may reach beyond the padding."""
    _check_window(x, window)
    high = _high_for_ceiling(window) if ceil_mode else window.high
    padded = pad_space(channels_last(x), window.low, high, x.dtype.limits[0])
    return channels_first(_pool("max", padded, window))


def sum_pool(x: Tensor, window: Window, ceil_mode: bool = False) -> Tensor:
    _check_window(x, window)
    high = _high_for_ceiling(window) if ceil_mode else window.high
    return channels_first(_pool("add", pad_space(channels_last(x), window.low, high, 0), window))


def average_pool(
    x: Tensor, window: Window, ceil_mode: bool = False, count_padding: bool = False
) -> Tensor:
    total = sum_pool(widened(x), window, ceil_mode)
    return x.builder.cast(total / pooled_count(x, window, ceil_mode, count_padding), x.dtype)


def pooled_count(x: Tensor, window: Window, ceil_mode: bool, count_padding: bool) -> Tensor | int:
    """The elements in each window. What lies beyond the padding never counts."""
    if not ceil_mode and (count_padding or not any([*window.low, *window.high])):
        return math.prod(window.sizes)
    high = _high_for_ceiling(window) if ceil_mode else window.high
    beyond = [whole - padding for whole, padding in zip(high, window.high, strict=True)]
    counted = x.builder.constant(1, widened(x).dtype, (1, *x.shape[2:], 1))
    counted = pad_space(counted, window.low, window.high, count_padding)
    return channels_first(_pool("add", pad_space(counted, [0] * len(beyond), beyond, 0), window))


def batch_norm(
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
) -> Tensor:
    """For inference: `x * factor + shift`, where both depend on the channel alone."""
    x = with_channels(x, mean)
    b, wide = x.builder, widened(x)
    factor = 1 / b.sqrt(b.cast(variance, wide.dtype) + epsilon)
    if scale is not None:
        factor = factor * b.cast(scale, wide.dtype)
    shift = -b.cast(mean, wide.dtype) * factor
    if bias is not None:
        shift = shift + b.cast(bias, wide.dtype)
    return b.cast(wide * per_channel(factor, x) + per_channel(shift, x), x.dtype)


def group_norm(x: Tensor, scale: Tensor, bias: Tensor, groups: int, epsilon: float) -> Tensor:
    """The scale and the bias have a value for each channel."""
    x = with_channels(x, scale)
    b, apart = x.builder, grouped(widened(x), groups)
    shape = [*apart.shape[1:3], *[1] * (x.rank - 2)]
    scale, bias = (b.reshape(per_channel(widened(each), x), shape) for each in (scale, bias))
    y = b.build(LayerNormOp, apart, scale, bias, axis=2, epsilon=epsilon)
    return b.cast(b.reshape(y, x.shape), x.dtype)


def depth_to_space(x: Tensor, block: Sequence[int], groups: Size = 1) -> Tensor:
    """Channels in the order `[groups, *block, rest]` become a block in place of each position."""
    b, (batch, channels, *space), rank = x.builder, x.shape, len(block)
    rest = channels // (groups * math.prod(block)) if groups != 0 else 0
    apart = b.reshape(channels_last(x), [batch, *space, groups, *block, rest])
    pairs = [each for axis in range(1, 1 + rank) for each in (axis, axis + rank + 1)]
    moved = b.transpose(apart, [0, *pairs, rank + 1, apart.rank - 1])
    wider = [size * n for size, n in zip(space, block, strict=True)]
    return channels_first(b.reshape(moved, [batch, *wider, groups * rest]))


def grouped(x: Tensor, groups: int) -> Tensor:
    """As `[batch, groups, channels / groups, *space]`."""
    channels = x.shape[checked_axis(1, x.rank)]
    if groups < 1 or channels % groups != 0:
        raise BrazeError(f"cannot divide {channels} channels into {groups} groups")
    return x.builder.reshape(x, [x.shape[0], groups, channels // groups, *x.shape[2:]])


def with_channels(x: Tensor, values: Tensor) -> Tensor:
    """`x`, with an open number of channels taken to be that of `values`."""
    if x.rank < 2 or values.rank != 1 or not isinstance(x.builder, ImportBuilder):
        return x
    return x.builder.conform(x, [*values.shape, *x.shape[2:]])


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """A value for each channel, in a shape that broadcasts to `x`."""
    if x.rank < 2 or values.shape != x.shape[1:2]:
        raise BrazeError(f"expected a value for each channel of {x.spec}, not {values.spec}")
    return values.builder.reshape(values, [*values.shape, *[1] * (x.rank - 2)])


def channels_last(x: Tensor) -> Tensor:
    return x.builder.transpose(x, [0, *range(2, x.rank), 1])


def channels_first(x: Tensor) -> Tensor:
    return x.builder.transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)])


def _check_window(x: Tensor, window: Window) -> None:
    if x.rank < 3 or any(len(field) != x.rank - 2 for field in window):
        raise BrazeError(f"the window needs one entry for each axis of space in {x.spec}")


def _high_for_ceiling(window: Window) -> list[Size]:
    """The padding that admits a partial last window, unless that would start after the input."""
    return [
        expr.maximum(high, expr.minimum(high + stride - 1, span - 1))
        for high, stride, span in zip(window.high, window.strides, window.spans, strict=True)
    ]


def pad_space(x: Tensor, low: Sequence[Size], high: Sequence[Size], fill: float) -> Tensor:
    return x.builder.pad(x, [0, *low, 0], [0, *high, 0], fill) if any([*low, *high]) else x


def _pool(combiner: str, x: Tensor, window: Window) -> Tensor:
    sizes, strides, dilations = ([1, *field, 1] for field in window[:3])
    return x.builder.pool(combiner, x, sizes, strides, dilations)
