"""Resize and Upsample."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....dialects.graph.folding import splat_value
from .....errors import BrazeError
from ....common.arithmetic import number
from ....common.images import resizing
from ....common.images.interpolation import LINEAR, as_float, cubic, rounded_to
from ....common.images.resizing import Stretch
from ....common.movement import along
from ...builder import NodeBuilder
from ...table import operator
from ..checks import choice

_CROP = "tf_crop_and_resize"
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda at: at.builder.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: at.builder.floor(at + 0.5),
    "floor": lambda at: at.builder.floor(at),
    "ceil": lambda at: at.builder.ceil(at),
}
# Beyond this ratio, up or down, a scale is a mistake, and its fraction would leave 64 bits.
_LARGEST_SCALE = 2.0**24


@operator("Upsample")
def upsample(b: NodeBuilder, x: Tensor, *, scales: Sequence[float], mode: str) -> Tensor:
    return resize_from_corner(b, x, b.constant(scales, DType.F32), mode=mode)


@operator("Upsample", since=9)
@operator("Resize")
def resize_from_corner(b: NodeBuilder, x: Tensor, scales: Tensor, *, mode: str) -> Tensor:
    filter_ = choice("mode", mode, {"nearest": None, "linear": LINEAR, "bilinear": LINEAR})
    y = as_float(x) if filter_ else x
    for axis, stretch in enumerate(_by_scales(b, x.shape, scales)):
        if not stretch.is_identity:
            at = stretch.places(b, "asymmetric")
            if filter_:
                y = resizing.interpolated(y, axis, at, filter_)
            else:
                shrinks = expr.is_nonnegative(stretch.old - stretch.new)
                y = resizing.picked(y, axis, b.ceil(at) if shrinks else b.floor(at))
    return rounded_to(y, x.dtype)


@operator("Resize", since=11)
def resize(
    b: NodeBuilder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    antialias: int = 0,
    axes: Sequence[int] = (),
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    """Limits: keeping the aspect ratio needs fixed sizes. Interpolated integers are rounded."""
    rule = coordinate_transformation_mode
    choice("coordinate_transformation_mode", rule, {**resizing.RULES, _CROP: None})
    rounding = choice("nearest_mode", nearest_mode, _ROUNDINGS)
    filters = {"nearest": None, "linear": LINEAR, "cubic": cubic(cubic_coeff_a)}
    filter_ = choice("mode", mode, filters)
    chosen = b.axes(axes or range(x.rank), x.rank)
    shape = [x.shape[axis] for axis in chosen]
    if scales is not None and scales.spec.size != 0:
        stretches = _by_scales(b, shape, scales)
    else:
        stretches = _by_sizes(b, shape, sizes, keep_aspect_ratio_policy)
    y = as_float(x) if filter_ else x
    outside: list[Tensor] = []
    for n, (axis, stretch) in enumerate(zip(chosen, stretches, strict=True)):
        if rule == _CROP:
            start, end = _region(b, roi, n, len(chosen))
            if stretch.is_identity and (splat_value(start.value), splat_value(end.value)) == (0, 1):
                continue
            at, last = _cropped_places(stretch, start, end)
            outside.append(along((at < 0) | (at > last), axis, x.rank))
        elif stretch.is_identity:
            continue
        else:
            at = stretch.places(b, rule)
        if not filter_:
            y = resizing.picked(y, axis, rounding(at))
        elif antialias:
            y = resizing.antialiased(y, axis, at, filter_, bool(exclude_outside), stretch)
        else:
            y = resizing.interpolated(y, axis, at, filter_, bool(exclude_outside))
    for mask in outside:
        y = b.select(mask, b.cast(b.constant(extrapolation_value), y.dtype), y)
    return rounded_to(y, x.dtype)


def _by_scales(b: NodeBuilder, shape: Sequence[Size], scales: Tensor) -> list[Stretch]:
    if scales.shape != (len(shape),) or not scales.dtype.is_float:
        raise BrazeError(f"expected {len(shape)} scales, not {scales.spec}")
    stretches = []
    for size, scale in zip(shape, b.known(scales).tolist(), strict=True):
        if not 1 / _LARGEST_SCALE <= scale <= _LARGEST_SCALE:
            raise BrazeError(f"cannot resize an axis of {size} by {scale}")
        new, old = resizing.ratio(scale)
        is_rounded = isinstance(size, int) and old != 1  # in f32, as ONNX infers shapes
        count = int(np.float32(expr.fixed(size) * scale)) if is_rounded else size * new // old
        stretches.append(Stretch(size, count, new, old))
    return stretches


def _by_sizes(
    b: NodeBuilder, shape: Sequence[Size], sizes: Tensor | None, policy: str
) -> list[Stretch]:
    if sizes is None or sizes.shape != (len(shape),):
        raise BrazeError(f"expected {len(shape)} scales or sizes")
    policies: dict[str, Any] = {"stretch": None, "not_larger": min, "not_smaller": max}
    pick, counts = choice("keep_aspect_ratio_policy", policy, policies), b.extents(sizes)
    if any(size == 0 and (pick or count != 0) for size, count in zip(shape, counts, strict=True)):
        raise BrazeError(f"cannot resize the empty {list(shape)} to {counts}")
    if not pick:
        return list(map(Stretch.to, shape, counts))
    fixed = b.int_list(b.sizes(shape))
    scale = pick(map(Fraction, b.int_list(sizes), fixed))
    half = Fraction(1, 2)
    return [Stretch(n, math.floor(n * scale + half), *scale.as_integer_ratio()) for n in fixed]


def _region(b: NodeBuilder, roi: Tensor | None, n: int, count: int) -> list[Tensor]:
    """Where the region starts and ends on the `n`-th axis, as fractions of it."""
    if roi is None or roi.shape != (2 * count,):
        raise BrazeError(f"{_CROP} needs a roi of {2 * count} numbers")
    return [as_float(b.slice(roi, [position], [1])) for position in (n, count + n)]


def _cropped_places(stretch: Stretch, start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    """The new elements' places, and the last old one's. The ends are exact, to stay inside."""
    b = start.builder
    last, steps = (number(b, n - 1, start.dtype) for n in (stretch.size, stretch.resized))
    share = b.select(steps > 0, b.cast(b.iota(stretch.resized), start.dtype) / steps, 0.5)
    return b.select(share < 1, start + share * (end - start), end) * last, last
