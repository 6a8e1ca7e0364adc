"""Python's operators and numbers in scalar functions, alike for terms and for values in loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np
from xdsl.utils.exceptions import VerifyException

from ..core.operation import require
from ..core.types.dtypes import DType
from .functions import FUNCTIONS

T = TypeVar("T", bound="Operators")


def _binary(name: str, reflected: bool = False):
    def method(self: T, other: T | float) -> T:
        return self._apply(name, *((other, self) if reflected else (self, other)))

    return method


def _unary(name: str):
    def method(self: T) -> T:
        return self._apply(name, self)

    return method


class Operators:
    """Each operator applies the scalar function that it stands for."""

    __slots__ = ()
    __array_ufunc__ = None  # so that numpy's scalars leave an operator to this class
    dtype: DType

    def _apply(self, name: str, *operands: Any) -> Any:
        raise NotImplementedError

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("mul")
    __and__ = __rand__ = _binary("and")
    __or__ = __ror__ = _binary("or")
    __xor__ = __rxor__ = _binary("xor")
    __sub__, __rsub__ = _binary("sub"), _binary("sub", reflected=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", reflected=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", reflected=True)
    __lshift__, __rlshift__ = _binary("shl"), _binary("shl", reflected=True)
    __rshift__, __rrshift__ = _binary("shr"), _binary("shr", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __neg__, __invert__ = _unary("neg"), _unary("not")
    __abs__, __round__ = _unary("abs"), _unary("round")


class FunctionMethods(Generic[T]):
    """Gives a builder a method for each scalar function: `b.exp(x)` is `b.apply("exp", x)`."""

    def apply(self, function: str, *operands: T | float) -> T:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Callable[..., T]:
        if name not in FUNCTIONS:
            raise AttributeError(f"the builder has no {name!r}; {_known_functions()}")
        return partial(self.apply, name)


def typed_operands(
    function: str,
    operands: Sequence[T | float],
    kind: type[T],
    constant: Callable[[Any, DType], T],
) -> Sequence[T]:
    """The operands of a function, with each Python number as a constant of the type beside it."""
    if function not in FUNCTIONS:
        raise VerifyException(f"there is no function {function!r}; {_known_functions()}")
    typed = [each for each in operands if isinstance(each, kind)]
    if len(typed) == len(operands):
        return typed
    if function == "select":
        condition = "the condition must be computed; to compare, use eq or ne, not == or !="
        require(isinstance(operands[0], kind), condition)
        typed = typed[1:]
    dtype = typed[-1].dtype if typed else _plain_type(operands[function == "select" :])
    return [x if isinstance(x, kind) else constant(as_number(x, dtype), dtype) for x in operands]


def as_number(value: Any, dtype: DType) -> Any:
    """`value`, if the type can hold it. numpy would quietly make 0 of 0.5."""
    if isinstance(value, bool | np.bool_):
        advice = "to compare, use eq or ne, not == or !="
        require(dtype is DType.BOOL, f"{value} is not a value of {dtype}; {advice}")
    elif not isinstance(value, Real):
        raise VerifyException(f"expected a number or a value of {dtype}, not {value!r}")
    elif not dtype.is_float:
        number: Any = value
        fits = dtype.limits[0] <= number <= dtype.limits[1] and number == int(number)
        require(fits, f"{value} is not a value of {dtype}")
    return value


def _plain_type(numbers: Sequence[object]) -> DType:
    if all(isinstance(each, bool) for each in numbers):
        return DType.BOOL
    return DType.I64 if all(isinstance(each, int) for each in numbers) else DType.F32


def _known_functions() -> str:
    return f"the scalar functions are {', '.join(sorted(FUNCTIONS))}"
