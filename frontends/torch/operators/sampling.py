"""Resizing images, and reading them at the points of a grid."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ....dialects.core.sizes.expr import Size
from ....dialects.graph import Tensor
from ...common.images import resizing, sampling
from ...common.images.interpolation import LINEAR, Filter, as_float, cubic, rounded_to
from ...common.images.resizing import Stretch
from ..builder import AtenBuilder
from ..table import operator


def _stretches(
    b: AtenBuilder, x: Tensor, scales: Sequence[float] | None, by_size: bool
) -> dict[int, Stretch]:
    """The stretch of each axis that changes. With `by_size`, one that keeps its size does not."""
    stretches = {axis: Stretch.to(x.shape[axis], b.shape[axis]) for axis in range(2, x.rank)}
    for axis, scale in enumerate(scales or (), 2):
        stretches[axis] = Stretch(x.shape[axis], b.shape[axis], *resizing.ratio(scale))
    return {
        axis: stretch
        for axis, stretch in stretches.items()
        if not (stretch.size == stretch.resized if by_size else stretch.is_identity)
    }


def _nearest(
    rule: str, b: AtenBuilder, x: Tensor, _sizes: object, scales: Sequence[float] | None
) -> Tensor:
    for axis, stretch in _stretches(b, x, scales, by_size=rule == "asymmetric").items():
        x = resizing.picked(x, axis, b.floor(stretch.places(b, rule)))
    return x


def _filtered(
    filter_: Filter,
    antialias: bool,
    b: AtenBuilder,
    x: Tensor,
    _sizes: object,
    align_corners: bool,
    scales: Sequence[float] | None,
) -> Tensor:
    if antialias and align_corners:
        return NotImplemented
    y = as_float(x)
    for axis, stretch in _stretches(b, x, scales, by_size=antialias or filter_ is LINEAR).items():
        at = stretch.places(b, "align_corners" if align_corners else "half_pixel")
        if antialias:
            y = resizing.antialiased(y, axis, at, filter_, True, stretch)
        else:
            y = resizing.interpolated(y, axis, at, filter_)
    return rounded_to(y, x.dtype)


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    operator(f"upsample_nearest{_rank}d.vec")(partial(_nearest, "asymmetric"))
    operator(f"_upsample_nearest_exact{_rank}d.vec")(partial(_nearest, "tf_half_pixel_for_nn"))
    operator(f"upsample_{_linear}{_rank}d.vec")(partial(_filtered, LINEAR, False))
operator("upsample_bicubic2d.vec")(partial(_filtered, cubic(), False))
operator("_upsample_bilinear2d_aa.vec")(partial(_filtered, LINEAR, True))
operator("_upsample_bicubic2d_aa.vec")(partial(_filtered, cubic(-0.5), True))


@operator("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(
    b: AtenBuilder, x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool
) -> Tensor:
    filter_ = (LINEAR, None, cubic())[mode]
    return sampling.grid_sample(x, grid, filter_, sampling.PADDINGS[padding], align_corners)


@operator("affine_grid_generator")
def affine_grid(b: AtenBuilder, theta: Tensor, size: Sequence[Size], align_corners: bool) -> Tensor:
    return sampling.affine_grid(theta, size[2:], align_corners)
