"""Windows that do not really slide, and the padding around them."""

from __future__ import annotations

from ....dialects.graph import Builder, ConvOp, MatMulOp, PadOp, PoolOp, Tensor
from ....dialects.graph.folding import splat_value
from ...rewriting.patterns import op, producer
from ...rewriting.rules import rule


@rule(op("conv", "x", "w", groups=1))
def pointwise_conv(b: Builder, root: ConvOp, x: Tensor, w: Tensor) -> Tensor | None:
    """A window of one position is a matmul at every `stride`-th position."""
    if set(w.shape[:-2]) != {1}:
        return None
    shape, steps = (*root.spec.shape[:-1], x.shape[-1]), (1, *root.strides.data, 1)
    rows, matrix = b.slice(x, [0] * x.rank, shape, steps), b.reshape(w, w.shape[-2:])
    options = {name: root.options.get(name) for name in ("widen", "right_range")}
    return b.build(MatMulOp, rows, matrix, **options)


@rule(op("pool", "x"))
def pool_whole_axes(b: Builder, root: PoolOp, x: Tensor) -> Tensor | None:
    """If each window is one element or the whole axis, the pool is a reduction."""
    window = root.window.data
    axes = [axis for axis, size in enumerate(window) if size != 1]
    if any(window[axis] != x.shape[axis] for axis in axes):
        return None
    reduced = b.reduce(root.combiner.data, x, axes, keepdims=True)
    return b.slice(reduced, [0] * x.rank, root.spec.shape, root.strides.data)


@rule(op("pad", op("pad", "x", "first", name="inner"), "second"))
def merge_pads(
    b: Builder, root: PadOp, inner: Tensor, x: Tensor, first: Tensor, second: Tensor
) -> Tensor | None:
    if _identity(first) != _identity(second):
        return None
    pad = producer(inner, PadOp)
    low = [one + other for one, other in zip(pad.low.data, root.low.data, strict=True)]
    high = [one + other for one, other in zip(pad.high.data, root.high.data, strict=True)]
    return b.pad(x, low, high, second)


def _identity(fill: Tensor) -> object:
    """Equal for fills that are sure to have the same bits."""
    number = splat_value(fill.value)
    return fill.value if number is None else number.tobytes()


RULES = (pointwise_conv, pool_whole_axes, merge_pads)
