"""Convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....dialects.graph.base import replaced
from .....dialects.graph.composites import mean, widened
from .....errors import BrazeError, OpenSizeError
from ....common.arithmetic import number
from ....common.images import layers, sampling, transposed
from ....common.images.layers import Window
from ...builder import NodeBuilder
from ...table import operator

# What `auto_pad` is when `pads` decides. Some exporters write it empty.
_EXPLICIT = ("NOTSET", "")


@operator("Conv")
def conv(
    b: NodeBuilder, x: Tensor, w: Tensor, bias: Tensor | None = None, *, group: int, **sliding: Any
) -> Tensor:
    _check_weights(w)
    if bias is not None and bias.shape != w.shape[:1]:
        raise BrazeError(f"expected a bias for each filter of {w.spec}, not {bias.spec}")
    window = _window(b, x, **{"kernel_shape": w.shape[2:], **sliding})
    x = b.conform(x, replaced(x.shape, 1, w.shape[1] * group))
    return layers.convolution(x, w, bias, window, group)


@operator("ConvTranspose")
def conv_transpose(
    b: NodeBuilder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int,
    auto_pad: str,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[Size] = (),
    **sliding: Any,
) -> Tensor:
    """Limits: a window costs whole strides, so 3 with a stride of 2 costs what 4 does."""
    _check_weights(w)
    window = _window(b, x, auto_pad="NOTSET", **{"kernel_shape": w.shape[2:], **sliding})
    rank, space = x.rank - 2, x.shape[2:]
    if w.shape[2:] != tuple(window.sizes):
        raise BrazeError(f"the weights {w.spec} do not fit a window of {list(window.sizes)}")
    if {len(output_padding), len(output_shape)} - {0, rank}:
        raise BrazeError(f"the attributes need an entry for each axis of space in {x.spec}")
    if auto_pad.startswith("SAME") and not output_shape:
        output_shape = [size * stride for size, stride in zip(space, window.strides, strict=True)]
    low, high = list(window.low), list(window.high)
    for axis, extra in enumerate(output_padding or [0] * rank):
        if output_shape:
            whole = (space[axis] - 1) * window.strides[axis] + window.spans[axis] + extra
            cut = whole - output_shape[axis]
            low[axis] = (cut + (auto_pad != "SAME_UPPER")) // 2
            high[axis] = cut - low[axis]
        high[axis] -= extra
    x = b.conform(x, replaced(x.shape, 1, w.shape[0]))
    return transposed.convolution(x, w, bias, window._replace(low=low, high=high), group)


@operator("DeformConv")
def deform_conv(
    b: NodeBuilder,
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    **sliding: Any,
) -> Tensor:
    _check_weights(w)
    window = _window(b, x, auto_pad="NOTSET", **{"kernel_shape": w.shape[2:], **sliding})
    x = b.conform(x, replaced(x.shape, 1, w.shape[1] * group))
    y = sampling.deformable_convolution(x, w, offsets, mask, window, group, offset_group)
    return b.cast(y if bias is None else y + layers.per_channel(widened(bias), y), x.dtype)


@operator("Col2Im")
def col2im(
    b: NodeBuilder, x: Tensor, image_shape: Tensor, block_shape: Tensor, **sliding: Any
) -> Tensor:
    space = b.extents(image_shape)
    image = b.constant(0, x.dtype, (1, 1, *space))
    window = _window(b, image, kernel_shape=b.int_list(block_shape), auto_pad="NOTSET", **sliding)
    return b.cast(transposed.fold(widened(x), space, window), x.dtype)


def _check_weights(w: Tensor) -> None:
    if w.rank < 3:
        raise BrazeError(f"the weights need three or more axes, not {w.spec}")
    if expr.symbols(*w.shape):
        raise OpenSizeError(f"the weights need fixed sizes, not {w.spec}")


@operator("MaxPool")
def max_pool(
    b: NodeBuilder, x: Tensor, *, ceil_mode: int = 0, storage_order: int = 0, **sliding: Any
) -> list[Tensor]:
    window = _window(b, x, **sliding)
    y = layers.max_pool(x, window, _rounds_up(ceil_mode, sliding))
    if b.output_count == 1:
        return [y]
    index, space = sampling.places_of_maxima(x, y, window), x.shape[2:]
    if storage_order:  # the first axis of space moves fastest
        rest, index = index, b.constant(0, DType.I64)
        for size in (number(b, size) for size in reversed(space)):
            rest, index = rest / size, index * size + b.rem(rest, size)
    planes = b.reshape(b.iota(x.shape[0] * x.shape[1]), [*x.shape[:2], *[1] * len(space)])
    return [y, planes * number(b, expr.product(space)) + index]


@operator("MaxUnpool")
def max_unpool(
    b: NodeBuilder, x: Tensor, indices: Tensor, output_shape: Tensor | None = None, **sliding: Any
) -> Tensor:
    window = _window(b, x, auto_pad="NOTSET", **sliding)
    axes = zip(x.shape[2:], window.strides, window.sizes, window.low, window.high, strict=True)
    shape = [
        *x.shape[:2],
        *((n - 1) * step + size - low - high for n, step, size, low, high in axes),
    ]
    if output_shape is not None:
        shape = b.extents(output_shape)
    zeros = b.constant(0, x.dtype, (expr.product(shape),))
    indices, updates = (b.reshape(each, [x.spec.size]) for each in (indices, x))
    return b.reshape(b.scatter(zeros, indices, updates), shape)


@operator("AveragePool")
def average_pool(
    b: NodeBuilder, x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **sliding: Any
) -> Tensor:
    """Limits: with `count_include_pad`, what `ceil_mode` adds beyond the padding counts only in a
    dilated window, where ONNX's tests count it. ONNX Runtime never does."""
    window, rounds_up = _window(b, x, **sliding), _rounds_up(ceil_mode, sliding)
    if count_include_pad and set(window.dilations) != {1}:
        total = layers.sum_pool(widened(x), window, rounds_up)
        return b.cast(total / math.prod(window.sizes), x.dtype)
    return layers.average_pool(x, window, rounds_up, bool(count_include_pad))


@operator("LpPool")
def lp_pool(b: NodeBuilder, x: Tensor, *, p: int, ceil_mode: int = 0, **sliding: Any) -> Tensor:
    window = _window(b, x, **sliding)
    total = layers.sum_pool(_powers(x, p), window, _rounds_up(ceil_mode, sliding))
    return b.cast(total ** (1 / p), x.dtype)


@operator("GlobalMaxPool")
def global_max_pool(b: NodeBuilder, x: Tensor) -> Tensor:
    return b.reduce("max", x, range(2, x.rank), keepdims=True)


@operator("GlobalAveragePool")
def global_average_pool(b: NodeBuilder, x: Tensor) -> Tensor:
    return b.cast(mean(widened(x), range(2, x.rank)), x.dtype)


@operator("GlobalLpPool")
def global_lp_pool(b: NodeBuilder, x: Tensor, *, p: int) -> Tensor:
    total = b.reduce("add", _powers(x, p), range(2, x.rank), keepdims=True)
    return b.cast(total ** (1 / p), x.dtype)


def _powers(x: Tensor, p: int) -> Tensor:
    if p < 1:
        raise BrazeError(f"p must be at least 1, not {p}")
    return x.builder.abs(widened(x)) ** p


def _rounds_up(ceil_mode: int, sliding: dict[str, Any]) -> bool:
    """With automatic padding, the number of windows is the same in both modes."""
    return bool(ceil_mode) and sliding["auto_pad"] in _EXPLICIT


def _window(
    b: NodeBuilder,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
) -> Window:
    rank = len(kernel_shape)
    ones, pads = [1] * rank, pads or [0] * 2 * rank
    window = Window(kernel_shape, strides or ones, dilations or ones, pads[:rank], pads[rank:])
    if not rank or any(len(field) != x.rank - 2 for field in window):
        raise BrazeError(f"the attributes need an entry for each axis of space in {x.spec}")
    if min(*window.sizes, *window.strides, *window.dilations) < 1:
        raise BrazeError("the kernel's sizes, the strides and the dilations must be at least 1")
    if auto_pad in (*_EXPLICIT, "VALID"):
        return window
    if auto_pad not in ("SAME_UPPER", "SAME_LOWER"):
        raise BrazeError(f"auto_pad cannot be {auto_pad!r}")
    totals = list(map(partial(_same_padding, b), x.shape[2:], window.spans, window.strides))
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    low, high = (less, more) if auto_pad == "SAME_UPPER" else (more, less)
    return window._replace(low=low, high=high)


def _same_padding(b: NodeBuilder, size: Size, span: int, stride: int) -> Size:
    """What an axis needs in all, for one window to start in each stride of it."""
    return b.assumptions.maximum((expr.ceildiv(size, stride) - 1) * stride + span - size, 0)
