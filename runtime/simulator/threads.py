"""The threads of some blocks, their registers, and the sets of them that run together.

A value is an array that broadcasts to `Threads.shape`. While no thread has diverged that is
(blocks, threads), so what depends only on the thread, or on nothing, is computed only once.
Arrays are never changed, so registers can share them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .counts import WARP, Counts
from .faults import Fault
from .memory import Memory
from .races import stamp, who
from .types import BITS, Array, raw


@dataclass(eq=False, slots=True)
class Register:
    name: str
    bits: int


SPECIAL = {
    name: Register(name, 32)
    for name in (
        *(f"%{kind}.{axis}" for kind in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"),
        *("%laneid", "%warpid", "WARP_SZ"),
    )
}
STAMP = Register("stamp", 64)
"""Who a thread is, and how many barriers it has passed: see `races`."""
COPY_GROUPS, WGMMA_GROUPS = Register("copy groups", 32), Register("wgmma groups", 32)
WGMMA_FINISHED, WGMMA_FENCES = Register("finished groups", 32), Register("wgmma fences", 32)
COUNTERS = (COPY_GROUPS, WGMMA_GROUPS, WGMMA_FINISHED, WGMMA_FENCES)
"""What a thread has committed, waited for and fenced so far."""

# All ones is a NaN, and an address outside every buffer.
_UNWRITTEN = {bits: ~np.zeros((1, 1), dtype) for bits, dtype in BITS.items()}


class Batch:
    """Consecutive blocks of a launch, which run at once."""

    def __init__(self, blocks: range, grid: int, size: int, memory: Memory, counts: Counts):
        self.shape = len(blocks), size
        self.memory = memory
        self.counts = counts
        self.exited = np.zeros(self.shape, bool)
        tid = np.arange(size, dtype=np.uint32)[None, :]
        block = np.arange(blocks.start, blocks.stop, dtype=np.uint32)[:, None]
        zero, one = np.zeros((1, 1), np.uint32), np.ones((1, 1), np.uint32)
        special = {
            "%tid.x": tid,
            "%ctaid.x": block,
            "%ntid.x": one * size,
            "%nctaid.x": one * grid,
            "%laneid": tid % WARP,
            "%warpid": tid // WARP,
            "WARP_SZ": one * WARP,
        }
        self.registers: dict[Register, Array] = {
            register: special.get(name, one if name.startswith("%n") else zero)
            for name, register in SPECIAL.items()
        }
        self.registers |= dict.fromkeys(COUNTERS, zero)
        self.registers[STAMP] = stamp(block, tid)

    def who(self, member: int) -> str:
        return who(self.registers[STAMP].item(member))


class Threads(dict[Register, Array]):
    """Threads that are at the same instruction, as a mapping from their registers to values.

    It takes values from the batch when they are first read, and `settle` gives them back. So an
    instruction needs no mask, and costs only as much as the threads that run it.
    """

    def __init__(self, batch: Batch, members: Array | None = None):
        self.batch = batch
        blocks, size = batch.shape
        self.is_everyone = members is None or len(members) == blocks * size
        self.members = np.arange(blocks * size) if members is None else members
        """Each one's number in the batch, in rising order."""
        self.shape = batch.shape if self.is_everyone else (1, len(self.members))
        self.changed: set[Register] = set()

    @cached_property
    def block(self) -> Array:
        """Counted from the batch's first."""
        if self.is_everyone:
            return np.arange(self.shape[0])[:, None]
        return self.members[None, :] // self.batch.shape[1]

    @cached_property
    def tid(self) -> Array:
        if self.is_everyone:
            return np.arange(self.shape[1])[None, :]
        return self.members[None, :] - self.block * self.batch.shape[1]

    def __missing__(self, register: Register) -> Array:
        value = self.batch.registers.get(register, _UNWRITTEN[register.bits])
        if not self.is_everyone and value.size > 1:
            rows, columns = value.shape
            index = self.tid if rows == 1 else self.block if columns == 1 else self.members[None]
            value = value.take(index)
        self[register] = value
        return value

    def settle(self, live: Iterable[Register]) -> None:
        """Give the batch those of the changed values that are still needed."""
        for register in self.changed.intersection(live):
            value = self[register]
            if not self.is_everyone:
                merged = np.empty(self.batch.shape, BITS[register.bits])
                merged[:] = raw(self.batch.registers.get(register, _UNWRITTEN[register.bits]))
                merged.reshape(-1)[self.members] = raw(value)[0]
                value = merged
            self.batch.registers[register] = value
        self.changed.clear()

    def where(self, condition: Array) -> Threads:
        return Threads(self.batch, self.members[self.flat(condition)])

    def picked(self, choice: Array) -> Threads:
        """Some of these threads, only to make an access with.

        `choice` is a flat mask, or positions, which may repeat.
        """
        some = Threads(self.batch, self.members[choice])
        some.is_everyone, some.shape = False, (1, len(some.members))
        some[STAMP] = self.flat(self[STAMP])[None, choice]
        return some

    def require_whole(self, size: int, team: str) -> None:
        """An `.aligned` instruction needs every thread of a warp or of a warpgroup."""
        if self.is_everyone and self.shape[1] % size == 0:
            return
        teams = self.block * self.batch.shape[1] + self.tid // size
        if (is_short := np.bincount(self.flat(teams))[teams] != size).any():
            message = f"divergent {team}: not all its {size} threads run this instruction"
            raise self.fault(message, is_short)

    def joined(self, other: Threads, live: Collection[Register]) -> Threads:
        self.settle(live)
        other.settle(live)
        members = np.concatenate([self.members, other.members])
        return Threads(self.batch, np.sort(members, kind="stable"))

    def flat(self, value: Array) -> Array:
        """One element for each thread."""
        return (value if value.shape == self.shape else np.broadcast_to(value, self.shape)).ravel()

    @cached_property
    def slots(self) -> Array:
        """Where each thread is in the flattened result of `by_warp`."""
        warps_in_block = -(-self.batch.shape[1] // WARP)
        warp = self.flat(self.block * warps_in_block + self.tid // WARP)
        row = np.cumsum(np.diff(warp, prepend=warp[0]) != 0)
        return row * WARP + self.flat(self.tid % WARP)

    def by_warp(self, value: Array, absent: int) -> Array:
        """A row of 32 lanes for each warp that has any of these threads."""
        if self.is_everyone and self.shape[1] % WARP == 0:
            return self.flat(value).reshape(-1, WARP)
        rows = np.full((self.slots[-1] // WARP + 1, WARP), absent, value.dtype)
        rows.reshape(-1)[self.slots] = self.flat(value)
        return rows

    def first(self, condition: Array, value: Array) -> int:
        """The value of the first thread for which the condition holds."""
        return int(self.flat(value)[self.flat(condition).argmax()])

    def fault(self, message: str, condition: Array | None = None) -> Fault:
        """Blames the first thread for which the condition holds."""
        stamps = self[STAMP]
        culprit = stamps.item(0) if condition is None else self.first(condition, stamps)
        return Fault(f"{who(culprit)}: {message}")
