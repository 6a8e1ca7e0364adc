"""Basic blocks, and the order of them that brings diverged threads together again.

Each block gets a rank, and of the blocks that threads have reached, the lowest runs first. Both
arms of an if-else rank below the block after it. So the threads that finish the first arm wait
there until the others have run the second, and then all go on together.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .faults import Fault
from .operands import Instruction, Step, elements, reader, registers
from .threads import STAMP, Register, Threads
from .types import Array


@dataclass(eq=False)
class Block:
    steps: list[Step] = field(default_factory=list)
    """Only the first step may have a gate, which makes threads wait, as at a barrier."""
    successors: list[Block] = field(default_factory=list)
    """With none, the threads exit."""
    choice: Callable[[Threads], Array] | None = None
    """The successor that each thread takes, if there are several."""
    rank: tuple[float, ...] = ()
    """Of the blocks that threads have reached, the one of least rank runs first."""
    live: set[Register] = field(default_factory=set)
    """The registers whose values on entry may be read."""
    writes: set[Register] = field(default_factory=set)


def build(
    code: Sequence[Instruction | str], decode: Callable[[Instruction], list[Step]], kernel: str
) -> list[Block]:
    """The blocks that can be reached, the entry first."""
    labelled = {label: Block() for label in code if isinstance(label, str)}
    entry = block = Block()

    def go_on(following: Block) -> Block:
        block.successors.insert(0, following)
        return following

    for item in code:
        if isinstance(item, str):
            block = go_on(labelled[item])
            continue
        try:
            steps = decode(item)
            if any(step.gate for step in steps):
                block = go_on(Block())
            block.steps += steps
            if item.name in ("bra", "brx"):
                _branch(block, item, labelled)
            if item.name in ("bra", "brx", "ret", "exit"):
                block = Block() if item.guard is None else go_on(Block())
        except Fault as fault:
            raise item.statement.error(fault, kernel) from None
    return _ranked(entry)


def _branch(block: Block, instruction: Instruction, labelled: dict[str, Block]) -> None:
    *index, labels = instruction.expect(2 if instruction.name == "brx" else 1)
    for label in elements(labels):
        if not isinstance(label, str) or label not in labelled:
            raise Fault("the function has no such label")
        block.successors.append(labelled[label])
    chooser = index[0] if index else instruction.guard
    if chooser is not None:
        block.choice = choice = reader(chooser, "u32" if index else "pred")

        def check(threads: Threads) -> None:
            if index and (beyond := choice(threads) >= len(block.successors)).any():
                raise threads.fault("the index is beyond the branch targets", beyond)

        block.steps.append(Step(instruction, check, registers([chooser]), ()))


def _ranked(entry: Block) -> list[Block]:
    """Rank a block after all that lead to it, and a whole loop before what follows it.

    So the threads that are ahead wait where the others will join them.
    """
    blocks = _reverse_postorder(entry)
    position = {block: number for number, block in enumerate(blocks)}
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    for head in list(blocks):
        latches = [block for block in predecessors[head] if position[block] >= position[head]]
        body, unseen = {head}, list(latches)
        while unseen:
            if (block := unseen.pop()) not in body and position[block] > position[head]:
                body.add(block)
                unseen += predecessors[block]
        for block in body:
            block.rank += (position[head],)
        if len(latches) > 1:  # All threads finish an iteration before any starts the next.
            meeting = Block(successors=[head], rank=(*head.rank, math.inf))
            blocks.append(meeting)
            for latch in latches:
                latch.successors = [meeting if to is head else to for to in latch.successors]
    return blocks


def _reverse_postorder(entry: Block) -> list[Block]:
    order: list[Block] = []
    seen, path = {entry}, [(entry, iter(entry.successors))]
    while path:
        successor = next((block for block in path[-1][1] if block not in seen), None)
        if successor:
            seen.add(successor)
            path.append((successor, iter(successor.successors)))
        else:
            order.append(path.pop()[0])
    return order[::-1]


def find_live_registers(blocks: Sequence[Block]) -> None:
    """Fill in `live` and `writes`, and let each step free the values that it is the last to use."""
    for block in blocks:
        block.live, block.writes = {STAMP}, set()
        for step in block.steps:
            block.live.update(register for register in step.reads if register not in block.writes)
            block.writes.update(step.writes)
    growing = True
    while growing:
        growing = False
        for block in reversed(blocks):
            known = len(block.live)
            block.live |= live_after(block) - block.writes
            growing |= len(block.live) > known
    for block in blocks:
        needed = live_after(block) | {STAMP}
        for step in reversed(block.steps):
            if block.choice and step is block.steps[-1]:
                needed.update(step.reads)
            step.frees = list({*step.reads, *step.writes} - needed)
            needed.difference_update(step.writes)
            needed.update(step.reads)


def live_after(block: Block) -> set[Register]:
    return set().union(*(successor.live for successor in block.successors))
