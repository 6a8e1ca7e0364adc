"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ....dialects import expr
from ....dialects.expr import Size
from ....dialects.graph import Tensor
from ....dialects.graph.base import replaced
from ....dialects.graph.composites import mean, widened
from ....errors import BrazeError
from ... import layers
from ...layers import Window
from ..builder import NodeBuilder
from ..table import operator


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
    """A convolution by the mirrored weights, of the input with zeros between its elements."""
    _check_weights(w)
    window = _window(b, x, auto_pad="NOTSET", **{"kernel_shape": w.shape[2:], **sliding})
    rank, space = x.rank - 2, x.shape[2:]
    if {len(output_padding), len(output_shape)} - {0, rank}:
        raise BrazeError(f"the attributes need an entry for each axis of space in {x.spec}")
    if auto_pad.startswith("SAME") and not output_shape:
        output_shape = [size * stride for size, stride in zip(space, window.strides, strict=True)]
    starts, shape, low, high = [], [], [], []
    for axis, (size, stride, span) in enumerate(
        zip(space, window.strides, window.spans, strict=True)
    ):
        whole = (size - 1) * stride + span + (output_padding[axis] if output_padding else 0)
        cut, count = window.low[axis], whole - window.low[axis] - window.high[axis]
        if output_shape:
            count = output_shape[axis]
            cut = (whole - count + (auto_pad != "SAME_UPPER")) // 2
        starts.append(b.assumptions.maximum(cut - span + 1, 0))
        shape.append(count)
        low.append(b.assumptions.maximum(span - 1 - cut, 0))
        high.append(b.assumptions.maximum(cut + count - size * stride, 0))
    spread, mirrored = _spread(x, window.strides), _mirrored(w, group)
    options = {"auto_pad": "NOTSET", "dilations": window.dilations, "pads": low + high}
    y = conv(b, spread, mirrored, bias, group=group, **options)
    return b.slice(y, [0, 0, *starts], [*y.shape[:2], *shape])


def _spread(x: Tensor, strides: Sequence[int]) -> Tensor:
    """`x` with `stride - 1` zeros after each element."""
    b, (batch, channels, *space) = x.builder, x.shape
    apart = [batch, *(n for size in space for n in (size, 1)), channels]
    gaps = [0, *(n for stride in strides for n in (0, stride - 1)), 0]
    padded = b.pad(b.reshape(layers.channels_last(x), apart), [0] * len(gaps), gaps)
    wider = [size * stride for size, stride in zip(space, strides, strict=True)]
    return layers.channels_first(b.reshape(padded, [batch, *wider, channels]))


def _mirrored(w: Tensor, groups: int) -> Tensor:
    """Each window reversed, and each group's channels exchanged with its filters."""
    b, (channels, filters, *window) = w.builder, w.shape
    if groups < 1 or channels % groups != 0:
        raise BrazeError(f"cannot divide {channels} channels into {groups} groups")
    w = b.slice(w, [0, 0, *(n - 1 for n in window)], w.shape, [1, 1, *[-1] * len(window)])
    grouped = b.reshape(w, [groups, channels // groups, filters, expr.product(window)])
    exchanged = b.transpose(grouped, [0, 2, 1, 3])
    return b.reshape(exchanged, [groups * filters, channels // groups, *window])


def _check_weights(w: Tensor) -> None:
    if w.rank < 3 or expr.symbols(*w.shape):
        raise BrazeError(f"the weights need three or more axes of fixed sizes, not {w.spec}")


@operator("MaxPool")
def max_pool(
    b: NodeBuilder, x: Tensor, *, ceil_mode: int = 0, storage_order: int = 0, **sliding: Any
) -> Tensor:
    if b.output_count > 1:
        raise BrazeError("the output Indices is not supported")
    return layers.max_pool(x, _window(b, x, **sliding), _rounds_up(ceil_mode, sliding))


@operator("AveragePool")
def average_pool(
    b: NodeBuilder, x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **sliding: Any
) -> Tensor:
    window = _window(b, x, **sliding)
    if ceil_mode and count_include_pad and set(window.dilations) != {1}:
        raise BrazeError(
            "dilations with ceil_mode and count_include_pad are not supported:"
            " ONNX's tests and ONNX Runtime divide the last window by different counts"
        )
    return layers.average_pool(x, window, _rounds_up(ceil_mode, sliding), bool(count_include_pad))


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
    return bool(ceil_mode) and sliding["auto_pad"] == "NOTSET"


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
    if auto_pad in ("NOTSET", "VALID"):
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
