"""A compiled model as plain data, and the convention by which its code is called.

An entry point is `void entry(int64_t *frame, int64_t thread, int64_t threads)`, and each of the
threads calls it with the same frame.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from ...dialects.core.sizes.expr import Size
from ..signature import Signature
from .processors import Processor
from .storage import Block


class Frame(IntEnum):
    """The words of a frame. Saved models rely on them, so none may ever change its meaning."""

    ERROR = 0
    """Starts as 0. A failed requirement leaves its message's number, counting from 1.

    The runtime makes it negative when it stops a run.
    """
    ARENA = 1
    PRIVATE = 2
    """Thread 0's private area. The others follow, `PRIVATE_BYTES` apart."""
    PRIVATE_BYTES = 3
    STATICS = 4
    """A table with the address of each constant and global."""
    BARRIER = 5
    """An `int64_t barrier(int64_t threads)`, called only if there are several threads.

    It gives the number of threads from then on, which may be less. The others return at once.
    In a run that was stopped it gives 0.
    """
    SIZES = 6
    """A table with the value of each open size."""
    CLAIM = 7
    """An `int64_t claim(thread, threads, range)` for balanced loops, if there are several threads.

    A thread passes its own range, `first << 24 | stop`, and then -1. Each call gives a range to
    run, and 0 when there is none.
    """
    POLL = 8
    """0, or an `int64_t poll(frame)` that each thread calls now and then in a long run.

    Unless it gives 0 the run was stopped, and the thread returns without reaching another barrier.
    """
    CALLER = 9
    """The runtime's own, for `poll`."""
    BUFFERS = 12
    """From here on, the address of each input and then of each output. The words before it that
    have no name are 0, and are kept for later releases.

    If the signature has `data_sizes`, a table with a word for each follows the outputs. The run
    leaves their values there, and has stopped early if one exceeds its capacity.
    """


@dataclass(frozen=True)
class Weights:
    """Constants and globals, in one block."""

    memory: Block
    filled: int
    """The leading bytes that hold data. The rest are globals that `@init` has yet to write."""
    offsets: Mapping[int, int]
    """By each one's place in the frame's table of statics."""


@dataclass(frozen=True)
class Entry:
    """`@main` or `@init`, with all that it calls."""

    symbol: str
    objects: Sequence[bytes]
    """Position-independent object files, which define the symbol and need each other."""
    is_parallel: bool
    calls: int
    arena_ends: Sequence[Size]
    """Where its buffers end, in bytes. The arena must hold the greatest."""
    private_ends: Sequence[Size]
    weights: Weights
    """All that `@main` uses, or what `@init` uses besides, which goes when it has run."""
    thread_slacks: Sequence[Size] = (0,)
    """A call whose sizes make all of these negative has no work for a second thread."""


@dataclass(frozen=True)
class Program:
    processor: Processor
    signature: Signature
    main: Entry
    init: Entry | None
    symbols: Sequence[str]
    messages: Sequence[str]

    @property
    def nbytes(self) -> int:
        """Of its code and weights."""
        return sum(map(len, self.main.objects)) + self.main.weights.filled
