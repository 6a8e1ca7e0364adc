"""The gradients of matrix products, and of convolutions and pools.

A pool is a reduction of its windows, and a convolution a product with them. So both have the
gradient of that, after which the windows are added up where they overlap. Without strides, a
convolution's gradient is a convolution again, which stores no windows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core.sizes import expr
from ...core.sizes.expr import Shape, Size
from ...core.types.dtypes import DType
from ..base import replaced
from ..builder import Builder, Tensor
from ..composites import flipped
from ..contractions import optional_operands
from ..gathers import GatherOp
from ..movement import ViewOp
from ..windows import ConvGradientOp
from .combining import reduced
from .movement import resized
from .table import EXPANSIONS, rule_of


@rule_of("matmul")
def _matmul(b: Builder, g: Tensor, y: Tensor, left: Tensor, right: Tensor, **_: Any) -> Any:
    left, right = b.cast(left, g.dtype), b.cast(right, g.dtype)
    of_left = g @ right.mT
    if right.rank == 2:  # One product over all rows, and not a matrix for each of the batch.
        left, g = (b.reshape(x, (expr.product(x.shape[:-1]), x.shape[-1])) for x in (left, g))
    return of_left, left.mT @ g


@rule_of("scaled_matmul", EXPANSIONS)
def _scaled_matmul(b: Builder, *operands: Tensor, given: Sequence[str] = (), **_: Any) -> Tensor:
    left, right, scale, *others = (b.cast(each, DType.F32) for each in operands)
    zero, left_scale = optional_operands(others, given)
    block_of = b.iota(right.shape[0]) / expr.fixed(right.shape[0] // scale.shape[0])
    left = left if left_scale is None else left * b.gather(left_scale, block_of, -1)
    right = right if zero is None else right - b.gather(zero, block_of)
    return left @ (right * b.gather(scale, block_of))


@rule_of("conv")
def _conv(b: Builder, g: Tensor, y: Tensor, x: Tensor, w: Tensor, **options: Any) -> Any:
    x, w = b.cast(x, g.dtype), b.cast(w, g.dtype)
    steps = {name: options[name] for name in ("strides", "dilations", "groups")}
    of_w = b.build(ConvGradientOp, x, g, window=w.shape[:-2], **steps)
    return of_conv_input(g, w, x.shape, **steps), of_w


@rule_of("conv_gradient")
def _conv_gradient(
    b: Builder, g: Tensor, y: Tensor, x: Tensor, seed: Tensor, window: Shape, **steps: Any
) -> Any:
    return of_conv_input(seed, g, x.shape, **steps), b.conv(x, g, **steps)


def of_conv_input(
    g: Tensor,
    w: Tensor,
    shape: Shape,
    strides: Sequence[int],
    dilations: Sequence[int],
    groups: int,
    low: Sequence[Size] = (),
) -> Tensor:
    """The cotangent of an input of that shape, which had `low` padding before each axis."""
    b, (*window, depth, filters), space = g.builder, w.shape, range(g.rank - 2)
    low = low or [0] * g.rank
    apart = b.reshape(w, (*window, depth, groups, filters // groups))
    if set(strides) == {1}:
        mirror = b.transpose(flipped(apart, space), (*space, -1, -2, -3))
        mirror = b.reshape(mirror, (*window, filters // groups, groups * depth))
        halo = [0, *((size - 1) * step for size, step in zip(window, dilations, strict=True)), 0]
        read = [size + n for size, n in zip((*shape[:-1], filters), halo, strict=True)]
        ahead = [n - padding for n, padding in zip(halo, low, strict=True)]
        return b.conv(resized(g, tuple(read), ahead), mirror, (), dilations, groups)
    # One product gives each window's cotangent: [group, batch, *position, *tap, channel].
    matrices = b.transpose(apart, (-2, -1, *space, -3))
    matrices = b.reshape(matrices, (groups, filters // groups, expr.product((*window, depth))))
    taps = b.reshape(_by_group(g, groups) @ matrices, (groups, *g.shape[:-1], *window, depth))
    taps = b.transpose(taps, [1, *(n for axis in space for n in (2 + axis, g.rank + axis)), 0, -1])
    axes = window_axes(g.shape[1:-1], window, strides, dilations, first=1)
    return overlapped(b.reshape(taps, (*taps.shape[:-2], shape[-1])), shape, axes, low)


@rule_of("pool")
def _pool(b: Builder, g: Tensor, y: Tensor, x: Tensor, combiner: str, **options: Any) -> Tensor:
    axes = window_axes(y.shape, **options)
    taps = [axis + number + 1 for number, (axis, *_) in enumerate(axes)]
    return overlapped(reduced(b, g, y, windows(x, axes), combiner, taps), x.shape, axes)


WindowAxes = list[tuple[int, Any, int, int, int]]
"""For each axis with windows: its number, their count, and their size, stride and dilation."""


def window_axes(
    counts: Shape, window: Any, strides: Sequence[int], dilations: Sequence[int], first: int = 0
) -> WindowAxes:
    return list(
        zip(range(first, first + len(counts)), counts, window, strides, dilations, strict=True)
    )


def windows(x: Tensor, axes: WindowAxes) -> Tensor:
    """Each of the axes becomes two: which window, and which of its taps."""
    shape, steps = x.shape, tuple(expr.strides(x.shape))
    for axis, count, size, stride, dilation in reversed(axes):
        shape = replaced(shape, axis, count, size)
        steps = replaced(steps, axis, steps[axis] * stride, steps[axis] * dilation)
    return x.builder.build(ViewOp, x, offset=0, strides=steps, shape=shape)


def overlapped(x: Tensor, shape: Shape, axes: WindowAxes, low: Sequence[Size] = ()) -> Tensor:
    """The transpose of `windows`: each element gathers the taps that read it, and sums them.

    The windows began `low` elements before each axis.
    """
    b = x.builder
    for axis, count, size, stride, dilation in axes:
        extent, before, after = shape[axis], x.shape[:axis], x.shape[axis + 2 :]
        x, first = b.reshape(x, (*before, count * size, *after)), low[axis] if low else 0
        if size == stride and dilation == 1:
            x = resized(x, (*before, extent, *after), replaced([0] * x.rank, axis, -first))
            continue
        place = b.reshape(b.iota(extent) + b.sizes([first], ()), (extent, 1))
        window = place / stride - b.iota((size - 1) * dilation // stride + 1)
        tap = (place - window * stride) / dilation
        is_tap = b.eq(window * stride + tap * dilation, place) & (tap < size)
        is_read = is_tap & (window >= 0) & (window < b.sizes([count], ()))
        x = resized(x, (*before, expr.maximum(count * size, 1), *after))  # There may be no window.
        at = b.select(is_read, window * size + tap, 0)
        taps = b.build(GatherOp, x, at, axis=axis, in_bounds=True)
        is_read = b.reshape(is_read, (*at.shape, *[1] * len(after)))
        x = b.reduce("add", b.select(is_read, taps, 0), [axis + 1])
    return x


def _by_group(x: Tensor, groups: int) -> Tensor:
    """`[..., filters]` as `[groups, rows, filters / groups]`."""
    rows = x.builder.reshape(x, (expr.product(x.shape[:-1]), groups, x.shape[-1] // groups))
    return x.builder.transpose(rows, (1, 0, 2))
