"""Finds the buffers that addresses lead to, and checks their bounds and alignment."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .access import Kind, ThreadsAccess
from .memory import ALLOCATION_BITS, VARIABLE_BITS, WINDOW, Buffer
from .threads import Threads
from .types import Array


def each_buffer(
    threads: Threads,
    space: str | None,
    kind: Kind,
    address: Array,
    size: int,
    action: Callable[[ThreadsAccess, Sequence[Array]], Sequence[Array]],
    values: Sequence[Array] = (),
) -> Sequence[Array]:
    """Do the action on every buffer that is addressed, and put its results together."""
    results: list[Array] = []
    for mask, access in _locate(threads, space, kind, address, size):
        if mask is None:
            return action(access, values)
        parts = action(access, [threads.flat(value)[None, mask] for value in values])
        results = results or [np.empty(threads.shape, part.dtype) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result.reshape(-1)[mask] = part[0]
    return results


def _locate(
    threads: Threads, space: str | None, kind: Kind, address: Array, size: int
) -> list[tuple[Array | None, ThreadsAccess]]:
    """An access for each buffer that is addressed, with a mask of its threads if there are several.

    `space` is None for a generic address.
    """
    lowest, highest = int(address.min()), int(address.max())
    buffer, start, bits = _buffer_at(threads, space, lowest)
    if buffer is None:
        message = (
            f"out-of-bounds {kind} at {lowest % 2**64:#x}, where no {space or 'such'} memory is"
        )
        raise threads.fault(message, address == lowest)
    if lowest >> bits != highest >> bits:
        here = address >> bits == lowest >> bits
        return [
            (mask if inner is None else _within(mask, inner), access)
            for mask in (threads.flat(here), threads.flat(~here))
            for inner, access in _locate(
                threads.picked(mask), space, kind, threads.flat(address)[None, mask], size
            )
        ]
    access = ThreadsAccess(threads, buffer, kind, address - start, size)
    nbytes = buffer.layout.nbytes
    if lowest < start or highest - start + size > nbytes:
        raise access.fault("out-of-bounds", (access.offset < 0) | (access.offset + size > nbytes))
    if np.bitwise_or.reduce(address, axis=None) % size:
        raise access.fault("misaligned", address % size != 0)
    if kind != "load" and buffer.layout.owner == "launch" and buffer.layout.space != "global":
        raise access.fault("read-only:", address == lowest)
    return [(None, access)]


def _buffer_at(threads: Threads, space: str | None, address: int) -> tuple[Buffer | None, int, int]:
    """The buffer, the address of its start, and the bits of an address within its region."""
    memory, window = threads.batch.memory, 0 if space else WINDOW
    if address >> ALLOCATION_BITS:
        buffer, bits, window = (
            memory.allocations.get(address >> ALLOCATION_BITS),
            ALLOCATION_BITS,
            0,
        )
    else:
        buffer, bits = memory.variable(address - window >> VARIABLE_BITS), VARIABLE_BITS
    if buffer is None or space not in (None, buffer.layout.space):
        return None, 0, 0
    return buffer, buffer.layout.address + window, bits


def _within(mask: Array, inner: Array) -> Array:
    narrowed = mask.copy()
    narrowed[mask] = inner
    return narrowed
