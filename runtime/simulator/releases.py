"""The order that `.release` and `.acquire` give to the blocks of a cooperative launch.

It is kept in vector clocks. A clock has a count of barriers for each block, and stands for all that
the block did before so many barriers. A release leaves the thread's clock at the address, an
acquire takes it from there, and a barrier shares it with the rest of the block. That makes this a
barrier of the whole grid:

    bar.sync;  in one thread: red.release.gpu, and spin on ld.acquire.gpu;  bar.sync

A fence before a relaxed write makes it a release, and one after a relaxed read makes it an acquire.

The simulator runs blocks in step, so every block has arrived before any looks, and even a wrong
spin would seem to work. Hence a block's first look at an address misses the last release to it, as
it may on a GPU. A spin that ends too soon then has no order with that release.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .races import barriers_of, block_of
from .types import Array


@dataclass
class _Release:
    """The last one to an address."""

    clock: Array
    block: int
    old_clock: Array
    old_value: int
    new_value: int
    is_seen: Array
    """Whether each block has looked since."""


class Releases:
    """Of a launch that is one batch. Threads go by their numbers in it, and arrays are flat."""

    def __init__(self, blocks: int, size: int):
        self.round = 1
        """It grows with each release, so that a `History` can tell new accesses from old."""
        self._size = size
        self._last: dict[int, _Release] = {}
        self._of_blocks = np.zeros((blocks, blocks), np.uint32)
        self._of_threads, self._observed = np.zeros((2, blocks * size, blocks), np.uint32)
        """What each thread has acquired, and what a fence would make it acquire."""
        self._has_acquired, self._has_observed, self._has_fenced = np.zeros(
            (3, blocks * size), bool
        )
        """The first and the last are since the thread's last barrier."""

    def write(
        self,
        threads: Array,
        stamps: Array,
        addresses: Array,
        values: tuple[Array, Array],
        acquires: bool | None,
        releases: bool,
    ) -> None:
        """Atomic writes, in the order of the threads. `values` has the old bits and the new.

        `acquires` is None for writes that give the thread no value.
        """
        is_release = self._has_fenced[threads] | releases
        self.round += bool(is_release.any())
        for address in self._known(addresses) | set(addresses[is_release].tolist()):
            here = np.flatnonzero(addresses == address)
            writers, blocks = threads[here], threads[here] // self._size
            own = np.maximum(self._of_blocks[blocks], self._of_threads[writers])
            own[np.arange(len(here)), blocks] = barriers_of(stamps[here])
            before = self._last[address].clock if address in self._last else 0 * own[0]
            clocks = np.maximum.accumulate([before, *own * is_release[here, None]])
            if acquires is not None:
                self._take(writers, clocks[:-1], acquires)
            if is_release[here].any():
                old, new = (int(each[here[-1]]) for each in values)
                is_seen = np.arange(len(self._of_blocks)) == blocks[-1]
                self._last[address] = _Release(
                    clocks[-1], int(blocks[-1]), clocks[-2], old, new, is_seen
                )

    def read(self, threads: Array, addresses: Array, values: Array, acquires: bool) -> Array:
        """Atomic loads. Gives the bits that they see, where memory has `values`."""
        seen = values.copy()
        for address in self._known(addresses):
            last, here = self._last[address], np.flatnonzero(addresses == address)
            blocks = threads[here] // self._size
            is_known = self._count(threads[here], last.block) >= last.clock[last.block]
            misses = ~last.is_seen[blocks] & ~is_known & (values[here] == last.new_value)
            last.is_seen[blocks] = True
            seen[here[misses]] = last.old_value
            clocks = np.where(misses[:, None], last.old_clock, last.clock)
            self._take(threads[here], clocks, acquires)
        return seen

    def fence(self, threads: Array, acquires: bool, releases: bool) -> None:
        self._has_fenced[threads] |= releases
        if acquires:
            threads = threads[self._has_observed[threads]]
            self._take(threads, self._observed[threads], acquires=True)

    def barrier(self, blocks: Array) -> None:
        threads = np.flatnonzero(self._has_acquired)
        threads = threads[np.isin(threads // self._size, blocks)]
        np.maximum.at(self._of_blocks, threads // self._size, self._of_threads[threads])
        self._has_acquired[threads] = False
        self._has_fenced.reshape(-1, self._size)[blocks] = False

    def is_after(self, threads: Array, earlier: Array) -> Array:
        """Whether the threads are ordered after the accesses with these stamps."""
        return barriers_of(earlier) < self._count(threads, block_of(earlier))

    def _count(self, threads: Array, blocks: Array | int) -> Array:
        counts = self._of_blocks[threads // self._size, blocks]
        if self._has_acquired.any():
            return np.maximum(counts, self._of_threads[threads, blocks])
        return counts

    def _known(self, addresses: Array) -> set[int]:
        return self._last.keys() & np.unique(addresses).tolist()

    def _take(self, threads: Array, clocks: Array, acquires: bool) -> None:
        table = self._of_threads if acquires else self._observed
        table[threads] = np.maximum(table[threads], clocks)
        (self._has_acquired if acquires else self._has_observed)[threads] = True
