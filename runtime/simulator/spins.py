"""Loops in which a thread waits for another to change memory.

Such a loop reads one address again and again, atomically, and the value decides when it ends. It
must give way to the threads that it waits for, and it may never end.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .flow import Block
from .memory import Memory
from .operands import Address, Instruction, Step, registers
from .threads import Register, Threads

_ATOMIC_LOADS = ("acquire", "relaxed", "volatile")
_MOST_IDLE_TURNS = 256
"""A spin that goes round so often, while nothing else can run, is taken never to end."""


class Spin(NamedTuple):
    poll: Instruction
    needs_other_blocks: bool
    """Whether it only looks, at memory that is not the block's own.

    A loop that changes the value, as one of compare-and-swap does, can get on by itself.
    """


class Spinning:
    """The threads that are set aside at the heads of spins."""

    def __init__(self, memory: Memory):
        self.parked: dict[Block, Threads] = {}
        self._memory = memory
        self._visits: dict[Block, int] = {}
        """The memory's count of changes when each head was last passed."""
        self._resumed_at, self._idle_turns = -1, 0

    def park(self, head: Block, threads: Threads) -> bool:
        """Only if another turn would see what the last one saw."""
        if self._visits.get(head) != self._memory.changes:
            self._visits[head] = self._memory.changes
            return False
        others = self.parked.get(head)
        self.parked[head] = threads if others is None else threads.joined(others, head.live)
        return True

    def resume(self) -> dict[Block, Threads]:
        self._idle_turns = self._idle_turns + 1 if self._resumed_at == self._memory.changes else 0
        self._resumed_at = self._memory.changes
        resumed, self.parked, self._visits = self.parked, {}, {}
        return resumed

    def is_endless(self) -> bool:
        return self._idle_turns >= _MOST_IDLE_TURNS and self._resumed_at == self._memory.changes


def find_spins(blocks: Sequence[Block]) -> dict[Block, Spin]:
    """By the head of the loop."""
    spins: dict[Block, Spin] = {}
    for block, poll in [(at, step) for at in blocks for step in at.steps if _is_poll(step)]:
        head, body = _loop_around(block, blocks)
        steps = [step for each in body for step in each.steps]
        changing = _spread(head.live & {each for step in steps for each in step.writes}, steps)
        polled = _spread(poll.writes, steps)
        place = registers(each for each in poll.instruction.operands if isinstance(each, Address))
        exits = [each for each in body if each.choice and not body.issuperset(each.successors)]
        if changing.isdisjoint(place) and any(polled & {*each.steps[-1].reads} for each in exits):
            is_shared = any(word.startswith("shared") for word in poll.instruction.modifiers)
            writes = any(
                step.instruction.name == "atom" and not _only_looks(step) for step in steps
            )
            spins[head] = Spin(poll.instruction, not is_shared and not writes)
    return spins


def _is_poll(step: Step) -> bool:
    name, modifiers = step.instruction.name, step.instruction.modifiers
    return name == "atom" or (name == "ld" and any(word in _ATOMIC_LOADS for word in modifiers))


def _only_looks(atomic: Step) -> bool:
    instruction = atomic.instruction
    return instruction.operands[-1] == "0" and not {"add", "or"}.isdisjoint(instruction.modifiers)


def _loop_around(block: Block, blocks: Sequence[Block]) -> tuple[Block, set[Block]]:
    """The head and the blocks of the innermost loop, which are none if there is no loop.

    The ranks of a loop's blocks start with that of its head.
    """
    for length in range(len(block.rank), 0, -1):
        body = {each for each in blocks if each.rank[:length] == block.rank[:length]}
        head = min(body, key=lambda each: each.rank)
        if any(head in each.successors for each in body):
            return head, body
    return block, set()


def _spread(sources: Iterable[Register], steps: Sequence[Step]) -> set[Register]:
    """These registers, and all that the steps compute from them."""
    found, known = set(sources), 0
    while known < len(found):
        known = len(found)
        found.update(*[step.writes for step in steps if not found.isdisjoint(step.reads)])
    return found
