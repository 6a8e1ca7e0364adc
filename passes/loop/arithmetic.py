"""Writing scalar operations with Python's operators, so that a formula reads as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ...dialects import scalar
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import spec_of


@dataclass(frozen=True, eq=False)
class Value:
    """A scalar or a tile. What is computed from it is appended to `ops`."""

    ssa: SSAValue
    ops: list[Operation]

    @property
    def dtype(self) -> DType:
        return spec_of(self.ssa).dtype

    def emit(self, op: scalar.ScalarOp) -> Value:
        self.ops.append(op)
        return Value(op.result, self.ops)

    def constant(self, number: float) -> Value:
        """A scalar of this value's element type."""
        return self.emit(scalar.ConstantOp.of(number, self.dtype))

    def cast(self, dtype: DType) -> Value:
        return self if dtype is self.dtype else self.emit(scalar.CastOp.of(self.ssa, dtype))

    def bitcast(self, dtype: DType) -> Value:
        return self.emit(scalar.BitcastOp.of(self.ssa, dtype))

    def __add__(self, other: Value | float) -> Value:
        return apply("add", self, other)

    def __sub__(self, other: Value | float) -> Value:
        return apply("sub", self, other)

    def __mul__(self, other: Value | float) -> Value:
        return apply("mul", self, other)

    def __truediv__(self, other: Value | float) -> Value:
        return apply("div", self, other)

    def __neg__(self) -> Value:
        return apply("neg", self)

    def __abs__(self) -> Value:
        return apply("abs", self)

    def __round__(self) -> Value:
        return apply("round", self)

    def __and__(self, other: Value | int) -> Value:
        return apply("and", self, other)

    def __or__(self, other: Value) -> Value:
        return apply("or", self, other)

    def __lshift__(self, bits: int) -> Value:
        return apply("shl", self, bits)

    def __rshift__(self, bits: int) -> Value:
        return apply("shr", self, bits)

    def __lt__(self, other: Value | float) -> Value:
        return apply("lt", self, other)

    def __gt__(self, other: Value | float) -> Value:
        return apply("gt", self, other)


def apply(name: str, *operands: Value | float) -> Value:
    """One of the scalar functions. Python numbers take the type of the last value."""
    model = next(each for each in reversed(operands) if isinstance(each, Value))
    values = [each if isinstance(each, Value) else model.constant(each) for each in operands]
    return model.emit(scalar.apply(name, *(value.ssa for value in values)))


def fma(a: Value | float, b: Value | float, c: Value | float) -> Value:
    return apply("fma", a, b, c)


def select(condition: Value, chosen: Value | float, other: Value) -> Value:
    return apply("select", condition, chosen, other)


def equal(a: Value, b: Value | float) -> Value:
    return apply("eq", a, b)


def with_sign(magnitude: Value, signed: Value) -> Value:
    """Set the sign bit if `signed` has it."""
    word = DType(f"i{signed.dtype.bits}")
    sign = signed.bitcast(word) & int(word.limits[0])
    return (magnitude.bitcast(word) | sign).bitcast(signed.dtype)


def clamp(x: Value, low: float, high: float) -> Value:
    """NaN passes through."""
    return apply("min", apply("max", x, low), high)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """By Horner's rule. The constant term comes first."""
    total = x.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total
