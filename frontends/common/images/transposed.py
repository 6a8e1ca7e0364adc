"""Layers that spread each element over a window: the transposes of convolution and unfolding."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.base import replaced
from ....errors import BrazeError
from ..arithmetic import number
from ..movement import along
from . import layers
from .interpolation import clamped_index, is_inside
from .layers import Window


def convolution(
    x: Tensor, weights: Tensor, bias: Tensor | None, window: Window, groups: int = 1
) -> Tensor:
    """The weights are `[channels, filters / groups, *window.sizes]`. Padding cuts the result.

    Result `q * stride + r` is the sum of `x[q - t] * weights[t * stride + r]`. So it is an ordinary
    convolution over `t`, with filters of its own for each `r`, whose results then interleave.
    """
    b, ones = x.builder, [1] * len(window.sizes)
    if groups < 1 or weights.shape[0] % groups != 0:
        raise BrazeError(f"cannot divide {weights.shape[0]} channels into {groups} groups")
    dilations = list(window.dilations)
    for axis, stride in enumerate(window.strides):
        if stride > 1:
            weights, dilations[axis] = _dilated(weights, 2 + axis, dilations[axis]), 1
    by_phase = _by_phase(weights, window.strides, groups)
    inner = Window(list(map(expr.hint, by_phase.shape[2:])), ones, dilations, [], [])
    low, high, starts, shape = [], [], [], []
    for axis, stride in enumerate(window.strides):
        size, cut, reach = x.shape[2 + axis], window.low[axis], inner.spans[axis] - 1
        end = (size - 1) * stride + window.spans[axis] - window.high[axis]
        low.append(expr.maximum(reach - cut // stride, 0))
        high.append(expr.maximum(expr.ceildiv(end, stride) - size, 0))
        starts.append(cut + (low[-1] - reach) * stride)
        shape.append(end - cut)
    y = layers.convolution(x, by_phase, None, inner._replace(low=low, high=high), groups)
    y = layers.depth_to_space(y, window.strides, groups)
    y = b.slice(y, [0, 0, *starts], [*y.shape[:2], *shape])
    return y if bias is None else y + layers.per_channel(bias, y)


def _dilated(x: Tensor, axis: int, dilation: int) -> Tensor:
    """With `dilation - 1` zeros between the elements of an axis."""
    if dilation == 1:
        return x
    b, size, zeros = x.builder, x.shape[axis], [0] * (x.rank + 1)
    apart = b.reshape(x, replaced(x.shape, axis, size, 1))
    padded = b.pad(apart, zeros, replaced(zeros, axis + 1, dilation - 1))
    joined = b.reshape(padded, replaced(x.shape, axis, size * dilation))
    return b.slice(joined, zeros[1:], replaced(x.shape, axis, (size - 1) * dilation + 1))


def _by_phase(weights: Tensor, strides: Sequence[int], groups: int) -> Tensor:
    """A convolution's weights, with filters in the order `[groups, *strides, filters / groups]`."""
    b, (channels, filters, *sizes) = weights.builder, weights.shape
    taps = list(map(expr.ceildiv, sizes, strides))
    spare = [n * stride - size for n, stride, size in zip(taps, strides, sizes, strict=True)]
    padded = b.pad(weights, [0] * weights.rank, [0, 0, *spare])
    pairs = [each for pair in zip(taps, strides, strict=True) for each in pair]
    apart = b.reshape(padded, [groups, channels // groups, filters, *pairs])
    moved = b.transpose(apart, [0, *range(4, apart.rank, 2), 2, 1, *range(3, apart.rank, 2)])
    joined = b.reshape(moved, [groups * expr.product(strides) * filters, channels // groups, *taps])
    return b.slice(joined, [0, 0, *(n - 1 for n in taps)], joined.shape, [1, 1, *[-1] * len(taps)])


def fold(x: Tensor, space: Sequence[Size], window: Window) -> Tensor:
    """Add windows of shape `[batch, channels * elements, positions]` up into an image."""
    b, rank = x.builder, len(space)
    counts = window.positions(space)
    if x.rank != 3 or x.shape[1] % expr.product(window.sizes) != 0:
        raise BrazeError(f"{x.spec} does not hold windows of {list(window.sizes)}")
    leading = [x.shape[0], x.shape[1] // expr.product(window.sizes)]
    apart = b.reshape(x, [*leading, *window.sizes, *counts])
    paired = b.transpose(apart, [0, 1, *(2 + n + k for n in range(rank) for k in (0, rank))])
    y = b.reshape(paired, [*leading, *(n * k for n, k in zip(counts, window.sizes, strict=True))])
    for axis, (size, count) in enumerate(zip(space, counts, strict=True)):
        element, stride = b.iota(window.sizes[axis]), window.strides[axis]
        place = along(b.iota(size) + number(b, window.low[axis]), 0, 2)
        start = place - element * window.dilations[axis]
        is_read = is_inside(start, count * stride) & b.eq(b.rem(start, stride), 0)
        index = element * number(b, count) + clamped_index(start / stride, count)
        terms = b.select(along(is_read, 2 + axis, y.rank + 1), b.gather(y, index, 2 + axis), 0)
        y = b.reduce("max" if x.dtype is DType.BOOL else "add", terms, [3 + axis])
    return y
