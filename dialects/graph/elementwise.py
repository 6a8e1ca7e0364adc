"""Operations on corresponding elements, with numpy's broadcasting."""

from __future__ import annotations

from abc import ABC
from typing import Any, ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, result_def, var_operand_def

from ..core.operation import require
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import broadcast_shapes
from ..scalar import functions, terms
from ..scalar.functions import FUNCTIONS, Function
from ..scalar.terms import Source, Term
from .base import Point, Primitive, broadcast_read


class ElementwiseOp(Primitive, ABC):
    """One of the scalar functions; each has a subclass in `ELEMENTWISE_OPS`.

    %y = graph.add %x, %bias : tensor<16x256xf32>
    """

    FUNCTION: ClassVar[Function]
    inputs = var_operand_def()
    result = result_def()

    @classmethod
    def infer(cls, *specs: Spec) -> Spec:
        dtype = cls.FUNCTION.result_dtype([spec.dtype for spec in specs])
        return Spec(broadcast_shapes([spec.shape for spec in specs]), dtype)

    def numpy(self, *arrays: Array) -> Array:
        return self.FUNCTION.evaluate(*arrays)

    def element(self, at: Point, *sources: Source) -> Term:
        return terms.apply(self.FUNCTION.name, *[broadcast_read(x, at.index) for x in sources])


def _define(function: Function) -> type[ElementwiseOp]:
    class Defined(ElementwiseOp):
        __doc__ = function.summary
        name = f"graph.{function.name}"
        FUNCTION: ClassVar[Function] = function

    Defined.__name__ = Defined.__qualname__ = f"{function.name.title()}Op"
    return irdl_op_definition(Defined)


ELEMENTWISE_OPS = {name: _define(function) for name, function in FUNCTIONS.items()}


@irdl_op_definition
class CastOp(Primitive):
    """Convert each element. Floats truncate and saturate, NaN gives 0, and integers wrap.

    %mask = graph.cast %ids : tensor<1x128xf32>
    """

    name = "graph.cast"
    input = operand_def()
    result = result_def()

    @property
    def options(self) -> dict[str, Any]:
        return {"dtype": self.spec.dtype}

    @classmethod
    def infer(cls, x: Spec, dtype: DType) -> Spec:
        return Spec(x.shape, dtype)

    def numpy(self, x: Array, dtype: DType) -> Array:
        return functions.cast(x, dtype)

    def element(self, at: Point, x: Source, dtype: DType) -> Term:
        return terms.cast(x[at.index], dtype)


@irdl_op_definition
class BitcastOp(Primitive):
    """The same bits as another type of the same width.

    %bits = graph.bitcast %x : tensor<1x128xi32>
    """

    name = "graph.bitcast"
    input = operand_def()
    result = result_def()

    @property
    def options(self) -> dict[str, Any]:
        return {"dtype": self.spec.dtype}

    @classmethod
    def infer(cls, x: Spec, dtype: DType) -> Spec:
        require(x.dtype.bits == dtype.bits, f"{x.dtype} and {dtype} differ in width")
        return Spec(x.shape, dtype)

    def numpy(self, x: Array, dtype: DType) -> Array:
        return x.view(dtype.numpy)

    def element(self, at: Point, x: Source, dtype: DType) -> Term:
        return terms.bitcast(x[at.index], dtype)
