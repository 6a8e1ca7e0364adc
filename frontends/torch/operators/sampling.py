"""Resizing images, reading them at the points of a grid, and padding them with their own edges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ...common.arithmetic import number
from ...common.images import resizing, sampling
from ...common.images.interpolation import LINEAR, Filter, as_float, cubic, lanczos, rounded_to
from ...common.images.resizing import Stretch
from ..adjoints import adjoint, transposed
from ..builder import AtenBuilder
from ..table import operator

Scales: TypeAlias = Sequence[float] | float | None
"""The overload `vec` has a list for all axes, and the default one an argument for each."""

# Up to this height plus width of the result, PyTorch finds nearest pixels with another kernel.
_SMALL_IMAGE = 128


def _each_scale(x: Tensor, scales: Sequence[Any]) -> dict[int, float | None]:
    listed = scales[0] if isinstance(scales[0], Sequence) else scales
    return dict.fromkeys(range(2, x.rank)) | dict(enumerate(listed, 2))


def _nearest(is_exact: bool, b: AtenBuilder, x: Tensor, _sizes: object, *scales: Scales) -> Tensor:
    """PyTorch's rounding decides which pixel is taken, so this rounds as its CPU kernels do."""
    is_small = number(b, expr.total(b.shape[2:])) <= _SMALL_IMAGE

    def places(axis: int, scale: float | None) -> Tensor:
        n, m, i = number(b, x.shape[axis]), number(b, b.shape[axis]), b.iota(b.shape[axis])

        def scaled(dtype: DType) -> Tensor:
            step = b.constant(1 / scale, dtype) if scale else b.cast(n, dtype) / b.cast(m, dtype)
            return b.cast(b.cast((b.cast(i, dtype) + is_exact / 2) * step, DType.F32), DType.I64)

        at = scaled(DType.F64 if x.dtype is DType.F64 else DType.F32)
        if x.rank != 4:
            return at
        if_small = scaled(DType.F32)
        if not is_exact:  # That kernel ignores the scale if the size stays or doubles.
            if_small = b.select(b.eq(m, n), i, b.select(b.eq(m, 2 * n), i / 2, if_small))
        return b.select(is_small, if_small, at)

    for axis, scale in _each_scale(x, scales).items():
        if x.shape[axis] != b.shape[axis] or scale not in (None, 1):
            x = resizing.picked(x, axis, places(axis, scale))
    return x


def _filtered(
    filter_: Filter,
    antialias: bool,
    b: AtenBuilder,
    x: Tensor,
    _sizes: object,
    align_corners: bool,
    *scales: Scales,
) -> Tensor:
    y = as_float(x)
    for axis, scale in _each_scale(x, scales).items():
        size, resized = x.shape[axis], b.shape[axis]
        stretch = Stretch(size, resized, *(resizing.ratio(scale) if scale else (resized, size)))
        if stretch.is_identity or (size == resized and (antialias or filter_ is LINEAR)):
            continue
        if not antialias:
            at = stretch.places(b, "align_corners" if align_corners else "half_pixel")
            y = resizing.interpolated(y, axis, at, filter_)
            continue
        if align_corners:  # which here changes only the scale
            gaps = resized - 1
            stretch = stretch._replace(
                new=expr.maximum(gaps, 1), old=(size - 1) * expr.minimum(gaps, 1)
            )
        y = resizing.antialiased(y, axis, stretch.places(b, "half_pixel"), filter_, True, stretch)
    return rounded_to(y, x.dtype)


def _resize_backward(
    resize: Callable[..., Tensor], b: AtenBuilder, g: Tensor, sizes: object, _: object, *how: Any
) -> Tensor:
    return transposed(b, g, lambda x: resize(b, x, sizes, *how), b.shape)


_RESIZES = {
    **{f"upsample_nearest{rank}d": partial(_nearest, False) for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": partial(_nearest, True) for rank in (1, 2, 3)},
    "upsample_linear1d": partial(_filtered, LINEAR, False),
    "upsample_bilinear2d": partial(_filtered, LINEAR, False),
    "upsample_trilinear3d": partial(_filtered, LINEAR, False),
    "upsample_bicubic2d": partial(_filtered, cubic(), False),
    "_upsample_bilinear2d_aa": partial(_filtered, LINEAR, True),
    "_upsample_bicubic2d_aa": partial(_filtered, cubic(-0.5), True),
    "_upsample_lanczos2d_aa": partial(_filtered, lanczos(3), True),
}
for _name, _resize in _RESIZES.items():
    operator(_name)(_resize)
    operator(f"{_name}_backward")(partial(_resize_backward, _resize))


def _edge_pad(reflects: bool, b: AtenBuilder, x: Tensor, amounts: Sequence[Size]) -> Tensor:
    """The amounts are pairs, from the last axis to the first. Negative ones crop."""
    for axis, low in zip(reversed(range(x.rank)), amounts[::2], strict=False):
        at, last = b.iota(b.shape[axis]) - number(b, low), number(b, x.shape[axis] - 1)
        x = resizing.picked(x, axis, last - abs(last - abs(at)) if reflects else at)
    return x


def _edge_pad_backward(
    reflects: bool, b: AtenBuilder, g: Tensor, x: Tensor, amounts: Sequence[Size]
) -> Tensor:
    return transposed(b, g, lambda x: _edge_pad(reflects, b, x, amounts), x.shape)


for _rank in (1, 2, 3):
    for _name, _reflects in {"reflection": True, "replication": False}.items():
        operator(f"{_name}_pad{_rank}d")(partial(_edge_pad, _reflects))
        operator(f"{_name}_pad{_rank}d_backward")(partial(_edge_pad_backward, _reflects))


@operator("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(
    b: AtenBuilder, x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool
) -> Tensor:
    filter_ = (LINEAR, None, cubic())[mode]
    return sampling.grid_sample(x, grid, filter_, sampling.PADDINGS[padding], align_corners)


@operator("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sampler_backward(
    b: AtenBuilder, g: Tensor, x: Tensor, grid: Tensor, *how: Any
) -> list[Tensor]:
    """The last argument says which gradients are wanted."""
    return adjoint(b, g, lambda x, grid: grid_sampler(b, x, grid, *how[:-1]), x, grid)


@operator("affine_grid_generator")
def affine_grid(b: AtenBuilder, theta: Tensor, size: Sequence[Size], align_corners: bool) -> Tensor:
    return sampling.affine_grid(theta, size[2:], align_corners)
