"""Open sizes at a call: their table, and arithmetic on them that notices overflow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.capacity import capacity_name
from ....dialects.core.sizes.expr import Atom, Size
from ....runtime.cpu.program import Program
from ....runtime.cpu.storage import ALIGNMENT
from ...llvm.builder import Unit
from ...llvm.values import I1, I64, PTR, Type, Value, constant
from .interface import Status
from .routine import Operand, Routine, as_value

_WORDS = range(-(2**63), 2**63)


def size_table(program: Program) -> dict[str, int]:
    """Each size's place in the table: first those that the code reads, and last those from data."""
    signature = program.signature
    given = sorted(expr.symbols(*(size for _, spec in signature.inputs for size in spec.shape)))
    found = signature.data_sizes
    names = dict.fromkeys([*program.symbols, *given, *map(capacity_name, found), *found])
    return {name: place for place, name in enumerate(names)}


def define_arithmetic(unit: Unit) -> None:
    """`sadd`, `ssub` and `smul` take a word to set on overflow, and two numbers."""
    pair = Type("{i64, i1}")
    for name in ("sadd", "ssub", "smul"):
        code = Routine(unit, name, I64, PTR, I64, I64)
        flag, a, b = code.parameters
        both = code.invoke(pair, f"llvm.{name}.with.overflow.i64", a, b)
        with code.when(code.emit(I1, f"extractvalue {both}, 1")):
            code.write(1, flag)
        code.finish(code.emit(I64, f"extractvalue {both}, 0"))


class Sizes:
    """Evaluates sizes in a routine's outermost region. No result counts until `check` passes."""

    def __init__(self, code: Routine) -> None:
        self._code = code
        self._overflow = code.words(1)
        self._atoms = expr.AtomTable(self._of_function)
        self.symbols: dict[str, Value] = {}

    def read(self, table: Value, places: dict[str, int]) -> None:
        self.symbols = {name: self._code.read(I64, table, place) for name, place in places.items()}

    def check(self, *message: str | Value) -> None:
        has_overflowed = self._code.compare("icmp ne", self._code.read(I64, self._overflow), 0)
        self._code.fail_if(has_overflowed, Status.OUT_OF_MEMORY, *message)

    def of(self, size: Size) -> Value:
        terms = [
            reduce(self.times, map(self._of_atom, atoms), self._number(coefficient))
            for atoms, coefficient in expr.terms_of(size).items()
        ]
        return reduce(self.plus, terms) if terms else self._number(0)

    def extent(self, ends: Iterable[Size]) -> Value:
        """The greatest, in whole cache lines."""
        greatest = self._number(0)
        for end in ends:
            greatest = self._code.intrinsic("smax", greatest, self.of(end))
        return self._code.binary("and", self.plus(greatest, ALIGNMENT - 1), -ALIGNMENT)

    def nbytes(self, shape: Sequence[Value], itemsize: int) -> Value:
        """Strides must fit in 64 bits too, so an empty tensor can overflow."""
        extents = [self._code.intrinsic("smax", extent, self._number(1)) for extent in shape]
        reduce(self.times, extents, self._number(itemsize))
        return reduce(partial(self._code.binary, "mul"), shape, self._number(itemsize))

    def plus(self, a: Value, b: Operand) -> Value:
        return self._checked("sadd", a, b)

    def minus(self, a: Value, b: Operand) -> Value:
        return self._checked("ssub", a, b)

    def times(self, a: Value, b: Operand) -> Value:
        return as_value(b) if a.number == 1 else self._checked("smul", a, b)

    def divide(self, a: Value, b: Value) -> tuple[Value, Value]:
        """As Python's `divmod`, but both are 0 where the divisor is."""
        code = self._code
        # The divisors 0 and -1 can trap, and multiplying by them gives the right quotient.
        is_unsafe = code.compare("icmp ule", code.binary("add", b, 1), 1)
        divisor = code.select(is_unsafe, 1, b)
        quotient, rest = code.binary("sdiv", a, divisor), code.binary("srem", a, divisor)
        signs_differ = code.compare("icmp slt", code.binary("xor", rest, divisor), 0)
        is_rounded_up = code.binary("and", signs_differ, code.compare("icmp ne", rest, 0))
        floor = code.binary("sub", quotient, code.convert("zext", is_rounded_up, "i64"))
        rest = code.select(is_rounded_up, code.binary("add", rest, divisor), rest)
        return self.times(floor, code.select(is_unsafe, b, self._number(1))), rest

    def _checked(self, name: str, a: Value, b: Operand) -> Value:
        return self._code.pure(I64, f"call i64 @{name}({self._overflow}, {a}, {as_value(b)})")

    def _number(self, number: int) -> Value:
        if number not in _WORDS:
            self._code.write(1, self._overflow)
        return constant(I64, number)

    def _of_atom(self, atom: Atom) -> Value:
        return self.symbols[atom.name] if atom.kind == "symbol" else self._atoms[atom]

    def _of_function(self, atom: Atom) -> Value:
        if not atom.args:
            return self.symbols[atom.name]
        a, b = map(self.of, atom.args)
        if atom.kind in ("min", "max"):
            return self._code.intrinsic(f"s{atom.kind}", a, b)
        return self.divide(a, b)[atom.kind == "mod"]
