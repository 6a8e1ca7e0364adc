"""The gradients of convolution and pooling. `g` is the gradient of the layer's result."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import Tensor
from ....dialects.graph.composites import widened
from ....dialects.graph.gradients.movement import resized
from ....dialects.graph.gradients.products import of_conv_weights, overlapped, window_axes, windows
from ...common.images import layers, transposed
from ...common.images.interpolation import along, number
from ...common.images.layers import Window, channels_first, channels_last, pad_space
from ..builder import AtenBuilder
from ..table import operator
from .windows import Steps, batched, fixed_window, window_of


@operator("convolution_backward")
def convolution_backward(
    b: AtenBuilder,
    g: Tensor,
    x: Tensor,
    weights: Tensor,
    bias_shape: Sequence[Size] | None,
    strides: Steps,
    padding: Steps,
    dilations: Steps,
    is_transposed: bool,
    output_padding: Steps,
    groups: int,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """A convolution and its transpose are each other's gradient, by their input."""
    window = window_of(x.rank - 2, fixed_window(weights), strides, padding, dilations)
    # What the windows slide over, and what has an element for each window.
    image, pooled = (g, x) if is_transposed else (x, g)

    def of_input() -> Tensor:
        if is_transposed:
            return resized(layers.convolution(g, weights, None, window, groups), x.shape)
        reaches = zip(_covered(g.shape[2:], window), window.low, x.shape[2:], strict=True)
        cut = window._replace(high=[covered - low - size for covered, low, size in reaches])
        return transposed.convolution(g, weights, None, cut, groups)

    def of_weights() -> Tensor:
        padded = pad_space(channels_last(widened(image)), window.low, window.high, 0)
        shape = (*window.sizes, *weights.shape[1::-1])
        taps = of_conv_weights(channels_last(widened(pooled)), padded, shape, *window[1:3])
        return b.transpose(taps, [-1, -2, *range(x.rank - 2)])

    def of_bias() -> Tensor:
        return b.reduce("add", widened(g), [0, *range(2, g.rank)])

    builders = (of_input, of_weights, of_bias)
    return [build() if on else None for build, on in zip(builders, wanted, strict=True)]


def _covered(counts: Sequence[Size], window: Window) -> list[Size]:
    """From the start of the first of so many windows to the end of the last."""
    axes = zip(counts, window.strides, window.spans, strict=True)
    return [(count - 1) * stride + span for count, stride, span in axes]


def _average_pool_backward(
    rank: int,
    b: AtenBuilder,
    g: Tensor,
    x: Tensor,
    sizes: Steps,
    strides: Steps,
    padding: Steps,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
) -> Tensor:
    window, space = window_of(rank, sizes, strides or sizes, padding, 1), x.shape[-rank:]

    def spread(g: Tensor) -> Tensor:
        (batch, channels, *counts), plane = g.shape, b.constant(0, g.dtype, (1, 1, *space))
        g = channels_last(
            g / (divisor or layers.pooled_count(plane, window, ceil_mode, count_padding))
        )
        once = [n for count in counts for n in (count, 1)]
        each = [n for pair in zip(counts, window.sizes, strict=True) for n in pair]
        taps = b.broadcast(b.reshape(g, [batch, *once, channels]), [batch, *each, channels])
        padded = (batch, *[low + n for low, n in zip(window.low, space, strict=True)], channels)
        total = overlapped(taps, padded, window_axes(tuple(counts), *window[:3], first=1))
        return channels_first(b.slice(total, [0, *window.low, 0], [batch, *space, channels]))

    return batched(widened(g), window, spread)


def _max_pool_backward(rank: int, b: AtenBuilder, g: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    """Each element sums the windows that may hold it and that name it as their maximum.

    The space is cut into blocks of one stride. All of a block look at the same few windows: with
    a size of 3, a stride of 2 and a padding of 1, elements `2q` and `2q + 1` at `q` and `q + 1`.
    """
    sizes, strides, padding, dilations, _ceil_mode, indices = arguments
    window, space = window_of(rank, sizes, strides or sizes, padding, dilations), x.shape[-rank:]
    blocks = list(map(expr.ceildiv, space, window.strides))
    axes = list(zip(window.low, window.spans, window.strides, strict=True))
    before = [expr.maximum((span - 1 - low) // stride, 0) for low, span, stride in axes]
    near = [n + 1 + expr.ceildiv(low, step) for n, (low, _, step) in zip(before, axes, strict=True)]

    def candidates(y: Tensor) -> Tensor:
        """As `[batch, block, 1, window, block, 1, window, ..., channels]`."""
        y = channels_last(b.reshape(y, (1, *y.shape)[-rank - 2 :]))
        reach = [count + n - 1 for count, n in zip(blocks, near, strict=True)]
        y = resized(y, (y.shape[0], *reach, y.shape[-1]), [0, *before, 0])
        y = windows(y, window_axes(tuple(blocks), near, [1] * rank, [1] * rank, first=1))
        apart = [n for count, each in zip(blocks, near, strict=True) for n in (count, 1, each)]
        return b.reshape(y, [y.shape[0], *apart, y.shape[-1]])

    index = number(b, 0)
    for n, (size, count, stride) in enumerate(zip(space, blocks, window.strides, strict=True)):
        place = along(b.iota(count), 0, 2) * stride + b.iota(stride)
        index = index * number(b, size) + along(place, 1 + 3 * n, 2 + 3 * rank)
    shares = b.select(b.eq(candidates(indices), index), candidates(widened(g)), 0)
    total = b.reduce("add", shares, range(3, shares.rank, 3))
    whole = [count * stride for count, stride in zip(blocks, window.strides, strict=True)]
    (batch, *_, channels) = total.shape
    total = resized(b.reshape(total, [batch, *whole, channels]), (batch, *space, channels))
    return b.reshape(channels_first(total), x.shape)


for _rank in (2, 3):
    operator(f"avg_pool{_rank}d_backward")(partial(_average_pool_backward, _rank))
    operator(f"max_pool{_rank}d_with_indices_backward")(partial(_max_pool_backward, _rank))
