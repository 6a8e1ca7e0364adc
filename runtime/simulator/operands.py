"""Instructions with their names resolved, and the steps that run them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from .faults import Fault
from .syntax import Statement, literal
from .threads import Register, Threads
from .types import BITS, TYPES, Array, width

SINK = "_"
"""A destination whose value is not wanted."""


class Negated(NamedTuple):
    predicate: Register


class Address(NamedTuple):
    base: Operand
    offset: int


Operand: TypeAlias = "Register | Negated | Address | str | list[Operand]"
"""A string is a number or a label. A list is a vector, or the two results of `a|b`."""


@dataclass
class Instruction:
    statement: Statement
    name: str
    modifiers: tuple[str, ...]
    operands: list[Operand]
    guard: Operand | None = None
    used_bytes: int = -1
    """A mask of the bytes that a load is for. LLVM widens loads, and says so in a pragma."""

    def expect(self, *counts: int) -> list[Operand]:
        if len(self.operands) not in counts:
            raise Fault(f"expected {counts[0]} operands, not {len(self.operands)}")
        return self.operands


@dataclass
class Step:
    instruction: Instruction
    run: Callable[[Threads], None]
    reads: Sequence[Register]
    writes: Sequence[Register]
    gate: Callable[[Threads], Array] | None = None
    """Which of the threads that have arrived may go on, if they must wait for others."""
    frees: Sequence[Register] = ()


def registers(operands: Iterable[Operand | None]) -> list[Register]:
    found: list[Register] = []
    for operand in operands:
        if isinstance(operand, Register):
            found.append(operand)
        elif isinstance(operand, Negated):
            found.append(operand.predicate)
        elif isinstance(operand, Address):
            found += registers([operand.base])
        elif isinstance(operand, list):
            found += registers(operand)
    return found


def elements(operand: Operand) -> list[Operand]:
    return operand if isinstance(operand, list) else [operand]


def reader(operand: Operand, type_: str) -> Callable[[Threads], Array]:
    """A register that is wider than the type gives its low bits."""
    dtype, bits = TYPES[type_], width(type_)
    if isinstance(operand, str):
        number = np.array([[literal(operand, type_)]], BITS[bits]).view(dtype)
        return lambda threads: number
    if isinstance(operand, Negated) and operand.predicate.bits == bits == 1:
        return lambda threads: ~threads[operand.predicate]
    register = _holding(operand, type_)
    if register.bits > bits:
        whole, low = BITS[register.bits], BITS[bits]
        return lambda threads: threads[register].view(whole).astype(low).view(dtype)

    def read(threads: Threads) -> Array:
        value = threads[register]
        return value if value.dtype is dtype else value.view(dtype)

    return read


def address_reader(operand: Operand) -> Callable[[Threads], Array]:
    if not isinstance(operand, Address):
        raise Fault("expected an address in brackets")
    base, offset = operand
    read = reader(base, "u32" if isinstance(base, Register) and base.bits == 32 else "s64")
    return lambda threads: read(threads).astype(np.int64, copy=False) + offset


def constant(operand: Operand, type_: str = "u32") -> int:
    if not isinstance(operand, str):
        raise Fault("expected a number")
    return int(np.array(literal(operand, type_), BITS[width(type_)]).view(TYPES[type_]))


def writer(operand: Operand, type_: str) -> Callable[[Threads, Array], None]:
    """A register that is wider than the type gets the value extended, by its sign if it has one."""
    if operand == SINK:
        return lambda threads, value: None
    register = _holding(operand, type_)
    if register.bits == width(type_):
        return lambda threads, value: threads.__setitem__(register, value)
    narrow = TYPES[type_] if type_[0] == "s" else BITS[width(type_)]
    wide = BITS[register.bits]
    return lambda threads, value: threads.__setitem__(register, value.view(narrow).astype(wide))


def _holding(operand: Operand, type_: str) -> Register:
    bits = width(type_)
    if not isinstance(operand, Register) or operand.bits < bits or (bits == 1 < operand.bits):
        raise Fault(f"expected a register that holds a .{type_}")
    return operand
