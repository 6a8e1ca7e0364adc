"""Layers that read images of shape `[batch, channels, *space]` where a grid tells them to."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.composites import widened
from ....errors import BrazeError
from ..arithmetic import number
from ..movement import along, unstacked
from . import interpolation, layers
from .interpolation import LINEAR, Filter, as_float, neighbours, total
from .layers import Window, channels_first, channels_last

PADDINGS = ("zeros", "border", "reflection")


def grid_sample(
    x: Tensor, grid: Tensor, filter_: Filter | None, padding: str, align_corners: bool
) -> Tensor:
    """The grid is `[batch, *new space, coordinates]`, last axis first and from -1 to 1.

    Without a filter, the nearest element is taken.
    """
    b, space = x.builder, x.shape[2:]
    if x.rank < 3 or grid.rank != x.rank or grid.shape[-1] != len(space):
        raise BrazeError(f"the grid {grid.spec} does not hold points in the space of {x.spec}")
    values = as_float(x) if filter_ else x
    image = along(b.iota(x.shape[0]), 0, grid.rank - 1)
    at = []
    for size, unit in zip(space, reversed(unstacked(widened(grid), grid.rank - 1)), strict=True):
        n = number(b, size, unit.dtype)
        place = (unit + 1) / 2 * (n - 1) if align_corners else ((unit + 1) * n - 1) / 2
        if padding == "reflection":
            at.append(place)
        else:  # further out nothing changes, and infinity would make the weights NaN
            slack = filter_.radius if filter_ else 1
            at.append(b.min(b.max(place, -slack), n - 1 + slack))

    def read(position: Sequence[Tensor]) -> Tensor:
        if padding == "zeros":
            return interpolation.pixels_or_zeros(values, image, position)
        if padding == "reflection":
            position = [
                _reflected(*each, align_corners) for each in zip(position, space, strict=True)
            ]
        return interpolation.pixels(values, image, position)

    if filter_:
        y = total(read(near) * b.cast(w, values.dtype) for near, w in neighbours(at, filter_))
    else:
        y = read([b.round(place) for place in at])
    return layers.channels_first(b.cast(y, x.dtype))


def _reflected(position: Tensor, size: Size, align_corners: bool) -> Tensor:
    """The mirrors stand in the middle of the outermost elements, or else at their edges."""
    b, inset = position.builder, 0 if align_corners else 0.5
    period = number(b, expr.maximum(2 * (size - align_corners), 1), position.dtype)
    from_mirror = position + inset
    return b.abs(from_mirror - b.round(from_mirror / period) * period) - inset


def affine_grid(theta: Tensor, space: Sequence[Size], align_corners: bool) -> Tensor:
    """The grid of an image's elements, moved by a matrix `[batch, rank, rank + 1]`."""
    b, rank = theta.builder, len(space)
    if theta.rank != 3 or theta.shape[1:] != (rank, rank + 1):
        raise BrazeError(f"expected matrices of {rank} by {rank + 1}, not {theta.spec}")
    matrices = b.reshape(widened(theta), [theta.shape[0], *[1] * rank, rank, rank + 1])
    *columns, grid = unstacked(matrices, rank + 2)
    for axis, (size, column) in enumerate(zip(space, reversed(columns), strict=True)):
        i, n = b.cast(b.iota(size), grid.dtype), number(b, size, grid.dtype)
        unit = 2 * i / b.max(n - 1, 1) - 1 if align_corners else (2 * i + 1) / n - 1
        grid = grid + along(unit, 1 + axis, rank + 2) * column
    return b.cast(grid, theta.dtype)


def deformable_convolution(
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    mask: Tensor | None,
    window: Window,
    groups: int,
    offset_groups: int,
) -> Tensor:
    """Each element of each window is read at an offset, and weighted by the mask.

    The offsets are `[batch, offset_groups * elements * rank, *positions]`; the mask lacks `rank`.
    """
    b, rank, elements = x.builder, len(window.sizes), expr.product(window.sizes)
    batch, positions = x.shape[0], window.positions(x.shape[2:])
    apart = layers.grouped(widened(x), offset_groups)
    images = b.reshape(apart, [batch * offset_groups, *apart.shape[2:]])
    points = [batch * offset_groups, *window.sizes, *positions]
    moves = b.reshape(widened(offsets), [points[0], *window.sizes, rank, *positions])
    at = []
    for axis, move in enumerate(unstacked(moves, 1 + rank)):
        start = b.iota(positions[axis]) * window.strides[axis] - number(b, window.low[axis])
        inside = b.iota(window.sizes[axis]) * window.dilations[axis]
        place = along(start, 1 + rank + axis, move.rank) + along(inside, 1 + axis, move.rank)
        at.append(b.cast(place, move.dtype) + move)
    image = along(b.iota(points[0]), 0, len(points))
    patches = total(
        interpolation.pixels_or_zeros(images, image, near) * weight
        for near, weight in neighbours(at, LINEAR)
    )
    if mask is not None:
        patches = patches * b.reshape(widened(mask), [*points, 1])
    patches = b.reshape(
        patches, [batch, offset_groups, elements, expr.product(positions), images.shape[1]]
    )
    rows = b.transpose(patches, [0, 3, 2, 1, 4])
    rows = b.reshape(rows, [batch, expr.product(positions), elements, x.shape[1]])
    filters = b.reshape(widened(weights), [*weights.shape[:2], 1, elements])
    y = b.conv(rows, b.transpose(filters, [2, 3, 1, 0]), groups=groups)
    return layers.channels_first(b.reshape(y, [batch, *positions, weights.shape[0]]))


def places_of_maxima(x: Tensor, maxima: Tensor, window: Window) -> Tensor:
    """Where in its channel's flattened space each window first has its maximum."""
    b, rank = x.builder, 2 * x.rank - 2
    index, inside = b.constant(0, DType.I64), b.constant(True)
    for n, (size, count) in enumerate(zip(x.shape[2:], maxima.shape[2:], strict=True)):
        start = b.iota(count) * window.strides[n] - number(b, window.low[n])
        place = along(start, 0, 2) + b.iota(window.sizes[n]) * window.dilations[n]
        place = along(place, 1 + 2 * n, rank - 1)
        index = index * number(b, size) + interpolation.clamped_index(place, size)
        inside = inside & interpolation.is_inside(place, size)
    flat = b.reshape(channels_last(x), [x.shape[0], expr.product(x.shape[2:]), x.shape[1]])
    patches = b.gather(flat, index, 1)
    index, inside = (b.reshape(each, (*each.shape, 1)) for each in (index, inside))
    apart = [n for size in maxima.shape[2:] for n in (size, 1)]
    peaks = b.reshape(channels_last(maxima), [x.shape[0], *apart, x.shape[1]])
    is_peak = inside & (b.eq(patches, peaks) | b.ne(patches, patches))
    last = number(b, expr.product(x.shape[2:]) - 1)
    return channels_first(b.reduce("min", b.select(is_peak, index, last), range(2, rank, 2)))
