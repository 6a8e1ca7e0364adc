"""The instructions that reach memory: `ld`, `st`, `atom` and `red`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .access import Kind, ThreadsAccess
from .arithmetic import meaning
from .faults import Fault, unknown_instruction
from .locating import each_buffer
from .memory import WIDEST_ACCESS
from .operands import (
    SINK,
    Instruction,
    Operand,
    Step,
    address_reader,
    elements,
    reader,
    registers,
    writer,
)
from .syntax import SPACES
from .threads import Threads
from .types import BITS, TYPES, Array, width

_HINTS = {
    *("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "noftz"),
    *("weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "cta", "gpu", "sys"),
}
"""Caching and ordering, which say nothing of the place or the type."""

_UPDATES: dict[str, Callable[..., Array]] = {
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
    "inc": lambda old, limit: (old + 1) * (old < limit),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


class _Form:
    """What the modifiers of an instruction say."""

    def __init__(self, instruction: Instruction, kind: Kind, address: Operand):
        words = [
            word.removesuffix("::cta")
            for word in instruction.modifiers
            if word not in _HINTS and not word.startswith(("L1::", "L2::"))
        ]
        self.kind: Kind = kind
        self.type = words.pop() if words else ""
        self.space = next((word for word in words if word in SPACES), None)
        self.count = next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
        self.others = [word for word in words if word not in (self.space, f"v{self.count}")]
        if self.type not in TYPES or self.type == "pred" or len(self.others) != (kind == "atomic"):
            raise unknown_instruction()
        self.size = self.count * TYPES[self.type].itemsize
        if self.size > WIDEST_ACCESS:
            raise unknown_instruction()
        self._address = address_reader(address)
        # What holds only within a block orders nothing that a barrier would not.
        order = set() if "cta" in instruction.modifiers else set(instruction.modifiers)
        self.acquires = not order.isdisjoint(("acquire", "acq_rel"))
        self.releases = not order.isdisjoint(("release", "acq_rel"))
        is_update = kind == "atomic" and "cta" not in instruction.modifiers
        self.is_atomic = is_update or self.acquires or self.releases or "relaxed" in order
        self.is_signal = self.is_atomic and self.count == 1
        """Whether it can order other accesses."""

    def vector(self, operand: Operand) -> list[Operand]:
        if len(elements(operand)) != self.count:
            raise Fault(f"expected {self.count} values")
        return elements(operand)

    def each_buffer(
        self,
        threads: Threads,
        action: Callable[[ThreadsAccess, Sequence[Array]], Sequence[Array]],
        values: Sequence[Array] = (),
    ) -> Sequence[Array]:
        def counted(access: ThreadsAccess, values: Sequence[Array]) -> Sequence[Array]:
            access.is_atomic = self.is_atomic
            access.count()
            return action(access, values)

        address = self._address(threads)
        return each_buffer(threads, self.space, self.kind, address, self.size, counted, values)


def load(instruction: Instruction) -> Step:
    result, address = instruction.expect(2)
    form = _Form(instruction, "load", address)
    writers = [writer(operand, form.type) for operand in form.vector(result)]
    dtype = BITS[width(form.type)]
    is_coherent = "nc" not in instruction.modifiers
    used = [byte for byte in range(form.size) if instruction.used_bytes >> byte & 1]

    def whole(access: ThreadsAccess, _: Sequence[Array]) -> Sequence[Array]:
        values = access.load(dtype, is_coherent)
        return [access.observe(values[0], form.acquires)] if form.is_signal else values

    def used_bytes(access: ThreadsAccess, _: Sequence[Array]) -> Sequence[Array]:
        loaded = np.zeros((*access.threads.shape, form.size), np.uint8)
        for byte in used:
            one = ThreadsAccess(access.threads, access.buffer, "load", access.offset + byte, 1)
            (loaded[..., byte],) = one.load(BITS[8], is_coherent)
        return list(np.moveaxis(loaded.view(dtype), -1, 0).copy())

    def run(threads: Threads) -> None:
        values = form.each_buffer(threads, whole if len(used) == form.size else used_bytes)
        for write, value in zip(writers, values, strict=True):
            write(threads, value)

    return Step(instruction, run, registers([address]), registers([result]))


def store(instruction: Instruction) -> Step:
    address, value = instruction.expect(2)
    form = _Form(instruction, "store", address)
    readers = [reader(operand, form.type) for operand in form.vector(value)]
    dtype = BITS[width(form.type)]

    def action(access: ThreadsAccess, values: Sequence[Array]) -> Sequence[Array]:
        old = access.bits() if form.is_signal else None
        access.store(values)
        if old is not None:
            access.publish(old, None, form.releases)
        return ()

    def run(threads: Threads) -> None:
        form.each_buffer(threads, action, [read(threads).view(dtype) for read in readers])

    return Step(instruction, run, registers([address, value]), ())


def atomic(instruction: Instruction) -> Step:
    expected = 2 + (instruction.name == "atom") + ("cas" in instruction.modifiers)
    operands = instruction.expect(expected)
    result, address, *sources = operands if instruction.name == "atom" else [SINK, *operands]
    form = _Form(instruction, "atomic", address)
    (name,) = form.others
    if form.count > 1 or name not in (*_UPDATES, "add", "min", "max", "and", "or", "xor"):
        raise unknown_instruction()
    flushes = ("ftz",) if form.type == "f32" and form.space != "shared" else ()
    function = _UPDATES.get(name) or meaning(name, (*flushes, form.type)).function
    readers = [reader(source, form.type) for source in sources]
    write = writer(result, form.type)

    def action(access: ThreadsAccess, values: Sequence[Array]) -> Sequence[Array]:
        old = access.update(function, values)
        if form.is_signal:
            access.publish(
                old, form.acquires if instruction.name == "atom" else None, form.releases
            )
        return [old]

    def run(threads: Threads) -> None:
        write(threads, *form.each_buffer(threads, action, [read(threads) for read in readers]))

    return Step(instruction, run, registers([address, *sources]), registers([result]))
