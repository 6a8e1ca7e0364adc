"""Operations that combine many elements into each result."""

from __future__ import annotations

from typing import Any

from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def

from ..core.attributes import Flag, Ints, Word
from ..core.operation import require
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import spec_of
from ..scalar import functions
from ..scalar.terms import Source, Term
from .base import Point, Primitive, Reduction, check_axis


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
