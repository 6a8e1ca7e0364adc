"""Resize, as gathers along one axis after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....dialects import expr
from ....dialects.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.composites import widened
from ....dialects.literal import Array
from ....errors import BrazeError
from ..builder import NodeBuilder
from ..table import operator

# Where the result's elements `i` lie along an axis of `size`, which is stretched by `scale`.
_COORDINATES: dict[str, Callable[[Array, int, float], Array]] = {
    "half_pixel": lambda i, size, scale: (i + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda i, size, scale: (i + 0.5 - len(i) / 2) / scale + (size - 1) / 2,
    "pytorch_half_pixel": lambda i, size, scale: ((i + 0.5) / scale - 0.5) * (len(i) > 1),
    "align_corners": lambda i, size, scale: i * (size - 1) / max(len(i) - 1, 1),
    "asymmetric": lambda i, size, scale: i / scale,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_SUPPORTED = {
    "mode": ("nearest", "linear"),
    "coordinate_transformation_mode": _COORDINATES,
    "nearest_mode": _ROUNDINGS,
    "antialias": (0,),
    "keep_aspect_ratio_policy": ("stretch",),
}


@operator("Resize")
def resize_from_corner(b: NodeBuilder, x: Tensor, scales: Tensor, *, mode: str) -> Tensor:
    rules = {"mode": mode, "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return resize(b, x, None, scales, None, axes=(), **rules)


@operator("Resize", since=11)
def resize(
    b: NodeBuilder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    axes: Sequence[int] = (),
    **rules: Any,
) -> Tensor:
    for name, value in rules.items():
        if name in _SUPPORTED and value not in _SUPPORTED[name]:
            raise BrazeError(f"{name} = {value!r} is not supported")
    chosen = b.axes(axes or range(x.rank), x.rank)
    by_scale = scales is not None and scales.spec.size != 0
    given = scales if by_scale else sizes
    if given is None or given.shape != (len(chosen),):
        raise BrazeError(f"expected {len(chosen)} scales or sizes")
    is_linear = rules["mode"] == "linear"
    if is_linear and not x.dtype.is_float:
        raise BrazeError(f"cannot interpolate {x.dtype}")
    y = widened(x) if is_linear else x
    for axis, wanted in zip(chosen, b.known(given).tolist(), strict=True):
        size = x.shape[axis]
        if wanted == (1 if by_scale else size):
            continue
        if not isinstance(size, int) or isinstance(wanted, expr.Expr):
            raise BrazeError("an axis that is resized needs a fixed size; give the inputs' shapes")
        if not size or not 0 < wanted * (size if by_scale else 1) < DType.I32.limits[1]:
            raise BrazeError(f"cannot resize an axis of {size} with {wanted}")
        count = int(np.float32(size * wanted)) if by_scale else wanted  # so that 3 * (5 / 3) is 5
        scale = wanted if by_scale else wanted / size
        at = _COORDINATES[rules["coordinate_transformation_mode"]](np.arange(count), size, scale)
        at = at.clip(0, size - 1)
        rounding = _ROUNDINGS[rules["nearest_mode"]]
        y = _interpolated(y, axis, at) if is_linear else _picked(y, axis, rounding(at))
    return b.cast(y, x.dtype)


def _picked(x: Tensor, axis: int, indices: Array) -> Tensor:
    return x.builder.gather(x, x.builder.constant(indices.astype(np.int64)), axis)


def _interpolated(x: Tensor, axis: int, at: Array) -> Tensor:
    fraction = (at - np.floor(at)).reshape([-1] + [1] * (x.rank - 1 - axis))
    below, above = (x.builder.constant(share, x.dtype) for share in (1 - fraction, fraction))
    return _picked(x, axis, np.floor(at)) * below + _picked(x, axis, np.ceil(at)) * above
