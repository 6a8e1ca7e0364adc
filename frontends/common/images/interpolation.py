"""Reading a tensor between its elements: at regular steps, or at places that come from the data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import StopFusionOp, Tensor
from ..arithmetic import number
from .layers import channels_last


class Filter(NamedTuple):
    """How much an element counts, by its distance from the place that is read."""

    radius: int
    weight: Callable[[Tensor], Tensor]

    def taps(self, at: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The whole positions around `at`, each with its weight."""
        b, offsets = at.builder, range(1 - self.radius, 1 + self.radius)
        below = b.floor(at)
        past = at - below
        # With `abs` here or `relu` in a filter, the gradient at a whole position would be 0.
        return [(below + k, self.weight(past - k if k < 1 else k - past)) for k in offsets]


LINEAR = Filter(1, lambda distance: distance.builder.select(distance > 1, 0, 1 - distance))


def cubic(a: float = -0.75) -> Filter:
    """Keys' cubic convolution, whose slope at a distance of 1 is `a`."""

    def weight(d: Tensor) -> Tensor:
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) * (d - 2)
        return d.builder.select(d <= 1, near, d.builder.select(d < 2, far, 0))

    return Filter(2, weight)


def lanczos(radius: int) -> Filter:
    """`sinc(d) * sinc(d / radius)`."""

    def weight(d: Tensor) -> Tensor:
        b, angle = d.builder, d * math.pi
        lobes = b.sin(angle) * b.sin(angle / radius) * radius / (angle * angle)
        return b.select(b.eq(d, 0), 1, b.select(d < radius, lobes, 0))

    return Filter(radius, weight)


def clamped_index(position: Tensor, size: Size) -> Tensor:
    """The nearest index into an axis, even of NaN."""
    b = position.builder
    return b.max(b.min(b.cast(position, DType.I64), number(b, size - 1)), 0)


def is_inside(position: Tensor, size: Size) -> Tensor:
    return (position >= 0) & (position < number(position.builder, size, position.dtype))


def rounded_to(x: Tensor, dtype: DType) -> Tensor:
    """An interpolated value as the type that it came from: an integer is the nearest one."""
    b = x.builder
    return b.cast(b.round(x) if x.dtype.is_float and not dtype.is_float else x, dtype)


def as_float(x: Tensor) -> Tensor:
    """In a type that is wide enough to interpolate in."""
    needs_f64 = x.dtype.bits > (32 if x.dtype.is_float else 16)
    return x.builder.cast(x, DType.F64 if needs_f64 else DType.F32)


def total(terms: Iterator[Tensor] | Sequence[Tensor]) -> Tensor:
    return reduce(Tensor.__add__, terms)


def pixels(x: Tensor, image: Tensor, position: Sequence[Tensor]) -> Tensor:
    """All channels of `x[image, :, *position]`, along a new last axis. Positions are clamped."""
    b, (batch, channels, *space) = x.builder, x.shape
    row = image
    for each, size in zip(position, space, strict=True):
        row = row * number(b, size) + clamped_index(each, size)
    # Stored with the channels last, a pixel is whole vectors to load and not lanes to gather.
    stored = b.build(StopFusionOp, channels_last(x), by="the importer")
    return b.gather(b.reshape(stored, [expr.product([batch, *space]), channels]), row)


def pixels_or_zeros(x: Tensor, image: Tensor, position: Sequence[Tensor]) -> Tensor:
    inside = reduce(Tensor.__and__, map(is_inside, position, x.shape[2:]))
    return x.builder.select(for_all_channels(inside), pixels(x, image, position), 0)


def neighbours(at: Sequence[Tensor], filter_: Filter) -> Iterator[tuple[list[Tensor], Tensor]]:
    """The positions around a point in space, each with a weight for all its channels."""
    for taps in product(*map(filter_.taps, at)):
        weight = reduce(Tensor.__mul__, [weight for _, weight in taps])
        yield [position for position, _ in taps], for_all_channels(weight)


def for_all_channels(x: Tensor) -> Tensor:
    return x.builder.reshape(x, [*x.shape, 1])
