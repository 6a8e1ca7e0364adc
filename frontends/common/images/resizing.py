"""Resizing, as gathers along one axis after another. Any size may be open.

Places are worked out in f64 with one division, so that those halfway between elements are exact.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Builder, Tensor
from ..arithmetic import number
from ..movement import along
from .interpolation import Filter, clamped_index, is_inside, total


class Stretch(NamedTuple):
    """An axis of `size` becomes one of `resized`, in which `new` elements stand for `old` ones."""

    size: Size
    resized: Size
    new: Size
    old: Size

    @staticmethod
    def to(size: Size, count: Size) -> Stretch:
        return Stretch(size, count, count, size)

    @property
    def is_identity(self) -> bool:
        return self.size == self.resized and self.new == self.old

    def places(self, b: Builder, rule: str) -> Tensor:
        """Where each new element lies on the old axis, by one of `RULES`."""
        step, start, divisor = (number(b, each, DType.F64) for each in RULES[rule](*self))
        return (b.cast(b.iota(self.resized), DType.F64) * step + start) / divisor


def _pytorch_half_pixel(size: Size, count: Size, new: Size, old: Size) -> tuple[Size, Size, Size]:
    return 2 * old, (old - new) * expr.minimum(count - 1, 1), 2 * new


# The step, start and divisor that put element `i` at `(i * step + start) / divisor`.
RULES: dict[str, Callable[[Size, Size, Size, Size], tuple[Size, Size, Size]]] = {
    "asymmetric": lambda size, count, new, old: (old, 0, new),
    "align_corners": lambda size, count, new, old: (size - 1, 0, expr.maximum(count - 1, 1)),
    "half_pixel": lambda size, count, new, old: (2 * old, old - new, 2 * new),
    "half_pixel_symmetric": lambda size, count, new, old: (
        2 * old,
        (size - 1) * new - (count - 1) * old,
        2 * new,
    ),
    "pytorch_half_pixel": _pytorch_half_pixel,
    "tf_half_pixel_for_nn": lambda size, count, new, old: (2 * old, old, 2 * new),
}


def ratio(scale: float) -> tuple[int, int]:
    """The simple fraction that a scale stands for, as 5/3 for 1.6666666."""
    fractions = (Fraction(scale).limit_denominator(10**digits) for digits in itertools.count())
    simplest = next(each for each in fractions if np.float32(float(each)) == np.float32(scale))
    return simplest.as_integer_ratio()


def picked(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """The elements at integer positions. A position beyond either end reads the element there."""
    return x.builder.gather(x, clamped_index(positions, x.shape[axis]), axis)


def interpolated(
    x: Tensor, axis: int, at: Tensor, filter_: Filter, exclude_outside: bool = False
) -> Tensor:
    """With `exclude_outside`, the elements inside the axis share the weight of those outside."""
    b = x.builder
    positions, weights = zip(*filter_.taps(at), strict=True)
    if exclude_outside:
        kept = [
            b.select(is_inside(position, x.shape[axis]), weight, 0)
            for position, weight in zip(positions, weights, strict=True)
        ]
        weights = [weight / total(kept) for weight in kept]
    return total(
        picked(x, axis, position) * along(b.cast(weight, x.dtype), axis, x.rank)
        for position, weight in zip(positions, weights, strict=True)
    )


def antialiased(
    x: Tensor, axis: int, at: Tensor, filter_: Filter, exclude_outside: bool, stretch: Stretch
) -> Tensor:
    """Where an axis shrinks, the filter widens by as much, so that every element counts."""
    b = x.builder
    widest = expr.maximum(stretch.old, stretch.new)
    if widest == stretch.new:
        return interpolated(x, axis, at, filter_, exclude_outside)
    reach = expr.ceildiv(filter_.radius * widest, expr.maximum(stretch.new, 1))
    at = along(at, 0, 2)
    positions = b.floor(at) + b.cast(b.iota(2 * reach) - number(b, reach - 1), at.dtype)
    narrowing = number(b, stretch.new, at.dtype) / number(b, widest, at.dtype)
    weights = filter_.weight(b.abs(positions - at) * narrowing)
    if exclude_outside:
        weights = b.select(is_inside(positions, stretch.size), weights, 0)
    weights = b.cast(weights / b.reduce("add", weights, [1], keepdims=True), x.dtype)
    terms = picked(x, axis, positions) * along(weights, axis, x.rank + 1)
    return b.reduce("add", terms, [axis + 1])
