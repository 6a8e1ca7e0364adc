"""Products, as `graph.matmul` and `graph.conv` between transposes that later passes cancel."""

from __future__ import annotations

from collections.abc import Sequence

from .....dialects.core.sizes import expr
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import ConvOp, MatMulOp, Tensor
from .....dialects.graph.base import GraphOp
from .....dialects.graph.composites import flipped
from ....common.images import transposed
from ....common.images.layers import Window, channels_first, channels_last
from ..builder import HloBuilder, converts
from ..program import Op
from .movement import arranged, other_axes, padded, sizes_of


class _Factor:
    """An operand of a product, and the parts that its axes play."""

    def __init__(self, x: Tensor, batch: Sequence[int], summed: Sequence[int]) -> None:
        self.x, self.batch, self.summed = x, list(batch), list(summed)
        self.free = other_axes(x.rank, batch, summed)

    def moved(self, *groups: Sequence[int]) -> int:
        """How many elements are transposed to get the axes in this order, after the batch."""
        order = [axis for each in (self.batch, *groups) for axis in each if self.x.shape[axis] != 1]
        return 0 if order == sorted(order) else expr.fixed(self.x.spec.size)

    def matrices(self, *groups: Sequence[int]) -> Tensor:
        """The batch, and one axis for each group."""
        x, order = self.x, [axis for each in (self.batch, *groups) for axis in each]
        shape = [*sizes_of(x, self.batch), *[expr.product(sizes_of(x, each)) for each in groups]]
        return x.builder.reshape(arranged(x, range(x.rank), order), shape)


@converts("dot_general", "dot")
def dot_general(b: HloBuilder, op: Op, x: Tensor, y: Tensor) -> Tensor:
    """`einsum` may put attention's weights on the right. Swapped back, they are not transposed."""
    left = _Factor(
        x, op.get("lhs_batching_dimensions", []), op.get("lhs_contracting_dimensions", [x.rank - 1])
    )
    right = _Factor(
        y, op.get("rhs_batching_dimensions", []), op.get("rhs_contracting_dimensions", [0])
    )
    batch = range(len(left.batch))
    labels = [*batch, *[(each, axis) for each in (left, right) for axis in each.free]]
    is_across = left.moved(left.free, left.summed) and right.moved(right.summed, right.free)
    if is_across and not right.moved(right.free, right.summed):
        left, right = right, left
    rows = [[axis] for axis in left.free] if left.free and not batch else [left.free]
    operands = left.matrices(*rows, left.summed), right.matrices(right.summed, right.free)
    product = _product(MatMulOp, *operands, op.spec.dtype)
    shape = [*sizes_of(left.x, left.batch + left.free), *sizes_of(right.x, right.free)]
    own = [*batch, *[(each, axis) for each in (left, right) for axis in each.free]]
    return arranged(b.reshape(product, shape), own, labels)


@converts("convolution")
def convolution(b: HloBuilder, op: Op, x: Tensor, w: Tensor) -> Tensor:
    def channels_last_axes(of: str) -> list[int]:
        space = op[f"{of}_spatial_dimensions"]
        return [op[f"{of}_batch_dimension"], *space, op[f"{of}_feature_dimension"]]

    if 0 in (x.spec.size, w.spec.size, op.spec.size):
        return b.constant(0, op.spec.dtype, op.spec.shape)
    rank, dtype = x.rank - 2, op.spec.dtype
    features = [op["kernel_input_feature_dimension"], op["kernel_output_feature_dimension"]]
    x = arranged(x, range(x.rank), channels_last_axes("input"))
    w = arranged(w, range(w.rank), [*op["kernel_spatial_dimensions"], *features])
    w = flipped(w, [axis for axis, is_on in enumerate(op.get("window_reversal", ())) if is_on])
    groups = op["feature_group_count"] * op["batch_group_count"]
    if op["batch_group_count"] > 1:  # each part of the batch becomes a group of channels
        batch, *space, channels = x.shape
        apart = b.reshape(x, [groups, batch // groups, *space, channels])
        moved = b.transpose(apart, [*range(1, rank + 2), 0, rank + 2])
        x = b.reshape(moved, [batch // groups, *space, groups * channels])
    strides, gaps, dilations = (
        op.get(name) or [1] * rank for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    edges = op.get("padding") or [(0, 0)] * rank
    if rank == 0:
        x, w = b.reshape(x, [x.shape[0], 1, x.shape[1]]), b.reshape(w, [1, *w.shape])
        strides, gaps, dilations, edges = [1], [1], [1], [(0, 0)]
    if max(gaps) > 1 and max(strides) == 1 and x.dtype is w.dtype is dtype and dtype.is_float:
        y = _transposed(x, w, gaps, dilations, edges, groups)
    else:
        x = padded(x, 0, [(0, 0), *edges, (0, 0)], [1, *gaps, 1])
        steps = {"strides": tuple(strides), "dilations": tuple(dilations)}
        y = _product(ConvOp, x, w, dtype, groups=groups, **steps)
    axes = channels_last_axes("output")
    return arranged(b.reshape(y, [op.spec.shape[axis] for axis in axes]), axes, range(rank + 2))


def _transposed(
    x: Tensor,
    w: Tensor,
    gaps: Sequence[int],
    dilations: Sequence[int],
    edges: Sequence[Sequence[int]],
    groups: int,
) -> Tensor:
    """A convolution of a dilated input, which multiplies none of the zeros in its gaps."""
    b, (*sizes, depth, filters), rank = x.builder, w.shape, len(gaps)
    apart = b.reshape(flipped(w, range(rank)), [*sizes, depth, groups, filters // groups])
    moved = b.transpose(apart, [rank + 1, rank, rank + 2, *range(rank)])
    w = b.reshape(moved, [groups * depth, filters // groups, *sizes])
    window = Window([expr.fixed(size) for size in sizes], gaps, dilations, [], [])
    low, high = (
        [span - 1 - edge[side] for span, edge in zip(window.spans, edges, strict=True)]
        for side in (0, 1)
    )
    window = window._replace(low=low, high=high)
    return channels_last(transposed.convolution(channels_first(x), w, None, window, groups))


def _product(kind: type[GraphOp], x: Tensor, y: Tensor, dtype: DType, **options: object) -> Tensor:
    """Operands stay narrow where the operation can widen them to the result's type itself."""
    b = x.builder
    if dtype is DType.BOOL:
        return _product(kind, x, y, DType.I32, **options) > 0
    is_narrow = {x.dtype.bits, y.dtype.bits} <= {8, 16}
    if is_narrow and dtype is (DType.F32 if x.dtype.is_float or y.dtype.is_float else DType.I32):
        return b.build(kind, x, y, widen=True, **options)
    # The result's type may also be the narrower.
    common = max((dtype, x.dtype, y.dtype), key=lambda each: (each.is_float, each.bits))
    return b.cast(b.build(kind, b.cast(x, common), b.cast(y, common), **options), dtype)
