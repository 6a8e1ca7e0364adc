"""Finds accesses to one place, by two threads, that no barrier orders.

Each access carries a stamp, which packs five numbers into one integer: its block, the barriers that
the block has passed, its warp, the warp's own barriers since then, and its lane. Two accesses are
ordered if the first of these numbers in which they differ is a count of barriers, or if there is
none. So a store by (block 0, 2 barriers, warp 0, 0 barriers, lane 5) races with a load by
(0, 2, 0, 0, 6) or (1, 3, 0, 0, 5), but not with one by (0, 3, 1, 0, 6) or (0, 2, 0, 1, 6). The
order in which the simulator happens to run them does not matter.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .counts import WARP
from .faults import Fault
from .types import Array

_WARP_BARRIER, _WARP, _BARRIER, _BLOCK = 1 << 5, 1 << 18, 1 << 23, 1 << 42
"""The unit of each number in a stamp. The lane is in the lowest bits."""
_WARP_BARRIERS, _BARRIERS = _WARP - _WARP_BARRIER, _BLOCK - _BARRIER
_BLOCK_AND_THREAD = (1 << 64) - 1 - _WARP_BARRIERS - _BARRIERS

_LONGEST_LOG = 1 << 22
"""The accesses that may wait to be recorded, which bounds the memory that they take."""


def stamp(block: Array, thread: Array) -> Array:
    """A thread's first stamp. Its count of barriers starts at 1, so that 0 can mean no access."""
    thread = thread // WARP * _WARP + thread % WARP
    return block.astype(np.uint64) * _BLOCK + (thread + _BARRIER)


def after_barrier(stamps: Array) -> Array:
    return _counted(stamps & ~np.uint64(_WARP_BARRIERS), _BARRIER, _BARRIERS)


def after_warp_barrier(stamps: Array) -> Array:
    return _counted(stamps, _WARP_BARRIER, _WARP_BARRIERS)


def _counted(stamps: Array, unit: int, field: int) -> Array:
    if int(np.bitwise_or.reduce(stamps, axis=None)) & field == field and (
        (stamps & field == field).any()
    ):
        raise Fault(f"the simulator can count only {field // unit} such barriers")
    return stamps + unit


def block_of(stamps: Array) -> Array:
    return stamps // _BLOCK


def barriers_of(stamps: Array) -> Array:
    return stamps % _BLOCK // _BARRIER


def who(stamp: int) -> str:
    return f"block {stamp // _BLOCK}, thread {stamp % _BARRIER // _WARP * WARP + stamp % WARP}"


class History:
    """The accesses of one kind, such as loads, to one buffer.

    A cell of memory keeps only two stamps: the latest of the highest block and thread, and the
    latest of the lowest. If any earlier access races with a new one, one of these two does. Most
    accesses are never compared with anything, so they wait in a log until they are needed.

    Where releases order blocks, those two may be old and ordered while a later one between them is
    not. So there the accesses come in rounds, and a cell keeps two stamps from each of the last two
    rounds that touched it.
    """

    def __init__(self, nbytes: int, has_rounds: bool):
        self._nbytes = nbytes
        self._log: list[tuple[Array, int, Array, int]] = []
        self._logged = 0
        self._grain = 0
        """The bytes in a cell: those of the narrowest access so far."""
        self._table = np.zeros((5 if has_rounds else 2, 0), np.uint64)
        """A column for each cell: its two stamps, the two of the round before, and its round."""

    def add(self, index: Array, size: int, stamps: Array, round_: int = 0) -> None:
        """`index` counts in units of `size` bytes."""
        self._log.append((index, size, stamps, round_))
        self._logged += stamps.size
        if self._logged > _LONGEST_LOG:
            self._record()

    def unordered(
        self, index: Array, size: int, stamps: Array, is_after: Callable[[Array], Array] | None
    ) -> Array | None:
        """For each new access, the stamp of one that is unordered with it, or 0. None if none.

        `is_after` says whether releases order the new accesses after those with some stamps.
        """
        self._record()
        cells = self._cells(index, size)
        found = np.zeros((), np.uint64)
        for row in range(0, len(self._table) - 1, 2):
            highest = self._table[row].take(cells)
            if not highest.any():
                break
            for earlier in (highest, self._table[row + 1].take(cells) ^ _BLOCK_AND_THREAD):
                races = _races(earlier ^ stamps) & (highest != 0)
                if races.any():
                    if is_after:
                        races &= ~is_after(earlier * races)
                    found = np.maximum(found, (earlier * races).max(axis=0))
        return found if found.any() else None

    def touched(self, index: Array, size: int) -> Array:
        """For each new access, whether any thread has been there."""
        self._record()
        cells = self._cells(index, size)
        return np.asarray(self._table[0].take(cells).any(axis=0))

    def _record(self) -> None:
        for index, size, stamps, round_ in self._log:
            cells, stamps = map(np.ravel, np.broadcast_arrays(self._cells(index, size), stamps))
            table = self._table
            if round_ and len(old := cells[table[4].take(cells) < round_]):
                table[2:4, old] = table[:2, old]
                table[:2, old], table[4, old] = 0, round_
            np.maximum.at(table[0], cells, stamps)
            np.maximum.at(table[1], cells, stamps ^ _BLOCK_AND_THREAD)
        self._log, self._logged = [], 0

    def _cells(self, index: Array, size: int) -> Array:
        """The cells of each access, along a new first axis."""
        if not self._grain:
            self._grain = size
            self._table = np.zeros((len(self._table), self._nbytes // size), np.uint64)
        elif size < self._grain:
            self._table = self._table.repeat(self._grain // size, axis=1)
            self._grain = size
        count = size // self._grain
        return index[None] if count == 1 else index * count + np.arange(count)[:, None, None]


def _races(difference: Array) -> Array:
    """Whether the highest bit in which two stamps differ is of the block, the warp or the lane."""
    by_warp, by_lane = difference - _WARP < _BARRIER - _WARP, difference - 1 < _WARP_BARRIER - 1
    return (difference >= _BLOCK) | by_warp | by_lane
