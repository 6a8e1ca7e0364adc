"""What a definition computes with: numbers, indices and elements, under Python's operators."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

from xdsl.utils.exceptions import VerifyException

from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.types.dtypes import DType
from ..scalar import terms
from ..scalar.terms import Term
from .proofs import Doubt, proves

# Higher powers than this are left to `pow`, which rounds only once.
_MAX_MULTIPLIED_POWER = 4

_ON_INDICES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "min": expr.minimum,
    "max": expr.maximum,
    "abs": lambda a: expr.maximum(a, -a),
}
_SLACKS: dict[str, Callable[[Size, Size], Size]] = {
    "lt": lambda a, b: b - a - 1,
    "le": lambda a, b: b - a,
    "gt": lambda a, b: a - b - 1,
    "ge": lambda a, b: a - b,
}


def _operators(name: str) -> tuple[Callable[..., Element], Callable[..., Element]]:
    return (lambda a, b: apply(name, a, b)), (lambda a, b: apply(name, b, a))


@dataclass(frozen=True, eq=False)
class Element:
    """A value at one point: an index, a condition, or something computed from the inputs."""

    term: Term
    extents: Mapping[str, Size]
    """Of the axes that are open. All the values of a definition share this one mapping."""
    doubts: frozenset[Doubt] = frozenset()
    """About the reads that it comes from. A `select` around it may yet settle them."""
    if_true: tuple[Size, ...] = ()
    if_false: tuple[Size, ...] = ()
    """For a condition, the slacks that hold in each case."""

    __array_ufunc__ = None  # so that numpy's scalars leave an operator to the element

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __and__, __rand__ = _operators("and")
    __or__, __ror__ = _operators("or")
    __xor__, __rxor__ = _operators("xor")
    __lt__, __gt__ = _operators("lt")
    __le__, __ge__ = _operators("le")
    __rpow__ = _operators("pow")[1]

    def __eq__(self, other: Any) -> Any:
        return apply("eq", self, other)

    def __ne__(self, other: Any) -> Any:
        return apply("ne", self, other)

    def __neg__(self) -> Element:
        return apply("neg", self)

    def __abs__(self) -> Element:
        return apply("abs", self)

    def __invert__(self) -> Element:
        return apply("not", self)

    def __pow__(self, power: Operand) -> Element:
        if isinstance(power, int) and 1 <= power <= _MAX_MULTIPLIED_POWER:
            return reduce(operator.mul, [self] * power)
        return apply("pow", self, power)

    def __floordiv__(self, divisor: Operand) -> Element:
        return self._divided(expr.floordiv_extent, divisor)

    def __mod__(self, divisor: Operand) -> Element:
        return self._divided(expr.mod_extent, divisor)

    def __bool__(self) -> bool:
        if isinstance(self.term, terms.Constant) and not self.doubts:
            return bool(self.term.data.array)
        raise VerifyException(
            "Python cannot decide on what only a run knows: use e.select, e.min, e.max, & and |"
        )

    def __index__(self) -> NoReturn:
        raise VerifyException(f"{self} is not a fixed number: use e.reduce, or the functions of e")

    def __repr__(self) -> str:
        return f"an element of {self.dtype}" if (size := index_of(self)) is None else str(size)

    def _divided(self, divide: Callable[[Size, Size], Size], divisor: Operand) -> Element:
        a, b = index_of(self), index_of(divisor)
        if a is None or b is None:
            raise VerifyException("// and % are for indices; elements have e.div and e.rem")
        is_idle = 0 in self.extents.values()
        is_size = (b != 0 or is_idle) and not expr.variables(b) and proves(self.extents, b)
        require(is_size, f"an index can only be divided by a positive size, not by {b}")
        doubt = Doubt(b - 1, tuple(self.extents.items()), f"an index is divided by {b}")
        doubts = () if is_idle or proves(self.extents, doubt.slack) else [doubt]
        return Element(terms.index(divide(a, b)), self.extents, frozenset(doubts))


Operand: TypeAlias = Element | float
Operands: TypeAlias = Operand | Sequence[Operand]


def listed(given: object) -> list[Any]:
    """The items of a tuple, or else the one thing."""
    return list(given) if isinstance(given, tuple | list) else [given]


def index_of(value: object) -> Size | None:
    """The expression, if it is a whole number or made of indices and sizes alone."""
    if isinstance(value, Element):
        return value.term.data if isinstance(value.term, terms.Index) else None
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None


def apply(name: str, *operands: Operand) -> Element:
    """A scalar function. Numbers and indices take the type of the elements beside them."""
    extents = next((each.extents for each in operands if isinstance(each, Element)), {})
    sizes = [size for each in operands if (size := index_of(each)) is not None]
    if len(sizes) == len(operands) and name != "select":
        if name in _ON_INDICES:
            return Element(terms.index(_ON_INDICES[name](*sizes)), extents)
        if name in (*_SLACKS, "eq", "ne"):
            return _compare(name, extents, *sizes)
        require(name != "div", "divide indices with //, or e.cast them to a float first")
    conditions, alike = (operands[:1], operands[1:]) if name == "select" else ((), operands)
    typed = [each for each in alike if isinstance(each, Element)]
    dtype = next((each.dtype for each in typed if index_of(each) is None), None)
    if dtype is None:
        dtype = DType.I64 if typed or all(isinstance(each, int) for each in alike) else DType.F32
    parts = [as_element(each, DType.BOOL, extents) for each in conditions]
    parts += [as_element(each, dtype, extents) for each in alike]
    term = terms.apply(name, *[each.term for each in parts])
    if name == "select":
        return Element(term, extents, _unsettled(*parts))
    result = Element(term, extents, frozenset().union(*[each.doubts for each in parts]))
    match name, parts:
        case "and", [a, b]:
            return replace(result, if_true=a.if_true + b.if_true)
        case "or", [a, b]:
            return replace(result, if_false=a.if_false + b.if_false)
        case "not", [a]:
            return replace(result, if_true=a.if_false, if_false=a.if_true)
        case _:
            return result


def as_element(value: object, dtype: DType, extents: Mapping[str, Size]) -> Element:
    """An element keeps its own type."""
    if isinstance(value, Element):
        is_index = index_of(value) is not None
        require(not is_index or dtype is not DType.BOOL, f"the index {value} is no condition")
        return replace(value, term=terms.cast(value.term, dtype)) if is_index else value
    if not isinstance(value, Real):
        raise VerifyException(f"expected an element or a number, not {value!r}")
    number: Any = value
    low, high = dtype.limits
    fits = dtype.is_float or (low <= number <= high and number == int(number))
    require(fits, f"{number} is not a value of {dtype}: e.cast what stands beside it")
    return Element(terms.constant(number, dtype), extents)


def _compare(name: str, extents: Mapping[str, Size], a: Size, b: Size) -> Element:
    if name == "ne":
        equal = _compare("eq", extents, a, b)
        if isinstance(equal.term, terms.Constant):
            return as_element(not equal, DType.BOOL, extents)
        return ~equal
    if name == "eq":
        if not isinstance(a - b, expr.Expr):
            return as_element(a == b, DType.BOOL, extents)
        sides = [_guard(slack, extents) for slack in (a - b, b - a) if not proves(extents, slack)]
        return reduce(operator.and_, sides or [_guard(0, extents)])
    return _guard(_SLACKS[name](a, b), extents)


def _guard(slack: Size, extents: Mapping[str, Size]) -> Element:
    holds, fails = expr.is_nonnegative(slack), expr.is_nonnegative(-slack - 1)
    term = terms.constant(holds, DType.BOOL) if holds or fails else terms.below(-1, slack)
    return Element(term, extents, if_true=(slack,), if_false=(-slack - 1,))


def _unsettled(condition: Element, chosen: Element, other: Element) -> frozenset[Doubt]:
    """A read may be out of range where the select does not choose it."""
    known = condition.term.data.array.item() if isinstance(condition.term, terms.Constant) else None
    sides = ((True, chosen, condition.if_true), (False, other, condition.if_false))
    return condition.doubts.union(
        doubt
        for case, side, facts in sides
        for doubt in side.doubts
        if known in (None, case) and not doubt.is_settled_by(facts, side.extents)
    )
