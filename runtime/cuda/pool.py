"""The memory of the outputs that stay on the GPU. Allocating it for each call takes far too long.

A block comes back when the last reference to its array has gone. If another library has seen it,
that library may still have work on it queued, on a stream that nobody has told us of. So before
such a block is used again, the pool waits for the whole GPU, as freeing the memory would have.
"""

from __future__ import annotations

import weakref
from contextlib import suppress
from dataclasses import dataclass

from ...errors import BrazeError
from .device import ALIGNMENT, Allocation, Device

# Sizes are rounded up to this many leading bits, so a block wastes at most an eighth.
_SIZE_BITS = 4
# The driver hands out memory in pieces of 2 MiB. Small blocks are cut from one allocation.
_SLAB_BYTES = 2**21
_MOST_IN_A_SLAB = 32
# Of each size, the pool keeps the blocks of two calls, or this much if that is more.
_SHELF_BYTES = 2**26
# When it needs a new block and more than this lies idle in other sizes, it frees that.
_MOST_IDLE_BYTES = 2**29


@dataclass(eq=False, slots=True)
class Block:
    memory: Allocation
    address: int
    is_shared: bool = False
    """Whether another library has been given its address."""
    shared_until: int = -1
    """The number of the first wait that began after that library let go of it."""


class _Waits:
    """Those for the whole GPU. One serves all blocks that came back before it began."""

    begun = ended = 0


class Shelf:
    """The blocks of one size. Any thread may give one back at any time."""

    def __init__(self, nbytes: int, capacity: int, waits: _Waits) -> None:
        self.nbytes, self.capacity, self._waits = nbytes, capacity, waits
        self.free: list[Block] = []
        self.lent: set[Block] = set()
        """Without this, the garbage collector would free a block whose array is in a cycle."""

    def give_back(self, block: Block) -> None:
        if block.is_shared:
            block.is_shared, block.shared_until = False, self._waits.begun
        self.lent.discard(block)
        if len(self.free) < self.capacity:
            self.free.append(block)


class Pool:
    """One model's, for one thread at a time. A device that checks bounds reuses nothing."""

    def __init__(self, device: Device, outputs: int) -> None:
        self._device, self._outputs, self._waits = device, outputs, _Waits()
        self._shelves: dict[int, Shelf] = {}
        weakref.finalize(self, _close, self._shelves)

    def shelf(self, nbytes: int) -> Shelf:
        if self._device.checks_bounds:
            return Shelf(nbytes, 0, self._waits)
        step = max(1 << max(nbytes.bit_length() - _SIZE_BITS, 0), ALIGNMENT)
        nbytes = max(nbytes + -nbytes % step, ALIGNMENT)
        if nbytes not in self._shelves:
            capacity = max(2 * self._outputs, _SHELF_BYTES // nbytes)
            self._shelves[nbytes] = Shelf(nbytes, capacity, self._waits)
        return self._shelves[nbytes]

    def take(self, shelf: Shelf) -> Block:
        """The caller must give it back to the shelf."""
        if not shelf.free:
            self._fill(shelf)
        block, waits = shelf.free.pop(), self._waits
        if block.shared_until >= waits.ended:
            waits.begun += 1
            self._device.synchronize_all()
            waits.ended = waits.begun
        shelf.lent.add(block)
        return block

    def _fill(self, shelf: Shelf) -> None:
        idle = sum(each.nbytes * len(each.free) for each in self._shelves.values())
        if idle <= _MOST_IDLE_BYTES:
            count = min(_SLAB_BYTES // max(shelf.nbytes, 1), _MOST_IN_A_SLAB, shelf.capacity)
            with suppress(BrazeError):
                return self._allocate(shelf, max(count, 1))
        for each in self._shelves.values():
            each.free.clear()
        self._allocate(shelf, 1)

    def _allocate(self, shelf: Shelf, count: int) -> None:
        memory = self._device.allocate(count * shelf.nbytes)
        shelf.free += [Block(memory, memory.address + n * shelf.nbytes) for n in range(count)]


def _close(shelves: dict[int, Shelf]) -> None:
    """An array that outlives its model keeps only its own block."""
    for shelf in shelves.values():
        shelf.capacity = 0
        shelf.free.clear()
