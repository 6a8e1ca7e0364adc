"""Writing LLVM functions as text, which is thirty times faster than building `llvmlite.ir`.

A function is a stack of regions: its body, and the loops and branches that are open. Each region
remembers the text of its pure instructions, so a repeated one is written only once. A pure
instruction can also be put into an outer region, and so out of a loop. Braze runs none of LLVM's
optimisation passes, and these two stand in for them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from xdsl.dialects.builtin import LocationAttr

from .values import (
    I32,
    PTR,
    VOID,
    Type,
    Value,
    constant,
    constant_vector,
    listed,
    poison,
    splat_constant,
)

_LIKELY = ', !prof !{!"branch_weights", i32 2000, i32 1}'  # The weights of C's `__builtin_expect`.


@dataclass(frozen=True)
class Machine:
    """What the choice of instructions depends on."""

    lanes: int
    """The lanes of one register. With 1, as on a GPU, every register is a scalar."""
    masked_load_bytes: int | None
    """The narrowest element that has a cheap masked load, if any has."""
    masked_store_bytes: int | None
    has_fast_gather: bool
    gather_words: Callable[[Builder, Type, Value, Value], Value] | None
    """A special way to gather a register of 32-bit elements, from an address and i32 offsets."""
    converts_f16: bool
    has_f32_extremes: bool = False
    """Whether one instruction gives a min or a max that keeps NaNs."""
    hides_clamped_shuffles: bool = False
    """Whether LLVM must be kept from combining a shuffle that repeats the end of a run of lanes."""


class Unit:
    """An LLVM module. Every function that it defines has the given attributes."""

    def __init__(self, machine: Machine, attributes: str) -> None:
        self.machine = machine
        self.attributes = attributes
        self.definitions: dict[str, str] = {}
        self.declarations: dict[str, str] = {}
        self.instructions: dict[str, LocationAttr] = {}
        """The machine instructions that it calls, each with the place of its first use."""
        self._names: dict[str, str] = {}

    def name_for(self, symbol: str) -> str:
        """A name that is safe and distinct, whatever text the symbol is."""
        if symbol not in self._names:
            plain = re.sub(r"[^A-Za-z0-9_]", "_", symbol)
            self._names[symbol] = f"braze.{plain}.{len(self._names)}"
        return self._names[symbol]

    def part(self) -> Unit:
        """An empty unit whose names agree with this one's."""
        part = Unit(self.machine, self.attributes)
        part._names = self._names
        return part

    def include(self, part: Unit) -> None:
        self.definitions |= part.definitions
        self.declarations |= part.declarations

    def __str__(self) -> str:
        parts = [*self.definitions.values(), "\n".join(self.declarations.values())]
        return "\n\n".join([*filter(None, parts), f"attributes #0 = {{ {self.attributes} }}\n"])


@dataclass
class _Region:
    block: str
    lines: list[str] = field(default_factory=list[str])
    keys: list[str] = field(default_factory=list[str])
    """Those of the values that are known only until it ends."""


class Builder:
    """One function's instructions. Asked twice for the same pure one, it writes it once."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.machine = unit.machine
        self._regions = [_Region("entry")]
        self._known: dict[str, Value] = {}
        self._numbers = count()

    def define(
        self, name: str, parameters: Sequence[object], head: str, returned: str, *attributes: str
    ) -> None:
        """Add the function to the unit. `head` is its linkage and its result type."""
        body = "\n".join(self._regions[0].lines)
        tail = " ".join(["#0", *attributes])
        self.unit.definitions[name] = (
            f"define {head} @{name}({listed(parameters)}) {tail} {{\nentry:\n{body}\n"
            f"  ret {returned}\n}}"
        )

    def do(self, instruction: str) -> None:
        self._regions[-1].lines.append(f"  {instruction}")

    def emit(self, type_: Type, instruction: str) -> Value:
        """An instruction that must stay here and is never shared, such as a load."""
        return self._append(len(self._regions) - 1, type_, instruction)

    def pure(self, type_: Type, instruction: str, depth: int | None = None) -> Value:
        """An instruction without effects. `depth` puts it in an enclosing region."""
        if known := self._known.get(instruction):
            return known
        depth = len(self._regions) - 1 if depth is None else depth
        value = self._known[instruction] = self._append(depth, type_, instruction)
        self._regions[depth].keys.append(instruction)
        return value

    def once(self, key: str, compute: Callable[[], Value]) -> Value:
        """Call `compute`, unless an enclosing region already has a value for this key."""
        if known := self._known.get(key):
            return known
        value = self._known[key] = compute()
        self._regions[value.depth].keys.append(key)
        return value

    def binary(self, opcode: str, a: Value, b: Value | float) -> Value:
        return self.pure(a.type, f"{opcode} {a}, {_like(a, b).text}")

    def compare(self, predicate: str, a: Value, b: Value | float) -> Value:
        return self.pure(a.type.of("i1"), f"{predicate} {a}, {_like(a, b).text}")

    def select(self, condition: Value, a: Value | float, b: Value) -> Value:
        return self.pure(b.type, f"select {condition}, {_like(b, a)}, {b}")

    def convert(self, opcode: str, value: Value, element: str) -> Value:
        type_ = value.type.of(element)
        return value if type_ == value.type else self.pure(type_, f"{opcode} {value} to {type_}")

    def intrinsic(self, name: str, first: Value, *rest: Value) -> Value:
        """A pure intrinsic whose result has its first operand's type."""
        name = f"llvm.{name}.{first.type.suffix}"
        return self.pure(first.type, self.declared_call(first.type, name, [first, *rest]))

    def declared_call(self, result: Type, name: str, arguments: Sequence[Value]) -> str:
        """The text of a call to a function outside the unit."""
        if name not in self.unit.declarations:
            types = listed(argument.type for argument in arguments)
            self.unit.declarations[name] = f"declare {result} @{name}({types})"
        return f"call {result} @{name}({listed(arguments)})"

    def call(self, name: str, arguments: Sequence[Value]) -> None:
        self.do(self.declared_call(VOID, name, arguments))

    def offset(self, pointer: Value, element: str, index: Value | int) -> Value:
        """The address `index` elements further, or a vector of addresses."""
        if isinstance(index, int):
            if index == 0:
                return pointer
            index = constant(Type("i64"), index)
        return self.pure(index.type.of(PTR.element), f"getelementptr {element}, {pointer}, {index}")

    def splat(self, scalar: Value, lanes: int) -> Value:
        if lanes == 1:
            return scalar
        type_ = Type(scalar.type.element, lanes)
        if scalar.number is not None:
            return splat_constant(scalar, type_)
        first = self.insert(poison(type_), scalar, 0)
        zeros = f"{Type('i32', lanes)} zeroinitializer"
        return self.pure(type_, f"shufflevector {first}, {poison(type_)}, {zeros}")

    def extract(self, vector: Value, lane: int) -> Value:
        return self.pure(Type(vector.type.element), f"extractelement {vector}, {I32} {lane}")

    def insert(self, vector: Value, scalar: Value, lane: int) -> Value:
        return self.pure(vector.type, f"insertelement {vector}, {scalar}, {I32} {lane}")

    def pack(self, scalars: Sequence[Value], rest: Value) -> Value:
        """The vector `rest`, with the scalars in its leading lanes."""
        for lane, scalar in enumerate(scalars):
            rest = self.insert(rest, scalar, lane)
        return rest

    def shuffle(self, a: Value, b: Value | None, picks: Sequence[int | None]) -> Value:
        """Lanes of `a` followed by `b`."""
        if list(picks) == list(range(a.type.lanes)):
            return a
        operands = listed([a, b or poison(a.type), constant_vector("i32", picks)])
        return self.pure(Type(a.type.element, len(picks)), f"shufflevector {operands}")

    def loop(
        self,
        start: Value,
        stop: Value,
        initial: Sequence[Value],
        body: Callable[..., Sequence[Value]],
    ) -> list[Value]:
        """Count, carrying values through `body(counter, *carried)`. Return their last state."""

        def step(counter: Value, *carried: Value) -> tuple[Value, Sequence[Value]]:
            yielded = body(counter, *carried)
            following = self.emit(counter.type, f"add nsw {counter}, 1")
            return self.compare("icmp slt", following, stop), [following, *yielded]

        def at_least_once() -> Sequence[Value]:
            return self.repeat([start, *initial], step)[1:]

        if start.number is not None and stop.number is not None:
            return list(at_least_once() if start.number < stop.number else initial)
        return self.choose(self.compare("icmp slt", start, stop), at_least_once, lambda: initial)

    def repeat(
        self, initial: Sequence[Value], body: Callable[..., tuple[Value, Sequence[Value]]]
    ) -> list[Value]:
        """Run `body(*carried)`, which says whether to run again, and with what."""
        head, done = self._label("loop"), self._label("done")
        carried = [self._fresh(value.type, len(self._regions)) for value in initial]
        self._regions.append(_Region(head))
        again, yielded = body(*carried)
        self.do(f"br {again}, label %{head}, label %{done}")
        inner, outer = self._close(), self._regions[-1]
        outer.lines += [f"  br label %{head}", f"{head}:"]
        for value, first, later in zip(carried, initial, yielded, strict=True):
            self.do(f"{value.text} = {_phi(first, outer.block, later, inner.block)}")
        outer.lines += [*inner.lines, f"{done}:"]
        outer.block = done
        return [value._replace(depth=len(self._regions) - 1) for value in yielded]

    def choose(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None] = lambda: None,
        *,
        likely: bool = False,
    ) -> list[Value]:
        """Emit an if-else, and return its values. With `likely`, the else is marked as rare."""
        first, second, join = self._label("then"), self._label("else"), self._label("join")
        arms: list[tuple[_Region, Sequence[Value]]] = []
        for label, body in ((first, then), (second, otherwise)):
            self._regions.append(_Region(label, [f"{label}:"]))
            values = body() or ()
            self.do(f"br label %{join}")
            arms.append((self._close(), values))
        (left, left_values), (right, right_values) = arms
        self.do(f"br {condition}, label %{first}, label %{second}{_LIKELY if likely else ''}")
        self._regions[-1].lines += [*left.lines, *right.lines, f"{join}:"]
        self._regions[-1].block = join
        return [
            self.emit(a.type, _phi(a, left.block, b, right.block))
            for a, b in zip(left_values, right_values, strict=True)
        ]

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """`choose` with one arm, as a statement."""
        inside, after = self._label("when"), self._label("after")
        self.do(f"br {condition}, label %{inside}, label %{after}")
        self._regions.append(_Region(inside, [f"{inside}:"]))
        yield
        self.do(f"br label %{after}")
        inner, outer = self._close(), self._regions[-1]
        outer.lines += [*inner.lines, f"{after}:"]
        outer.block = after

    def _close(self) -> _Region:
        region = self._regions.pop()
        for key in region.keys:
            del self._known[key]
        return region

    def _append(self, depth: int, type_: Type, instruction: str) -> Value:
        value = self._fresh(type_, depth)
        self._regions[depth].lines.append(f"  {value.text} = {instruction}")
        return value

    def _fresh(self, type_: Type, depth: int) -> Value:
        return Value(type_, f"%v{next(self._numbers)}", depth)

    def _label(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"


def _like(model: Value, operand: Value | float) -> Value:
    return operand if isinstance(operand, Value) else constant(model.type, operand)


def _phi(a: Value, from_a: str, b: Value, from_b: str) -> str:
    return f"phi {a.type} [{a.text}, %{from_a}], [{b.text}, %{from_b}]"
