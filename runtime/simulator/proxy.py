"""Finds shared memory that `wgmma` reads with no `fence.proxy.async` since it was written.

`wgmma` reads by another path than ordinary accesses, which PTX calls the async proxy. The fence
must lie on the way from the write to the read, on either side of the barrier between them:

    write, fence by the writer, barrier, wgmma
    write, barrier, fence by the readers, wgmma

A clock ticks at each fence and barrier. Each word keeps the time of its last write, and its writer.
A `cp.async` writes when it is waited for.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from .types import Array

_WORD = 4
_THREAD_BITS = 10


class ProxyFences:
    """Of one batch. Threads go by their numbers in it."""

    def __init__(self, blocks: int, size: int):
        self._now, self._size = 0, size
        self._writes: dict[Hashable, Array] = {}
        """For each word of each buffer, the time and the writer's number in its block."""
        self._barrier = np.zeros(blocks, np.int64)
        """The time of each block's last barrier."""
        self._own, self._all, self._published = np.zeros((3, blocks * size), np.int64)
        """For each thread, the time before which: it has fenced its own writes; it has fenced
        those of its whole block; and its writes are fenced for its whole block."""

    def write(self, buffer: Hashable, nbytes: int, index: Array, size: int, threads: Array) -> None:
        """`index` counts in units of `size` bytes, in a buffer of `nbytes`."""
        if buffer not in self._writes:
            self._writes[buffer] = np.zeros(nbytes // _WORD, np.int64)
        if size < _WORD:
            index, size = index // (_WORD // size), _WORD
        marks = (self._now << _THREAD_BITS) + threads % self._size
        self._writes[buffer].reshape(-1, size // _WORD)[index] = marks[:, None]

    def fence(self, threads: Array) -> None:
        self._now += 1
        self._own[threads] = self._now
        self._all[threads] = self._barrier[threads // self._size]

    def barrier(self, blocks: Array) -> None:
        self._now += 1
        self._barrier[blocks] = self._now
        own, all_ = (times.reshape(-1, self._size)[blocks] for times in (self._own, self._all))
        published = np.maximum(own, all_.max(axis=1, keepdims=True))
        self._published.reshape(-1, self._size)[blocks] = published

    def unfenced(self, buffer: Hashable, index: Array, size: int, threads: Array) -> Array:
        """For each read of written memory, the thread whose write lacks a fence, or -1."""
        marks = self._writes[buffer].reshape(-1, size // _WORD).take(index, axis=0)
        writers = (threads - threads % self._size)[:, None] + (marks & (1 << _THREAD_BITS) - 1)
        fenced = np.maximum(self._published.take(writers), self._all.take(threads)[:, None])
        is_late = marks >> _THREAD_BITS >= fenced
        return np.where(is_late, writers, -1).max(axis=1) if is_late.any() else np.full(1, -1)
