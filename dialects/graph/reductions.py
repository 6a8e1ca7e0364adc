"""Operations that combine many elements into each result."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from ..core.attributes import Flag, Ints, Word
from ..core.operation import require
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import broadcast_shapes, spec_of
from ..scalar import functions, terms
from ..scalar.terms import Source, Term
from .base import Point, Primitive, Reduction, broadcast_index, check_axis


@irdl_op_definition
class ReduceOp(Primitive):
    """Combine along axes with add, mul, min or max, in any order.

    %peak = graph.reduce %x, combiner = max, axes = [1], keepdims = true : tensor<16x1xf32>
    """

    name = "graph.reduce"
    input = operand_def()
    combiner = prop_def(Word)
    axes = prop_def(Ints)
    keepdims = prop_def(Flag)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, combiner: str, axes: tuple[int, ...], keepdims: bool) -> Spec:
        functions.check_combiner(combiner, x.dtype)
        require(list(axes) == sorted(set(axes)), "the axes must be distinct and in order")
        for axis in axes:
            check_axis(axis, x)
        kept = [axis for axis in range(x.rank) if keepdims or axis not in axes]
        return Spec(tuple(1 if axis in axes else x.shape[axis] for axis in kept), x.dtype)

    def numpy(self, x: Array, combiner: str, axes: tuple[int, ...], keepdims: bool) -> Array:
        return functions.reduce(combiner, x, axes, keepdims)

    def reduction(self) -> Reduction:
        shape = spec_of(self.input).shape
        return Reduction(self.combiner.data, tuple(shape[axis] for axis in self.axes.data))

    def element(
        self, at: Point, x: Source, axes: tuple[int, ...], keepdims: bool, **_: Any
    ) -> Term:
        index = [i for axis, i in enumerate(at.index) if not (keepdims and axis in axes)]
        for axis, k in zip(axes, at.reduced, strict=True):
            index.insert(axis, k)
        return x[index]


@irdl_op_definition
class MatMulOp(Primitive):
    """The matrix product over the last two axes. The others broadcast.

    With `widen`, the operands are 16-bit floats and the result is their sum in f32, not rounded.

    %z = graph.matmul %x, %w : tensor<16x1024xf32>
    """

    name = "graph.matmul"
    left = operand_def()
    right = operand_def()
    widen = opt_prop_def(Flag)
    result = result_def()

    @classmethod
    def infer(cls, a: Spec, b: Spec, widen: bool | None = None) -> Spec:
        dtype = product_dtype(a, b, widen)
        fits = min(a.rank, b.rank) >= 2 and a.shape[-1] == b.shape[-2]
        require(fits, f"cannot multiply {a} by {b}")
        return Spec(
            (*broadcast_shapes([a.shape[:-2], b.shape[:-2]]), a.shape[-2], b.shape[-1]), dtype
        )

    def numpy(self, a: Array, b: Array, widen: bool = False) -> Array:
        a, b = (each.astype(np.float32) if widen else each for each in (a, b))
        return np.matmul(a, b).astype(a.dtype, copy=False)

    def reduction(self) -> Reduction:
        return Reduction("add", spec_of(self.left).shape[-1:])

    def element(self, at: Point, a: Source, b: Source, **_: Any) -> Term:
        batch, (i, j), (k,) = at.index[:-2], at.index[-2:], at.reduced
        left = a[(*broadcast_index(a.shape[:-2], batch), i, k)]
        right = b[(*broadcast_index(b.shape[:-2], batch), k, j)]
        return terms.cast(left, self.spec.dtype) * terms.cast(right, self.spec.dtype)


def product_dtype(a: Spec, b: Spec, widen: bool | None) -> DType:
    """The element type of a matmul or a convolution."""
    dtype = functions.FUNCTIONS["mul"].result_dtype([a.dtype, b.dtype])
    require(not widen or dtype.is_half, f"only 16-bit floats can be widened, not {dtype}")
    return DType.F32 if widen else dtype
