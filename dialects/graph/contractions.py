"""Matrix products, whose operands may be narrower than their sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
)

from ..core.attributes import Flag, Ints, Words
from ..core.operation import require
from ..core.sizes.expr import Shape
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import broadcast_shapes, spec_of
from ..scalar import functions, terms
from ..scalar.terms import Source, Term
from .base import Point, Primitive, Reduction, broadcast_index

T = TypeVar("T")
Limits = tuple[int, ...] | None
"""The least and the greatest value of the right operand, if they are promised."""


@irdl_op_definition
class MatMulOp(Primitive):
    """The matrix product over the last two axes. The others broadcast.

    With `widen`, the operands may be narrow and may differ in type. They are multiplied and added
    in f32 if either is a float, and else in i32. `right_range` promises that the integers of the
    right operand lie within it, which allows faster instructions and denser packing.

    %z = graph.matmul %x, %w : tensor<16x1024xf32>
    """

    name = "graph.matmul"
    left = operand_def()
    right = operand_def()
    widen = opt_prop_def(Flag)
    right_range = opt_prop_def(Ints)
    result = result_def()

    @classmethod
    def infer(cls, a: Spec, b: Spec, widen: bool | None = None, right_range: Limits = None) -> Spec:
        dtype = product_dtype(a, b, widen, right_range)
        fits = min(a.rank, b.rank) >= 2 and a.shape[-1] == b.shape[-2]
        require(fits, "cannot multiply {} by {}", a, b)
        return Spec(
            (*broadcast_shapes([a.shape[:-2], b.shape[:-2]]), a.shape[-2], b.shape[-1]), dtype
        )

    def numpy(self, a: Array, b: Array, right_range: Limits = None, **_: Any) -> Array:
        dtype, b = self.spec.dtype.numpy, functions.assumed(b, right_range)
        return np.matmul(a.astype(dtype, copy=False), b.astype(dtype, copy=False)).astype(dtype)

    def reduction(self) -> Reduction:
        return Reduction("add", spec_of(self.left).shape[-1:])

    def element(
        self, at: Point, a: Source, b: Source, right_range: Limits = None, **_: Any
    ) -> Term:
        batch, (i, j), (k,) = at.index[:-2], at.index[-2:], at.reduced
        left = a[(*broadcast_index(a.shape[:-2], batch), i, k)]
        right = terms.assumed(b[(*broadcast_index(b.shape[:-2], batch), k, j)], right_range)
        return terms.cast(left, self.spec.dtype) * terms.cast(right, self.spec.dtype)


@irdl_op_definition
class ScaledMatMulOp(Primitive):
    """A product in f32 with a matrix that has a scale for each block of each of its columns.

    `right` is `[depth, columns]` and `scale` is `[blocks, columns]`, where the blocks divide the
    depth. `given` names the further operands: a `zero`, shaped as the scale and taken off `right`
    first, and a `left_scale` for the same blocks of each row of `left`. A scale may be applied to
    each term or to its block's sum. `right_range` is as for `graph.matmul`.

    %z = graph.scaled_matmul %x, %w, %scale, %zero, given = [zero] : tensor<16x1024xf32>
    """

    name = "graph.scaled_matmul"
    left = operand_def()
    right = operand_def()
    scale = operand_def()
    others = var_operand_def()
    given = opt_prop_def(Words)
    right_range = opt_prop_def(Ints)
    result = result_def()

    @classmethod
    def infer(
        cls,
        a: Spec,
        b: Spec,
        scale: Spec,
        *others: Spec,
        given: Sequence[str] | None = None,
        right_range: Limits = None,
    ) -> Spec:
        is_named = tuple(given or ()) in _GIVEN and len(given or ()) == len(others)
        require(is_named, "`given` must name the further operands: zero, left_scale or both")
        zero, left_scale = optional_operands(others, given)
        for each in (a, b, scale, *others):
            _check_narrow(each)
        _check_range(b, right_range)
        fits = a.rank >= 2 and b.rank == 2 and a.shape[-1] == b.shape[0]
        require(fits and isinstance(b.shape[0], int), "cannot multiply {} by {}", a, b)
        blocks = scale.shape[0] if scale.rank == 2 and scale.shape[1] == b.shape[1] else 0
        divides = isinstance(blocks, int) and blocks and b.shape[0] and b.shape[0] % blocks == 0
        require(divides, "{} is no scale for whole blocks of {}", scale, b)
        for each, shape in ((zero, scale.shape), (left_scale, (*a.shape[:-1], blocks))):
            require(not each or each.shape == shape, "{} must have the shape {}", each, list(shape))
        return Spec((*a.shape[:-1], b.shape[1]), DType.F32)

    def numpy(
        self,
        a: Array,
        b: Array,
        scale: Array,
        *others: Array,
        given: Sequence[str] = (),
        right_range: Limits = None,
    ) -> Array:
        def spread(each: Array, axis: int) -> Array:
            return np.repeat(each.astype(np.float32), len(b) // len(scale), axis)

        zero, left_scale = optional_operands(others, given)
        a, right = a.astype(np.float32), functions.assumed(b, right_range).astype(np.float32)
        right = (right if zero is None else right - spread(zero, 0)) * spread(scale, 0)
        return (a if left_scale is None else a * spread(left_scale, -1)) @ right

    def reduction(self) -> Reduction:
        depth, blocks = (spec_of(each).shape[0] for each in (self.right, self.scale))
        return Reduction("add", (blocks, depth // blocks))

    def element(
        self,
        at: Point,
        a: Source,
        b: Source,
        scale: Source,
        *others: Source,
        given: Sequence[str] = (),
        right_range: Limits = None,
    ) -> Term:
        def read(source: Source, index: Shape) -> Term:
            return terms.cast(source[index], DType.F32)

        (*row, j), (block, step) = at.index, at.reduced
        zero, left_scale = optional_operands(others, given)
        k = block * (b.shape[0] // scale.shape[0]) + step
        left, right = read(a, (*row, k)), terms.assumed(b[k, j], right_range).cast(DType.F32)
        left = left * read(left_scale, (*row, block)) if left_scale else left
        right = right - read(zero, (block, j)) if zero else right
        return left * (right * read(scale, (block, j)))


_GIVEN = ((), ("zero",), ("left_scale",), ("zero", "left_scale"))


def optional_operands(
    others: Sequence[T], given: Sequence[str] | None
) -> tuple[T | None, T | None]:
    """The zero point and the left scale of a scaled matmul."""
    named = dict(zip(given or (), others, strict=True))
    return named.get("zero"), named.get("left_scale")


def product_dtype(a: Spec, b: Spec, widen: bool | None, right_range: Limits = None) -> DType:
    """The element type of a matmul or a convolution."""
    _check_range(b, right_range)
    if not widen:
        return functions.FUNCTIONS["mul"].result_dtype([a.dtype, b.dtype])
    _check_narrow(a)
    _check_narrow(b)
    return DType.F32 if a.dtype.is_float or b.dtype.is_float else DType.I32


def _check_narrow(x: Spec) -> None:
    is_narrow = x.dtype.bits in (8, 16) or x.dtype in (DType.F32, DType.I32)
    require(is_narrow, "{} cannot be widened to f32 or i32", x.dtype)


def _check_range(right: Spec, limits: Limits) -> None:
    if limits is not None:
        functions.check_range(limits, right.dtype)
