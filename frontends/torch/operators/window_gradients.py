"""The gradients of convolution and pooling. `g` is the gradient of the layer's result."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.spec import Spec
from ....dialects.graph import ConvGradientOp, ConvOp, Tensor
from ....dialects.graph.composites import widened
from ....dialects.graph.gradients.movement import resized
from ....dialects.graph.gradients.products import of_conv_input, overlapped, window_axes, windows
from ...common.arithmetic import number
from ...common.images import layers
from ...common.images.layers import channels_first, channels_last, pad_space
from ...common.movement import along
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
    steps = {"strides": tuple(window.strides), "dilations": tuple(window.dilations)}
    # What the windows slide over, and what has an element for each window.
    image, pooled = (g, x) if is_transposed else (x, g)

    def of_input() -> Tensor:
        if is_transposed:
            return resized(layers.convolution(g, weights, None, window, groups), x.shape)
        operands = channels_last(g), b.transpose(weights, [*range(2, x.rank), 1, 0])
        shape, low = (x.shape[0], *x.shape[2:], x.shape[1]), [0, *window.low, 0]
        return channels_first(of_conv_input(*operands, shape, groups=groups, low=low, **steps))

    def of_weights() -> Tensor:
        padded = pad_space(channels_last(widened(image)), window.low, window.high, 0)
        kernel = Spec((*window.sizes, weights.shape[1], weights.shape[0]), padded.dtype)
        counts = ConvOp.infer(
            padded.spec, kernel, steps["strides"], steps["dilations"], groups
        ).shape[1:-1]
        each = channels_last(
            resized(b.conform(widened(pooled), counts), (*pooled.shape[:2], *counts))
        )
        options = {"window": tuple(window.sizes), "groups": groups, **steps}
        taps = b.build(ConvGradientOp, padded, each, **options)
        return b.transpose(taps, [-1, -2, *range(x.rank - 2)])

    def of_bias() -> Tensor:
        return b.reduce("add", widened(g), [0, *range(2, g.rank)])

    builders = (of_input, of_weights, of_bias)
    return [build() if on else None for build, on in zip(builders, wanted, strict=True)]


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
        axes = window_axes(tuple(counts), *window[:3], first=1)
        return channels_first(
            overlapped(taps, (batch, *space, channels), axes, [0, *window.low, 0])
        )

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
