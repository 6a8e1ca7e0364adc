"""Pooling regions of interest. The data says how large a bin is, so a loop walks through it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

from xdsl.ir import Block, Region

from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Builder, Tensor, WhileOp, YieldOp
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ....common.arithmetic import number
from ....common.images.interpolation import LINEAR, for_all_channels, neighbours, pixels, total
from ....common.images.layers import channels_first
from ....common.movement import along, unstacked
from ...builder import NodeBuilder
from ...table import operator
from ..checks import choice

# Values are laid out as `[region, row of bins, column of bins, row in a bin, column in a bin]`.
_RANK = 5
_INSIDE_A_BIN = (3, 4)


@operator("RoiAlign")
def roi_align(
    b: NodeBuilder,
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    """Limits: with a `sampling_ratio` of 0, every region costs what the largest does."""
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0}
    shift = choice("coordinate_transformation_mode", coordinate_transformation_mode, shifts)
    combiner = choice("mode", mode, {"avg": "add", "max": "max"})
    wide, bins = widened(x), (output_height, output_width)
    left, top, right, bottom = (n * spatial_scale - shift for n in _columns(x, rois, 4, bins))
    image = b.reshape(images, top.shape)
    starts, steps, counts = [], [], []
    for axis, (start, end) in enumerate([(top, bottom), (left, right)]):
        extent = (end - start if shift else b.max(end - start, 1)) / bins[axis]
        count = b.constant(sampling_ratio, wide.dtype) if sampling_ratio > 0 else b.ceil(extent)
        starts.append(start + _counting(b, bins[axis], 1 + axis, wide.dtype) * extent)
        steps.append(extent / count)
        counts.append(b.relu(count))

    def sample(which: Sequence[Tensor]) -> Tensor:
        at, is_inside = [], b.constant(True)
        for start, step, k, size in zip(starts, steps, which, x.shape[2:], strict=True):
            place, end = start + (k + 0.5) * step, number(b, size, wide.dtype)
            is_inside = is_inside & (place >= -1) & (place <= end)
            at.append(b.min(b.relu(place), end - 1))
        terms = [pixels(wide, image, near) * weight for near, weight in neighbours(at, LINEAR)]
        value = total(terms) if combiner == "add" else reduce(b.max, terms)
        return b.select(for_all_channels(is_inside), value, 0)

    if sampling_ratio > 0:
        every = [_counting(b, sampling_ratio, axis, wide.dtype) for axis in _INSIDE_A_BIN]
        y = b.reduce(combiner, sample(every), _INSIDE_A_BIN, keepdims=True)
    else:
        # A bin may be far larger than the image. Its points are over half an element apart, so only
        # a bounded number lie in or next to the image, and the others are skipped.
        most = [number(b, 2 * size + 8, wide.dtype) for size in x.shape[2:]]
        skipped = [
            b.relu(b.min(b.floor((-1 - start) / step) - 1, count - 1))
            for start, step, count in zip(starts, steps, counts, strict=True)
        ]
        left_over = [b.min(n - k, cap) for n, k, cap in zip(counts, skipped, most, strict=True)]
        y = _walk(b, combiner, skipped, left_over, sample, wide)
    if combiner == "add":
        y = y / for_all_channels(b.max(counts[0] * counts[1], 1))
    return _as_images(y, x.dtype)


@operator("MaxRoiPool")
def max_roi_pool(
    b: NodeBuilder, x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float
) -> Tensor:
    """Limits: every region costs what the largest does."""
    image, *corners = _columns(x, rois, 5, pooled_shape)
    left, top, right, bottom = (_rounded_away(each * spatial_scale) for each in corners)
    starts, counts, dtype = [], [], image.dtype
    for axis, (first, last) in enumerate([(top, bottom), (left, right)]):
        extent = b.max(last - first + 1, 1) / pooled_shape[axis]
        n, size = _counting(b, pooled_shape[axis], 1 + axis, dtype), x.shape[2 + axis]
        starts.append(b.relu(first + b.floor(n * extent)))
        counts.append(b.min(first + b.ceil((n + 1) * extent), number(b, size, dtype)) - starts[-1])
    image = b.cast(image, DType.I64)
    y = _walk(b, "max", starts, counts, lambda position: pixels(x, image, position), x)
    return _as_images(y, x.dtype)


def _walk(
    b: NodeBuilder,
    combiner: str,
    starts: Sequence[Tensor],
    counts: Sequence[Tensor],
    read: Callable[[Sequence[Tensor]], Tensor],
    x: Tensor,
) -> Tensor:
    """Combine each bin's samples, of which `counts` gives the rows and columns. None give 0."""
    rows, columns = (b.relu(b.reduce("max", b.cast(n, DType.I64), range(_RANK))) for n in counts)
    is_empty = for_all_channels(~((counts[0] > 0) & (counts[1] > 0)))
    neutral = 0 if combiner == "add" else -math.inf
    steps, shape = rows * columns, (*is_empty.shape[:-1], x.shape[1])
    initial = [steps > 0, b.constant(0, DType.I64), b.constant(neutral, x.dtype, shape)]
    body = Block(arg_types=[each.value.type for each in initial])
    _, step, so_far = map(b.tensor, body.args)
    with b.inside(Builder(body)):
        row, column = (b.cast(k, starts[0].dtype) for k in (step / columns, b.rem(step, columns)))
        value = read([starts[0] + row, starts[1] + column])
        is_in_bin = for_all_channels((row < counts[0]) & (column < counts[1]))
        combined = b.apply(combiner, so_far, b.select(is_in_bin, value, neutral))
        body.add_op(YieldOp.make([each.value for each in (step + 1 < steps, step + 1, combined)]))
    loop = WhileOp.make([each.value for each in initial], body.arg_types, [Region(body)])
    return b.select(is_empty, 0, b.insert(loop)[-1])


def _columns(x: Tensor, rois: Tensor, count: int, bins: Sequence[int]) -> list[Tensor]:
    if x.rank != 4 or rois.rank != 2 or rois.shape[1] != count:
        raise BrazeError(f"expected images and rows of {count}, not {x.spec} and {rois.spec}")
    if len(bins) != 2 or min(bins) < 1:
        raise BrazeError(f"cannot pool a region into {list(bins)} bins")
    return [along(column, 0, _RANK) for column in unstacked(widened(rois), 1)]


def _counting(b: NodeBuilder, count: int, axis: int, dtype: DType) -> Tensor:
    return along(b.cast(b.iota(count), dtype), axis, _RANK)


def _rounded_away(x: Tensor) -> Tensor:
    b = x.builder
    return b.select(x < 0, b.ceil(x - 0.5), b.floor(x + 0.5))


def _as_images(y: Tensor, dtype: DType) -> Tensor:
    b = y.builder
    return channels_first(b.cast(b.reshape(y, [*y.shape[:3], y.shape[-1]]), dtype))
