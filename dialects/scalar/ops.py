"""Arithmetic inside te stages and loop kernels.

Operands are scalars or, in the loop dialect, tiles. A scalar, a single row or a single lane
broadcasts, so one `scalar.fma` of a 6x1, a 1x16 and a 6x16 tile updates a whole register tile.
"""

from __future__ import annotations

from abc import ABC
from typing import ClassVar

from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from ..core.operation import Op, require
from ..core.types.dtypes import DType
from ..core.types.literal import Array, Literal, LiteralAttr
from ..core.types.spec import Spec
from ..core.types.values import broadcast_shapes, is_tile, scalar_type, spec_of, tile_type
from . import functions
from .functions import FUNCTIONS, Function


class ScalarOp(Op, ABC):
    """An operation that treats every element of its operands alike."""

    result = result_def()
    traits = traits_def(Pure())

    @property
    def dtype(self) -> DType:
        return spec_of(self.result).dtype

    def evaluate(self, *arrays: Array) -> Array:
        raise NotImplementedError

    def verify_result(self, dtype: DType) -> None:
        require(all(map(is_tile, self.operands)), "expected scalars or tiles")
        shape = broadcast_shapes([(), *(spec_of(operand).shape for operand in self.operands)])
        expected = tile_type(Spec(shape, dtype))
        if self.result.type != expected:
            require(False, f"the result type must be {expected}, not {self.result.type}")


@irdl_op_definition
class ConstantOp(ScalarOp):
    """One number.

    %half = scalar.constant f32 0.5 : f32
    """

    name = "scalar.constant"
    value = prop_def(LiteralAttr)

    @staticmethod
    def of(value: object, dtype: DType) -> ConstantOp:
        return ConstantOp.make([], [scalar_type(dtype)], value=Literal.of(value, dtype))

    def verify_(self) -> None:
        require(self.value.data.size == 1, "expected one element")
        self.verify_result(self.value.data.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        return self.value.data.array.reshape(())


@irdl_op_definition
class CastOp(ScalarOp):
    """Convert a value, as `functions.cast` defines it.

    %n = scalar.cast %x : i32
    """

    name = "scalar.cast"
    input = operand_def()

    @staticmethod
    def of(value: SSAValue, dtype: DType) -> CastOp:
        return CastOp.make([value], [tile_type(Spec(spec_of(value).shape, dtype))])

    def verify_(self) -> None:
        self.verify_result(self.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        return functions.cast(arrays[0], self.dtype)


@irdl_op_definition
class BitcastOp(ScalarOp):
    """The same bits as another type of the same width.

    %bits = scalar.bitcast %x : i32
    """

    name = "scalar.bitcast"
    input = operand_def()

    @staticmethod
    def of(value: SSAValue, dtype: DType) -> BitcastOp:
        return BitcastOp.make([value], [tile_type(Spec(spec_of(value).shape, dtype))])

    def verify_(self) -> None:
        require(spec_of(self.input).dtype.bits == self.dtype.bits, "the widths differ")
        self.verify_result(self.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        return arrays[0].view(self.dtype.numpy)


class FunctionOp(ScalarOp, ABC):
    """One of `FUNCTIONS`; each has a subclass in `FUNCTION_OPS`.

    %y = scalar.add %a, %b : vector<6x16xf32>
    """

    FUNCTION: ClassVar[Function]
    inputs = var_operand_def()

    def verify_(self) -> None:
        self.verify_result(self.FUNCTION.result_dtype([spec_of(v).dtype for v in self.operands]))

    def evaluate(self, *arrays: Array) -> Array:
        return self.FUNCTION.evaluate(*arrays)


def _define(function: Function) -> type[FunctionOp]:
    class Defined(FunctionOp):
        __doc__ = function.summary
        name = f"scalar.{function.name}"
        FUNCTION: ClassVar[Function] = function

    Defined.__name__ = Defined.__qualname__ = f"{function.name.title()}Op"
    return irdl_op_definition(Defined)


FUNCTION_OPS = {name: _define(function) for name, function in FUNCTIONS.items()}


def apply(name: str, *operands: SSAValue) -> FunctionOp:
    """The operation for a function, with its result type inferred."""
    specs = [spec_of(operand) for operand in operands]
    dtype = FUNCTIONS[name].result_dtype([spec.dtype for spec in specs])
    shape = broadcast_shapes([spec.shape for spec in specs])
    return FUNCTION_OPS[name].make(operands, [tile_type(Spec(shape, dtype))])


Scalar = Dialect("scalar", [ConstantOp, CastOp, BitcastOp, *FUNCTION_OPS.values()])
