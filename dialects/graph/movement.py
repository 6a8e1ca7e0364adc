"""Operations that move elements and compute nothing."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from ...errors import BrazeError
from ..core.attributes import Int, Ints, SizeAttr, Sizes
from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.bounds import flatten, unflatten
from ..core.sizes.expr import Shape, Size
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import broadcast_shapes, spec_of
from ..scalar import terms
from ..scalar.terms import Source, Term
from .base import Point, Primitive, ShapedOp, broadcast_read, check_axis, replaced


@irdl_op_definition
class ReshapeOp(ShapedOp, Primitive):
    """The same elements in the same order. Outside a kernel it is a view and costs nothing.

    %heads = graph.reshape %x : tensor<128x12x32xf32>
    """

    name = "graph.reshape"
    input = operand_def()
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, shape: Shape) -> Spec:
        _check_sizes(shape)
        require(expr.product(shape) == x.size, "cannot reshape {} to {}", x, list(shape))
        return Spec(shape, x.dtype)

    def numpy(self, x: Array, shape: tuple[int, ...]) -> Array:
        return x.reshape(shape)

    def element(self, at: Point, x: Source, shape: Shape) -> Term:
        return x[unflatten(flatten(at.index, shape), x.shape)]

    def destination(self, operand: int, index: Shape) -> Shape:
        return unflatten(flatten(index, spec_of(self.input).shape), self.spec.shape)


@irdl_op_definition
class TransposeOp(Primitive):
    """Axis `n` of the result is axis `perm[n]` of the operand.

    %t = graph.transpose %x, perm = [1, 0] : tensor<3x2xf32>
    """

    name = "graph.transpose"
    input = operand_def()
    perm = prop_def(Ints)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, perm: tuple[int, ...]) -> Spec:
        require(
            sorted(perm) == list(range(x.rank)), f"{list(perm)} does not permute the axes of {x}"
        )
        return Spec(tuple(x.shape[axis] for axis in perm), x.dtype)

    def numpy(self, x: Array, perm: tuple[int, ...]) -> Array:
        return x.transpose(perm)

    def element(self, at: Point, x: Source, perm: tuple[int, ...]) -> Term:
        return x[[at.index[perm.index(axis)] for axis in range(len(perm))]]

    def destination(self, operand: int, index: Shape) -> Shape:
        return tuple(index[axis] for axis in self.perm.data)


@irdl_op_definition
class BroadcastOp(ShapedOp, Primitive):
    """Repeat along new leading axes and axes of size 1.

    %rows = graph.broadcast %bias : tensor<16x256xf32>
    """

    name = "graph.broadcast"
    input = operand_def()
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, shape: Shape) -> Spec:
        _check_sizes(shape)
        require(
            broadcast_shapes([x.shape, shape]) == shape, f"cannot broadcast {x} to {list(shape)}"
        )
        return Spec(shape, x.dtype)

    def numpy(self, x: Array, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(x, shape)

    def element(self, at: Point, x: Source, **_: Any) -> Term:
        return broadcast_read(x, at.index)


@irdl_op_definition
class SliceOp(ShapedOp, Primitive):
    """Element `i` of each axis is the operand's `start + i * step`.

    Where sizes are open, that this stays inside the operand is checked at the call.

    %odd = graph.slice %x, starts = [0, 1], steps = [1, 2] : tensor<4x3xf32>
    """

    name = "graph.slice"
    input = operand_def()
    starts = prop_def(Sizes)
    steps = prop_def(Ints)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, starts: Shape, steps: tuple[int, ...], shape: Shape) -> Spec:
        require(len(starts) == len(steps) == len(shape) == x.rank, f"expected {x.rank} axes")
        require(0 not in steps, "a step cannot be 0")
        _check_sizes((*starts, *shape))
        slacks = slice_slacks(x.shape, starts, steps, shape)
        require(not any(isinstance(m, int) and m < 0 for m in slacks), "the slice leaves {}", x)
        return Spec(shape, x.dtype)

    def numpy(self, x: Array, starts: Any, steps: tuple[int, ...], shape: Any) -> Array:
        picked = x[
            tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))
        ]
        return picked[tuple(map(slice, shape))]

    def element(self, at: Point, x: Source, starts: Shape, steps: Shape, **_: Any) -> Term:
        return x[[start + i * step for start, i, step in zip(starts, at.index, steps, strict=True)]]


def slice_slacks(extents: Shape, starts: Shape, steps: Sequence[int], shape: Shape) -> list[Size]:
    """Sizes that are all at least 0 if a slice that is not empty stays inside its operand."""
    if 0 in shape:
        return []
    slacks: list[Size] = []
    for extent, start, step, count in zip(extents, starts, steps, shape, strict=True):
        first, last = (start, start + (count - 1) * step)[:: 1 if step > 0 else -1]
        slacks += [first, extent - 1 - last]
    return slacks


@irdl_op_definition
class ViewOp(ShapedOp, Primitive):
    """Element `i` is number `offset + sum(i * strides)` of the operand's, in row-major order.

    Outside a kernel, one without gaps costs nothing. `--outline-kernels` makes these of slices, so
    that kernels which differ only in where they read are the same kernel.

    %row = graph.view %x, offset = 16, strides = [1] : tensor<8xf32>
    """

    name = "graph.view"
    input = operand_def()
    offset = prop_def(SizeAttr)
    strides = prop_def(Sizes)
    result = result_def()

    @property
    def is_dense(self) -> bool:
        return self.strides.data == tuple(expr.strides(self.spec.shape))

    @classmethod
    def infer(cls, x: Spec, offset: Size, strides: Shape, shape: Shape) -> Spec:
        require(len(strides) == len(shape), f"expected {len(shape)} strides")
        _check_sizes((offset, *strides, *shape))
        slacks = view_slacks(x.shape, offset, strides, shape)
        require(not any(isinstance(m, int) and m < 0 for m in slacks), "the view leaves {}", x)
        return Spec(shape, x.dtype)

    def numpy(self, x: Array, offset: int, strides: Any, shape: Any) -> Array:
        if not all(map(expr.is_nonnegative, view_slacks(x.shape, offset, strides, shape))):
            raise BrazeError("the view leaves its tensor")
        steps = zip(np.indices(shape, sparse=True), strides, strict=True)
        return x.reshape(-1)[sum((i * stride for i, stride in steps), np.int64(offset))]

    def element(self, at: Point, x: Source, offset: Size, strides: Shape, **_: Any) -> Term:
        steps = [i * stride for i, stride in zip(at.index, strides, strict=True)]
        return x[unflatten(offset + expr.total(steps), x.shape)]


def span_of(shape: Shape, strides: Shape) -> Size:
    """How many elements lie from the first of a strided box to its last. An empty one has none."""
    if strides == tuple(expr.strides(shape)):
        return expr.product(shape)
    last = expr.total([(size - 1) * stride for size, stride in zip(shape, strides, strict=True)])
    return (last + 1) * expr.minimum(expr.product(shape), 1)


def view_slacks(whole: Shape, offset: Size, strides: Shape, shape: Shape) -> list[Size]:
    """Sizes that are all at least 0 if a view stays inside its operand."""
    return [offset, *strides, expr.product(whole) - offset - span_of(shape, strides)]


@irdl_op_definition
class SplitOp(Primitive):
    """Cut along an axis, into pieces of the results' sizes.

    %a, %b = graph.split %x, axis = 1 : tensor<4x2xf32>, tensor<4x6xf32>
    """

    name = "graph.split"
    input = operand_def()
    axis = prop_def(Int)
    pieces = var_result_def()

    @property
    def options(self) -> dict[str, Any]:
        axis = self.axis.data
        for piece in self.results:
            check_axis(axis, spec_of(piece))
        return {"axis": axis, "sizes": tuple(spec_of(piece).shape[axis] for piece in self.results)}

    @classmethod
    def infer(cls, x: Spec, axis: int, sizes: Shape) -> list[Spec]:
        check_axis(axis, x)
        _check_sizes(sizes)
        require(
            expr.total(sizes) == x.shape[axis], f"{list(sizes)} is not all of axis {axis} of {x}"
        )
        return [Spec(replaced(x.shape, axis, size), x.dtype) for size in sizes]

    def numpy(self, x: Array, axis: int, sizes: tuple[int, ...]) -> list[Array]:
        return np.split(x, list(accumulate(sizes[:-1])), axis)

    def element(self, at: Point, x: Source, axis: int, sizes: Shape) -> Term:
        return x[replaced(at.index, axis, at.index[axis] + expr.total(sizes[: at.result]))]


@irdl_op_definition
class ConcatOp(Primitive):
    """Join along an axis.

    %xh = graph.concat %x, %h, axis = 1 : tensor<1x256xf32>
    """

    name = "graph.concat"
    inputs = var_operand_def()
    axis = prop_def(Int)
    result = result_def()

    @classmethod
    def infer(cls, *specs: Spec, axis: int) -> Spec:
        require(specs, "expected an operand")
        first = specs[0]
        for spec in specs:
            check_axis(axis, spec)
            fits = replaced(spec.shape, axis) == replaced(first.shape, axis)
            require(fits and spec.dtype is first.dtype, "cannot join {} and {}", first, spec)
        size = expr.total([spec.shape[axis] for spec in specs])
        return Spec(replaced(first.shape, axis, size), first.dtype)

    def numpy(self, *arrays: Array, axis: int) -> Array:
        return np.concatenate(arrays, axis)

    def element(self, at: Point, *sources: Source, axis: int) -> Term:
        position, end = at.index[axis], self.spec.shape[axis]
        chosen: Term | None = None
        for source in reversed([each for each in sources if each.shape[axis] != 0] or sources):
            size = source.shape[axis]
            value = source[replaced(at.index, axis, _clamped(position - (end - size), size))]
            is_here = terms.below(position, end)
            chosen = value if chosen is None else terms.select(is_here, value, chosen)
            end = end - size
        assert chosen is not None
        return chosen

    def destination(self, operand: int, index: Shape) -> Shape:
        axis = self.axis.data
        start = expr.total([spec_of(before).shape[axis] for before in self.operands[:operand]])
        return replaced(index, axis, index[axis] + start)


@irdl_op_definition
class PadOp(Primitive):
    """Surround with copies of a scalar.

    %halo = graph.pad %x, %zero, low = [1, 1], high = [1, 1] : tensor<9x9xf32>
    """

    name = "graph.pad"
    input = operand_def()
    fill = operand_def()
    low = prop_def(Sizes)
    high = prop_def(Sizes)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, fill: Spec, low: Shape, high: Shape) -> Spec:
        require(fill == Spec((), x.dtype), "the fill must be one {}", x.dtype)
        require(len(low) == len(high) == x.rank, f"expected {x.rank} axes")
        _check_sizes((*low, *high))
        return Spec(tuple(map(expr.total, zip(low, x.shape, high, strict=True))), x.dtype)

    def numpy(self, x: Array, fill: Array, low: Any, high: Any) -> Array:
        return np.pad(x, list(zip(low, high, strict=True)), constant_values=fill) if x.ndim else x

    def element(self, at: Point, x: Source, fill: Source, low: Shape, high: Shape) -> Term:
        return padded_element(x, at.index, fill[()], low, high)


def padded_element(x: Source, index: Shape, fill: Term, low: Shape, high: Shape) -> Term:
    """Of `high`, it matters only where it is 0."""
    if x.spec.size == 0:
        return fill
    inner = [i - before for i, before in zip(index, low, strict=True)]
    value = x[[_clamped(i, size) for i, size in zip(inner, x.shape, strict=True)]]
    for i, size, before, after in zip(inner, x.shape, low, high, strict=True):
        if before != 0:
            value = terms.select(terms.below(i, 0), fill, value)
        if after != 0:
            value = terms.select(terms.below(i, size), value, fill)
    return value


def _clamped(index: Size, size: Size) -> Size:
    """Both sides of a select are computed, so the side that is not chosen must stay in range."""
    return expr.maximum(expr.minimum(index, size - 1), 0)


def _check_sizes(sizes: Shape) -> None:
    require(not any(isinstance(size, int) and size < 0 for size in sizes), "a size is negative")
    require(not expr.variables(*sizes), "a size is made of numbers and symbols, such as @rows")
