"""Reports a register that is used while a `wgmma` has it, or given to one without a fence.

From a `wgmma` to the wait for its group, nothing else may read or write its accumulators, or write
the registers that hold A. And a `wgmma.fence` must lie between any such use and the next `wgmma`.

Each register that can hold such a value gets two notes, which are themselves registers: the last
`wgmma` that had it, and the fences that came before its last other use. A `mov` between registers
is no use. It passes the notes on, since LLVM leaves many and ptxas gives both sides one register.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .flow import Block, find_live_registers
from .operands import Step, registers
from .threads import WGMMA_FENCES, WGMMA_FINISHED, WGMMA_GROUPS, Register, Threads
from .types import Array

_NEVER = np.full((1, 1), -1, np.int32)
"""A note that nothing has written, which like any such register is all ones."""


class _Notes(NamedTuple):
    taken: Register
    """Twice the group of the last `wgmma` that had the value, plus 1 if as an accumulator."""
    used: Register


def watch_accumulators(blocks: Sequence[Block]) -> None:
    steps = [step for block in blocks for step in block.steps]
    watched = {each for step in steps if _is_product(step) for each in _matrix_registers(step)}
    if not watched:
        return
    moves = [registers(step.instruction.operands) for step in steps if _is_move(step)]
    known = 0
    while known < len(watched):
        known = len(watched)
        for move in moves:
            if not watched.isdisjoint(move):
                watched.update(move)
    notes = {
        each: _Notes(Register(f"{each.name} taken", 32), Register(f"{each.name} used", 32))
        for each in watched
    }
    for step in steps:
        if not watched.isdisjoint([*step.reads, *step.writes]):
            _watch(step, notes)
    find_live_registers(blocks)


def _is_product(step: Step) -> bool:
    return step.instruction.name == "wgmma" and step.instruction.modifiers[0] == "mma_async"


def _is_move(step: Step) -> bool:
    operands = step.instruction.operands
    return step.instruction.name == "mov" and not any(isinstance(each, list) for each in operands)


def _matrix_registers(product: Step) -> list[Register]:
    return registers(each for each in product.instruction.operands if isinstance(each, list))


def _watch(step: Step, notes: Mapping[Register, _Notes]) -> None:
    reads = [each for each in step.reads if each in notes]
    writes = [each for each in step.writes if each in notes]
    operands = [each for each in reads if each not in writes]
    run, is_product, is_move = step.run, _is_product(step), _is_move(step)

    def taken(threads: Threads, register: Register) -> Array:
        return threads[notes[register].taken].view(np.int32)

    def used(threads: Threads, register: Register) -> Array:
        return threads[notes[register].used].view(np.int32)

    def in_flight(threads: Threads, register: Register) -> Array:
        return taken(threads, register) >> 1 >= threads[WGMMA_FINISHED].view(np.int32)

    def is_result(threads: Threads, register: Register) -> Array:
        return (taken(threads, register) & 1 == 1) & (taken(threads, register) > 0)

    def refuse(threads: Threads, register: Register, action: str, condition: Array) -> None:
        if (too_soon := in_flight(threads, register) & condition).any():
            message = f"{register.name} is {action} before the wait for the wgmma that has it"
            raise threads.fault(f"register in flight: {message}", too_soon)

    def distinct(threads: Threads, some: Iterable[Register]) -> Iterable[Register]:
        """Most accumulators share their notes, so one of them can stand for the rest."""
        return {tuple(id(threads[note]) for note in notes[each]): each for each in some}.values()

    def product(threads: Threads) -> None:
        for register in distinct(threads, operands):
            refuse(threads, register, "read", is_result(threads, register))
        for register in distinct(threads, writes):
            refuse(threads, register, "written", ~is_result(threads, register))
        fences = threads[WGMMA_FENCES].view(np.int32)
        if (is_first := fences == 0).any():
            raise threads.fault("missing wgmma.fence: none comes before this wgmma", is_first)
        for register in distinct(threads, reads):
            if (unfenced := used(threads, register) == fences).any():
                message = f"missing wgmma.fence: {register.name} was used after the last one"
                raise threads.fault(message, unfenced)
        group = threads[WGMMA_GROUPS] * 2
        threads.update(dict.fromkeys((notes[each].taken for each in operands), group))
        threads.update(dict.fromkeys((notes[each].taken for each in writes), group + 1))

    def move(threads: Threads) -> None:
        carries = in_flight(threads, reads[0]) if reads else np.zeros((1, 1), bool)
        refuse(threads, writes[0], "written", ~carries)
        carried = [threads[note] for note in notes[reads[0]]] if reads else [_NEVER, _NEVER]
        threads.update(zip(notes[writes[0]], carried, strict=True))

    def use(threads: Threads) -> None:
        fences = threads[WGMMA_FENCES].view(np.int32)
        for register in operands:
            if (holds_result := is_result(threads, register)).any():
                refuse(threads, register, "read", holds_result)
                note = np.where(holds_result, fences, used(threads, register))
                threads[notes[register].used] = note
        for register in writes:
            action = "read" if register in reads else "written"
            refuse(threads, register, action, np.ones((1, 1), bool))
            threads.update(zip(notes[register], (_NEVER, fences), strict=True))

    check = product if is_product else move if is_move else use

    def watched(threads: Threads) -> None:
        check(threads)
        run(threads)

    step.run = watched
    its_notes = [note for each in {*reads, *writes} for note in notes[each]]
    step.reads = [*step.reads, *its_notes, WGMMA_FENCES, WGMMA_FINISHED]
    step.writes = [*step.writes, *its_notes]
