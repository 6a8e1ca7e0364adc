"""The gradients of matrix products, and of convolutions and pools.

A pool is a reduction of its windows, and a convolution a product with them. So both have the
gradient of that, after which the windows are added up where they overlap. Where it can, a
convolution's gradient is written as a convolution instead, which stores no windows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core.sizes import expr
from ...core.sizes.expr import Shape
from ...core.types.dtypes import DType
from ..base import replaced
from ..builder import Builder, Tensor
from ..contractions import optional_operands
from ..gathers import GatherOp
from ..movement import ViewOp
from .combining import reduced
from .movement import flipped, resized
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
def _conv(
    b: Builder, g: Tensor, y: Tensor, x: Tensor, w: Tensor, groups: int, **options: Any
) -> Any:
    x, w, space = b.cast(x, g.dtype), b.cast(w, g.dtype), range(x.rank - 2)
    (*window, depth, filters), strides, dilations = (
        w.shape,
        options["strides"],
        options["dilations"],
    )
    of_w = of_conv_weights(g, x, w.shape, strides, dilations)
    if set(strides) != {1}:
        axes = window_axes(y.shape[1:-1], window, strides, dilations, first=1)
        matrices = _by_group(g, groups) @ _by_group(w, groups).mT
        apart = b.reshape(matrices, (groups, *y.shape[:-1], *window, depth))
        pairs = [each for axis in space for each in (2 + axis, x.rank + axis)]
        back = b.transpose(apart, [1, *pairs, 0, -1])
        return overlapped(b.reshape(back, (*back.shape[:-2], x.shape[-1])), x.shape, axes), of_w
    mirror = b.reshape(flipped(w, space), (*window, depth, groups, filters // groups))
    mirror = b.transpose(mirror, (*space, -1, -2, -3))
    mirror = b.reshape(mirror, (*window, filters // groups, groups * depth))
    halo = [0, *((size - 1) * step for size, step in zip(window, dilations, strict=True)), 0]
    return resized(b.conv(b.pad(g, halo, halo), mirror, (), dilations, groups), x.shape), of_w


def of_conv_weights(
    g: Tensor, x: Tensor, shape: Shape, strides: Sequence[int], dilations: Sequence[int]
) -> Tensor:
    """The cotangent of a convolution's weights, which have that shape."""
    b, (*window, depth, filters), space = g.builder, shape, range(1, x.rank - 1)
    groups = expr.fixed(x.shape[-1] // depth) if x.shape[-1] != depth else 1
    if groups == 1 and all(isinstance(n, int) and n for n in g.shape[1:-1]):
        # It is a convolution again, with `g` as its window, and the batch as its channels.
        operands = b.transpose(x, [-1, *space, 0]), b.transpose(g, [*space, 0, -1])
        taps = resized(b.conv(*operands, dilations, strides), (depth, *window, filters))
        return b.transpose(taps, [*space, 0, -1])
    patches = windows(x, window_axes(g.shape[1:-1], window, strides, dilations, first=1))
    last = patches.rank - 1
    if depth == 1 and filters == groups:  # Depthwise: a sum along the channels' lanes is faster.
        taps = b.reshape(g, (g.shape[0], *(n for each in g.shape[1:-1] for n in (each, 1)), groups))
        return b.reshape(b.reduce("add", patches * taps, [0, *range(1, last, 2)]), shape)
    # From [batch, position, tap, position, tap, ..., group, channel] to a matrix for each group.
    apart = b.reshape(patches, (*patches.shape[:-1], groups, depth))
    moved = b.transpose(apart, [last, 0, *range(1, last, 2), *range(2, last, 2), last + 1])
    matrices = b.reshape(moved, (groups, expr.product(g.shape[:-1]), expr.product(shape[:-1])))
    return b.reshape(b.transpose(matrices.mT @ _by_group(g, groups), (1, 0, 2)), shape)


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


def overlapped(x: Tensor, shape: Shape, axes: WindowAxes) -> Tensor:
    """The transpose of `windows`: each element gathers the taps that read it, and sums them."""
    b = x.builder
    for axis, count, size, stride, dilation in axes:
        extent, before, after = shape[axis], x.shape[:axis], x.shape[axis + 2 :]
        x = b.reshape(x, (*before, count * size, *after))
        if size == stride and dilation == 1:
            x = resized(x, (*before, extent, *after))
            continue
        place = b.reshape(b.iota(extent), (extent, 1))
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
