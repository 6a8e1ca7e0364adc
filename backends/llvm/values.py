"""LLVM's types and values, as text."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ...dialects.core.types.dtypes import DType

_FLOAT_BITS = {"float": 32, "double": 64}
# A model asks for the same few hundred offsets and shuffles again and again.
_CONSTANTS_KEPT = 4096


class Type(NamedTuple):
    """A scalar, or a vector if it has lanes."""

    element: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def suffix(self) -> str:
        """Its spelling in an intrinsic's name."""
        element = f"f{_FLOAT_BITS[self.element]}" if self.element in _FLOAT_BITS else self.element
        element = element.replace("ptr", "p0")
        return f"v{self.lanes}{element}" if self.lanes else element

    def of(self, element: str) -> Type:
        """As many elements of another type."""
        return Type(element, self.lanes)


I1, I32, I64, PTR, VOID = (Type(name) for name in ("i1", "i32", "i64", "ptr", "void"))


class Value(NamedTuple):
    """An operand. `str` gives it with its type, and `text` without."""

    type: Type
    text: str
    depth: int = 0
    """How many regions deep it is defined."""
    number: float | None = None
    """What every element is, if that is a constant."""

    def __str__(self) -> str:
        # Most of the emitter's text goes through here, so this spells out the type itself.
        (element, lanes), text, _, _ = self
        return f"<{lanes} x {element}> {text}" if lanes else f"{element} {text}"


def register_element(dtype: DType) -> str:
    """f16 and bf16 stay as their bits, because few processors can compute with them."""
    return {DType.F32: "float", DType.F64: "double"}.get(dtype) or f"i{dtype.bits}"


def memory_element(dtype: DType) -> str:
    return "i8" if dtype is DType.BOOL else register_element(dtype)


def constant(type_: Type, number: float) -> Value:
    """The number in every element."""
    # Floats are not remembered, as 0.0 and -0.0 are equal.
    return (_integer_constant if type(number) is int else _constant)(type_, number)


def _constant(type_: Type, number: float) -> Value:
    element = type_.element
    number = number if element in _FLOAT_BITS else _wrap(int(number), element)
    return splat_constant(Value(Type(element), _text(element, number), 0, number), type_)


_integer_constant = lru_cache(_CONSTANTS_KEPT)(_constant)


def splat_constant(scalar: Value, type_: Type) -> Value:
    return Value(type_, f"splat ({scalar})", 0, scalar.number) if type_.lanes else scalar


def constant_vector(element: str, numbers: Sequence[int | None]) -> Value:
    """`None` leaves an element undefined."""
    return _constant_vector(element, tuple(numbers))


@lru_cache(_CONSTANTS_KEPT)
def _constant_vector(element: str, numbers: tuple[int | None, ...]) -> Value:
    texts = ("poison" if number is None else _text(element, number) for number in numbers)
    listed = ", ".join(f"{element} {text}" for text in texts)
    return Value(Type(element, len(numbers)), f"<{listed}>")


def poison(type_: Type) -> Value:
    return Value(type_, "poison")


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _text(element: str, number: float) -> str:
    if element not in _FLOAT_BITS:
        return str(_wrap(int(number), element))
    if not math.isfinite(number):
        return f"0x{struct.pack('>d', number).hex().upper()}"
    text = repr(float(number))
    return text if "." in text else text.replace("e", ".0e")


def _wrap(number: int, element: str) -> int:
    if element == "i1":
        return number & 1
    half = 1 << int(element[1:]) - 1
    return (number + half) % (2 * half) - half
