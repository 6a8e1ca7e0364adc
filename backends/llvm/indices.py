"""Index expressions as instructions.

An expression's terms are added up from the one that changes least often, and each instruction goes
into the outermost loop that has its operands. For `i * 1536 + row * 256 + k` inside a loop over
`k`, `i * 1536` is computed before the loop, `k` is added once for the whole tile, and each row only
adds a constant. Terms with `lane` become vectors, which are constants where possible.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from operator import attrgetter

import numpy as np

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.expr import Atom, Monomial, Size
from .builder import Builder
from .values import I64, Type, Value, constant, constant_vector

# Below this, a remainder plus a lane's own part fits in i32.
_SMALL = 1 << 30

_DEPTH = attrgetter("depth")

(_ROW,) = expr.variable("row").terms

Terms = Mapping[Monomial, int]


class Indices:
    """Evaluates expressions, given a value for each variable and a way to get each symbol's.

    A scalar instruction goes in the outermost region that has its operands, because LLVM's code
    generator moves no division out of a loop.
    """

    def __init__(
        self,
        code: Builder,
        symbol: Callable[[str], Value],
        variables: Mapping[str, Value],
        bounds: Bounds | None = None,
    ) -> None:
        """With `bounds` on the variables, what is sure to fit is divided and clamped in 32 bits."""
        self.bounds = bounds
        self.code = code
        self.symbol = symbol
        self.variables = variables
        self._registers: dict[tuple[Atom, Type, int], Value] = {}

    @cached_property
    def _atoms(self) -> expr.AtomTable[Value]:
        return expr.AtomTable(self._new_atom)

    def at_row(self, row: int) -> Indices:
        return self.given(row=constant(I64, row))

    def given(self, **variables: Value) -> Indices:
        return Indices(self.code, self.symbol, {**self.variables, **variables}, self.bounds)

    def scalar(self, value: Size) -> Value:
        return self._sum(expr.terms_of(value))

    def address(self, pointer: Value, element: str, offset: Size) -> Value:
        base, rest = self._base(pointer, element, offset)
        return self._moved(base, element, self._sum(rest))

    def row_addresses(self, pointer: Value, element: str, offset: Size, rows: int) -> list[Value]:
        base, rest = self._base(pointer, element, offset)
        if rest.keys() <= {_ROW, ()}:
            steps = [constant(I64, rest[()] + row * rest.get(_ROW, 0)) for row in range(rows)]
            return [self._moved(base, element, step) for step in steps]
        return [self._moved(base, element, self.at_row(row)._sum(rest)) for row in range(rows)]

    def _base(self, pointer: Value, element: str, offset: Size) -> tuple[Value, Terms]:
        """The address that all rows share, and the terms of each row's displacement from it."""
        per_row, shared = _partition(expr.terms_of(offset), "row")
        per_row[()] = shared.pop((), 0)
        return self._moved(pointer, element, self._sum(shared)), per_row

    def _moved(self, start: Value, element: str, by: Value) -> Value:
        return start if by.number == 0 else self.code.offset(start, element, by)

    def register(self, value: Size, type_: Type, first_lane: int) -> Value:
        """A register of values, for `lane` from `first_lane` on. Sums and products may wrap."""
        code = self.code
        if not type_.lanes:
            return self._spread(self.given(lane=constant(I64, first_lane)).scalar(value), type_)
        varying, uniform = _partition(expr.terms_of(value), "lane")
        parts = [self._spread(self._sum(uniform), type_)] if uniform or not varying else []
        for monomial, coefficient in varying.items():
            factors = [self._atom_register(atom, type_, first_lane) for atom in monomial]
            factors += [constant(type_, coefficient)] * (coefficient != 1)
            parts.append(reduce(lambda a, b: code.binary("mul", a, b), factors))
        return reduce(lambda a, b: code.binary("add", a, b), parts)

    def _spread(self, scalar: Value, type_: Type) -> Value:
        if scalar.number is not None:
            return constant(type_, scalar.number)
        narrow = self.code.convert("trunc", scalar, type_.element)
        return self.code.splat(narrow, type_.lanes) if type_.lanes else narrow

    def _atom_register(self, atom: Atom, type_: Type, first_lane: int) -> Value:
        if (key := (atom, type_, first_lane)) not in self._registers:
            self._registers[key] = self._new_register(*key)
        return self._registers[key]

    def _new_register(self, atom: Atom, type_: Type, first_lane: int) -> Value:
        if "lane" not in atom.variables:
            return self._spread(self._atom(atom), type_)
        if numbers := _lane_constants(expr.from_atom(atom), first_lane, type_.lanes):
            return constant_vector(type_.element, numbers)
        if atom.kind in ("floordiv", "mod") and (result := self._divide(atom, type_, first_lane)):
            return result
        a, b = (self.register(arg, type_.of("i64"), first_lane) for arg in atom.args)
        return self.code.convert("trunc", self._function(atom.kind, a, b), type_.element)

    def _divide(self, atom: Atom, type_: Type, first_lane: int) -> Value | None:
        """Divide `uniform + f(lane)` by a constant without dividing vectors.

        Each of the two parts is divided alone, and their remainders carry at most 1.
        """
        code, (dividend, divisor) = self.code, atom.args
        varying, uniform = _partition(expr.terms_of(dividend), "lane")
        numbers = _lane_constants(expr.polynomial(varying), first_lane, type_.lanes)
        if not (numbers and isinstance(divisor, int) and 0 < divisor < _SMALL):
            return None

        def divide_both(kind: str) -> Value:
            shared = self._function(kind, self._sum(uniform), constant(I64, divisor))
            own = [number % divisor if kind == "mod" else number // divisor for number in numbers]
            return code.binary(
                "add", self._spread(shared, type_), constant_vector(type_.element, own)
            )

        remainder = divide_both("mod")
        carries = code.compare("icmp sge", remainder, divisor)
        if atom.kind == "mod":
            return code.select(carries, code.binary("sub", remainder, divisor), remainder)
        carry = code.convert("zext", carries, type_.element)
        return code.binary("add", divide_both("floordiv"), carry)

    def _sum(self, terms: Terms) -> Value:
        parts = [
            self._fold("mul", [*map(self._atom, monomial)], coefficient)
            for monomial, coefficient in terms.items()
        ]
        return self._fold("add", parts, 0)

    def _fold(self, opcode: str, values: list[Value], number: float) -> Value:
        """Add or multiply scalars and a number: those of outer loops first, constants as one."""
        is_product, rest = opcode == "mul", list[Value]()
        for value in values:
            if value.number is None:
                rest.append(value)
            else:
                number = number * value.number if is_product else number + value.number
        if not rest or (is_product and number == 0):
            return constant(I64, number)
        rest.sort(key=_DEPTH)
        if number != int(is_product):
            rest.append(constant(I64, number))
        result = rest[0]
        for value in rest[1:]:
            result = self._binary(opcode, result, value)
        return result

    def _atom(self, atom: Atom) -> Value:
        """Most indices have only names, and so need no table."""
        return self._atoms[atom] if atom.args else self._new_atom(atom)

    def _new_atom(self, atom: Atom) -> Value:
        if not atom.args:
            return self.symbol(atom.name) if atom.kind == "symbol" else self.variables[atom.name]
        if self.bounds and not atom.is_long:  # Its bounds may hold only here.
            return self._applied(atom)
        # Many operations may use the same size, so its value is computed only once.
        leaves = [self.symbol(name) for name in sorted(atom.symbols)]
        leaves += [self.variables[name] for name in sorted(atom.variables)]
        key = " ".join([atom, *[leaf.text for leaf in leaves]])
        return self.code.once(key, lambda: self._applied(atom))

    def _applied(self, atom: Atom) -> Value:
        a, b = map(self.scalar, atom.args)
        if a.number is not None and b.number is not None:
            folded = expr.FUNCTIONS[atom.kind](int(a.number), int(b.number))
            return self.scalar(folded)
        if not self._fits_32_bits(atom):
            return self._function(atom.kind, a, b)
        a, b = (self._converted("trunc", each, "i32") for each in (a, b))
        opcode = {"floordiv": "udiv", "mod": "urem"}.get(atom.kind)
        narrow = self._binary(opcode, a, b) if opcode else self._function(atom.kind, a, b)
        return self._converted("zext" if opcode else "sext", narrow, "i64")

    def _fits_32_bits(self, atom: Atom) -> bool:
        if not self.bounds:
            return False
        ends = [end for arg in atom.args for end in self.bounds.range(arg)]
        least = -_SMALL if atom.kind in ("min", "max") else 0
        is_safe = atom.kind in ("min", "max") or self.bounds.proves(atom.args[1] - 1)
        return is_safe and all(isinstance(end, int) and least <= end < _SMALL for end in ends)

    def _converted(self, opcode: str, value: Value, element: str) -> Value:
        if value.number is not None:
            return constant(Type(element), value.number)
        return self.code.pure(Type(element), f"{opcode} {value} to {element}", value.depth)

    def _function(self, kind: str, a: Value, b: Value) -> Value:
        if kind in ("min", "max"):
            return self._extreme(f"s{kind}", a, b)
        divisor = int(b.number or 0)
        if divisor.bit_count() == 1 and divisor > 0:
            if kind == "mod":
                return self._binary("and", a, constant(a.type, divisor - 1))
            return self._binary("ashr", a, constant(a.type, divisor.bit_length() - 1))
        one = constant(a.type, 1)
        # For a negative a, floor(a / b) is ~(~a / b).
        sign = self._binary("ashr", a, constant(a.type, 63))
        safe = b if divisor else self._extreme("umax", b, one)
        result = self._binary("xor", self._binary("udiv", self._binary("xor", a, sign), safe), sign)
        if kind == "mod":
            result = self._binary("sub", a, self._binary("mul", result, b))
        return result if divisor else self._binary("mul", result, self._extreme("umin", b, one))

    def _binary(self, opcode: str, a: Value, b: Value) -> Value:
        return self._place(f"{opcode} {a}, {b.text}", a, b)

    def _extreme(self, name: str, a: Value, b: Value) -> Value:
        call = self.code.declared_call(a.type, f"llvm.{name}.{a.type.suffix}", [a, b])
        return self._place(call, a, b)

    def _place(self, instruction: str, a: Value, b: Value) -> Value:
        return self.code.pure(a.type, instruction, None if a.type.lanes else max(a.depth, b.depth))


def _partition(terms: Terms, variable: str) -> tuple[dict[Monomial, int], dict[Monomial, int]]:
    """The terms that depend on a variable, and the others."""
    dependent = {m: c for m, c in terms.items() for atom in m if variable in atom.variables}
    return dependent, {m: c for m, c in terms.items() if m not in dependent}


def _lane_constants(value: Size, first_lane: int, count: int) -> list[int] | None:
    if expr.symbols(value) or expr.variables(value) != {"lane"}:
        return None
    lanes = np.arange(first_lane, first_lane + count)
    return np.broadcast_to(expr.evaluate(value, {}, {"lane": lanes}), count).tolist()
