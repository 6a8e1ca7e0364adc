"""Memory that knows who wrote each byte last, so that a stray or stale access is an error."""

from __future__ import annotations

import itertools

import numpy as np

from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array
from ...errors import BrazeError

NOBODY = 0
_IDENTITIES = itertools.count(1)


def _new_identity() -> np.uint32:
    return np.uint32(next(_IDENTITIES) % np.iinfo(np.uint32).max + 1)


class Memory:
    """Bytes for buffers to lie in, possibly on top of each other."""

    def __init__(self, size: int) -> None:
        self.bytes = np.zeros(size, np.uint8)
        self.writers = np.full(size, NOBODY, np.uint32)


class Buffer:
    """A flat run of elements. Without `writers`, it is complete and cannot be written."""

    def __init__(self, elements: Array, writers: Array | None = None) -> None:
        self.elements = elements.reshape(-1)
        self.writers = writers
        self.identity = _new_identity()

    @staticmethod
    def inside(memory: Memory, offset: int, size: int, dtype: DType) -> Buffer:
        """Uninitialised elements that start at a byte offset."""
        span = slice(offset, offset + size * dtype.itemsize)
        writers = memory.writers[span].reshape(size, dtype.itemsize)
        return Buffer(memory.bytes[span].view(dtype.numpy), writers)

    @staticmethod
    def alone(size: int, dtype: DType) -> Buffer:
        return Buffer.inside(Memory(size * dtype.itemsize), 0, size, dtype)

    def view(self, offset: int, size: int) -> Buffer:
        if not 0 <= offset <= self.elements.size - size:
            whole = self.elements.size
            raise BrazeError(f"{size} elements from {offset} are outside a buffer of {whole}")
        span = slice(offset, offset + size)
        part = Buffer(self.elements[span], None if self.writers is None else self.writers[span])
        part.identity = self.identity
        return part

    def forget(self) -> None:
        """Make what was written so far an error to read."""
        self.identity = _new_identity()

    def read(self, offsets: Array) -> Array:
        self._check_bounds(offsets)
        if self.writers is not None:
            writers = self.writers.take(offsets, axis=0)
            if np.count_nonzero(stale := writers != self.identity):
                offset = offsets[stale.any(axis=-1)][0]
                if writers[stale][0] == NOBODY:
                    raise BrazeError(f"element {offset} has not been written")
                raise BrazeError(f"element {offset} holds the data of another buffer")
        return self.elements[offsets]

    def write(self, offsets: Array, values: Array) -> None:
        """Where an offset repeats, the last value stays."""
        if self.writers is None:
            raise BrazeError("the buffer is read-only")
        self._check_bounds(offsets)
        self.elements.put(offsets, values)
        self.writers[offsets] = self.identity

    def read_all(self) -> Array:
        return self.read(np.arange(self.elements.size))

    def _check_bounds(self, offsets: Array) -> None:
        # As unsigned numbers, negative offsets are too large as well.
        if np.count_nonzero(outside := offsets.view(np.uint64) >= self.elements.size):
            size = self.elements.size
            raise BrazeError(f"element {offsets[outside][0]} is outside a buffer of {size}")


class WatchedBuffer(Buffer):
    """Another buffer's elements, with a note of the addresses that are written through this one."""

    def __init__(self, buffer: Buffer) -> None:
        super().__init__(buffer.elements, buffer.writers)
        self.identity = buffer.identity
        self.touched: set[int] = set()

    def write(self, offsets: Array, values: Array) -> None:
        super().write(offsets, values)
        addresses = self.elements.ctypes.data + offsets * self.elements.itemsize
        self.touched.update(addresses.reshape(-1).tolist())
