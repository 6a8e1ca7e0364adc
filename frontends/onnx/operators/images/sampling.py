"""Reading images at the points of a grid."""

from __future__ import annotations

from .....dialects.graph import Tensor
from .....errors import BrazeError
from ....common.images import sampling
from ....common.images.interpolation import LINEAR, cubic
from ...builder import NodeBuilder
from ...table import operator
from ..checks import choice

# Before opset 20, the names begin with "bi".
_FILTERS = {
    "nearest": None, "linear": LINEAR, "cubic": cubic(), "bilinear": LINEAR, "bicubic": cubic(),
}  # fmt: skip


@operator("GridSample")
def grid_sample(
    b: NodeBuilder, x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int
) -> Tensor:
    choice("padding_mode", padding_mode, dict.fromkeys(sampling.PADDINGS))
    filter_ = choice("mode", mode, _FILTERS)
    return sampling.grid_sample(x, grid, filter_, padding_mode, bool(align_corners))


@operator("AffineGrid")
def affine_grid(b: NodeBuilder, theta: Tensor, size: Tensor, *, align_corners: int) -> Tensor:
    if len(shape := b.extents(size)) < 3:
        raise BrazeError(f"{shape} is not the shape of a batch of images")
    return sampling.affine_grid(theta, shape[2:], bool(align_corners))
