"""Reports a value that comes from an unwritten register, where it matters.

LLVM leaves a register unwritten for a lane or a path whose value is not wanted, and computes with
it freely. It matters only as an address, as a branch's condition, or in global memory. Each
register that could hold such a value gets a flag, which is itself a register: true until written.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from .flow import Block, find_live_registers
from .operands import Address, Instruction, Operand, Step, elements, reader, registers
from .threads import COUNTERS, SPECIAL, STAMP, Register, Threads
from .types import Array

_FRESH = ("ld", "ldu", "ldmatrix", "atom", "shfl", "vote", "bar", "barrier")
"""Instructions whose results do not come from the thread's own operands."""
_PIECEWISE = ("mov", "and", "or", "prmt", "bfi", "lop3", "shf")
"""Instructions that can drop an operand's bits. Their result is good if any operand is."""

_NOBODY = np.zeros((1, 1), bool)


def watch_unwritten_registers(blocks: Sequence[Block]) -> None:
    suspects = blocks[0].live - {STAMP, *COUNTERS, *SPECIAL.values()}
    if not suspects:
        return
    steps = [step for block in blocks for step in block.steps]
    known = 0
    while known < len(suspects):
        known = len(suspects)
        for step in steps:
            if step.instruction.name not in _FRESH and not suspects.isdisjoint(step.reads):
                suspects.update(step.writes)
    flags = {register: Register(f"{register.name} is unwritten", 1) for register in suspects}
    for step in steps:
        if not suspects.isdisjoint([*step.reads, *step.writes]):
            _watch(step, flags)
    find_live_registers(blocks)


def _must_be_written(instruction: Instruction) -> Sequence[Operand | None]:
    if instruction.name in ("bra", "brx"):
        return [instruction.guard, *instruction.operands]
    if instruction.name in ("st", "atom", "red") and "global" in instruction.modifiers:
        return instruction.operands[instruction.name == "atom" :]
    return [operand for operand in instruction.operands if isinstance(operand, Address)]


def _watch(step: Step, flags: Mapping[Register, Register]) -> None:
    instruction, run, sources = step.instruction, step.run, step.reads
    checked = [each for each in registers(_must_be_written(instruction)) if each in flags]
    results = [flags[register] for register in step.writes if register in flags]

    def flag(threads: Threads, operand: Operand) -> Array:
        if isinstance(operand, Register) and operand in flags:
            return threads[flags[operand]]
        return _NOBODY

    def of_results(threads: Threads) -> Array:
        if instruction.name in _FRESH or not sources:
            return _NOBODY
        if instruction.name == "selp":
            _, a, b, condition = instruction.operands
            chosen = np.where(
                reader(condition, "pred")(threads), flag(threads, a), flag(threads, b)
            )
            return chosen | flag(threads, condition)
        if instruction.name == "wgmma":  # A predicate says whether it reads its accumulators.
            accumulators, *others, keeps = instruction.operands[:4]
            kept = reduce(np.logical_or, [flag(threads, each) for each in elements(accumulators)])
            flagged = [flag(threads, each) for each in registers([*others, keeps])]
            return reduce(np.logical_or, flagged, kept & reader(keeps, "pred")(threads))
        combine = np.logical_and if instruction.name in _PIECEWISE else np.logical_or
        return reduce(combine, [flag(threads, source) for source in sources])

    def watched(threads: Threads) -> None:
        for register in checked:
            if (unwritten := flag(threads, register)).any():
                message = f"uninitialised register: {register.name} comes from one never written"
                raise threads.fault(message, unwritten)
        if results:
            threads.update(dict.fromkeys(results, of_results(threads)))
        run(threads)

    step.run = watched
    step.reads = [*sources, *(flags[register] for register in sources if register in flags)]
    step.writes = [*step.writes, *results]
