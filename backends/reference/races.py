"""Whether two CPU threads could touch one element, when at least one of them writes it.

That must not depend on the number of threads, so a thread is known by what it runs. Thread 0 runs
a serial kernel. Iteration i of an evenly shared loop of n goes to thread `floor(i / n * threads)`,
so two iterations are sure to be on one thread only if `i / n` is the same. An iteration of a
balanced loop may go to any thread. Every thread runs what lies around the parallel loops.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from xdsl.ir import BlockArgument, Operation, SSAValue

from ...dialects import loop
from ...dialects.core.locations import describe
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of
from ...dialects.loop.memory import MemoryOp
from .footprints import UNTOUCHED, Footprint, Values, footprint

_ANY_THREAD = -1.0
_MOVES = (loop.LoadOp, loop.StoreOp, loop.GatherOp, loop.ScatterOp)


class Threads(Enum):
    """Who runs a part of a program."""

    FIRST = auto()
    EVERY = auto()
    SHARES = auto()
    BALANCED = auto()


class Part(NamedTuple):
    """One run of a serial kernel, a parallel loop, an operation beside one, or a `loop.read`."""

    op: Operation
    counters: tuple[tuple[SSAValue, int], ...]
    """Those of its kernel's loops around it."""
    sizes: tuple[tuple[str, int], ...]


class Touch(NamedTuple):
    """All the reads, or all the writes, that a part makes of a buffer."""

    part: Part
    threads: Threads
    buffer: SSAValue
    writes: bool
    space: Hashable
    start: int
    stop: int
    """With `start`, the buffer's bytes in its space."""


class Race(Exception):
    """Its text says which accesses race."""


def accesses_in(op: Operation) -> dict[tuple[SSAValue, bool], list[MemoryOp]]:
    """By the kernel's argument, and whether they write. Its other buffers are a thread's own."""
    found: dict[tuple[SSAValue, bool], list[MemoryOp]] = {}
    for each in op.walk():
        if isinstance(each, _MOVES) and isinstance(each.buffer, BlockArgument):
            found.setdefault((each.buffer, not each.results), []).append(each)
    return found


class Judge:
    """Raises `Race`. It looks at single elements only where whole buffers leave a doubt."""

    def __init__(self) -> None:
        self._passed: set[Hashable] = set()

    def check_alone(self, touch: Touch) -> None:
        """A part's writes, against its own accesses to that buffer."""
        part, buffer = touch.part, touch.buffer
        is_shared = isinstance(part.op, loop.ParallelOp) or touch.threads is Threads.EVERY
        if not (touch.writes and is_shared) or (part, buffer) in self._passed:
            return
        writes = _footprint(touch)
        is_written = writes.highest != UNTOUCHED
        if touch.threads is Threads.EVERY and is_written.any():
            element = int(is_written.argmax())
            line = _line(touch, writes, element, writes.lowest[element])
            raise Race(f"all threads make the same write\n{line}")
        writer = writes.iteration(writes.lowest)
        rivals = [(touch, writes)]
        if (buffer, False) in accesses_in(part.op):
            rivals.append((reading := touch._replace(writes=False), _footprint(reading)))
        for rival, found in rivals:
            for stamps in (found.highest, found.lowest):
                clashes = is_written & (found.highest != UNTOUCHED)
                clashes &= found.iteration(stamps) != writer
                if clashes.any():
                    at = int(clashes.argmax())
                    pair = [(touch, writes, at, writes.lowest[at]), (rival, found, at, stamps[at])]
                    pair.sort(key=lambda each: each[1].iteration(each[3]))
                    raise _race("in one parallel loop", pair)
        self._passed.add((part, buffer))

    def check_pair(self, earlier: Touch, later: Touch) -> None:
        """Two that no barrier separates."""
        start, stop = max(earlier.start, later.start), min(earlier.stop, later.stop)
        if (
            start >= stop
            or earlier.space != later.space
            or not (earlier.writes or later.writes)
            or earlier.threads is later.threads is Threads.FIRST
            or (earlier, later) in self._passed
        ):
            return
        # Arena memory may be used again for elements of another width.
        grain = math.gcd(_width(earlier), _width(later), earlier.start - later.start)
        sides = [(touch, _footprint(touch)) for touch in (earlier, later)]
        places = [(np.arange(start, stop, grain) - t.start) // _width(t) for t, _ in sides]
        a, b = (_owners(*side)[at] for side, at in zip(sides, places, strict=True))
        clashes = ~np.isnan(a + b) & ((a != b) | (a == _ANY_THREAD))
        if clashes.any():
            elements = [int(at[clashes.argmax()]) for at in places]
            pair = [(t, f, at, f.highest[at]) for (t, f), at in zip(sides, elements, strict=True)]
            raise _race("with no barrier between them", pair)
        self._passed.add((earlier, later))


def _width(touch: Touch) -> int:
    return spec_of(touch.buffer).dtype.itemsize


def _footprint(touch: Touch) -> Footprint:
    op, counters, sizes = touch.part
    if isinstance(op, loop.ReadOp):
        return Footprint((), 1, np.array([0]), np.array([0]), False)
    accesses = accesses_in(op)[touch.buffer, touch.writes]
    return footprint(op, accesses, Values(dict(counters), dict(sizes)))


def _owners(touch: Touch, found: Footprint) -> Array:
    """For each element `i / n` of its one thread, `_ANY_THREAD`, or NaN if it is not touched."""
    owners = np.full(found.highest.shape, 0.0 if touch.threads is Threads.FIRST else _ANY_THREAD)
    if found.follows_data:  # It may be anywhere in the buffer.
        return owners
    if touch.threads is Threads.SHARES:
        low, high = found.iteration(found.lowest), found.iteration(found.highest)
        owners = np.where(low == high, low / max(found.iterations, 1), owners)
    return np.where(found.highest == UNTOUCHED, np.nan, owners)


def _race(place: str, pair: Sequence[tuple[Touch, Footprint, int, int]]) -> Race:
    first, second = ("write" if touch.writes else "read" for touch, *_ in pair)
    return Race("\n".join([f"a {second} after a {first}, {place}", *(_line(*e) for e in pair)]))


def _line(touch: Touch, found: Footprint, element: int, stamp: int) -> str:
    op, who = touch.part.op, "thread 0" if touch.threads is Threads.FIRST else "every thread"
    action, what = "writes" if touch.writes else "reads", "its operand"
    if isinstance(op, loop.ParallelOp):
        who = "some iteration" if stamp == UNTOUCHED else f"iteration {found.iteration(stamp)}"
    if stamp == UNTOUCHED:  # Only other indices in the data would reach the element.
        action = "may write" if touch.writes else "may read"
    if isinstance(touch.buffer, BlockArgument) and found.accesses:
        kernel = touch.buffer.block.parent_op()
        assert isinstance(kernel, loop.KernelOp)
        op = found.access(stamp)
        what = f"argument {touch.buffer.index} of @{kernel.symbol_name}"
    place = f" at {describe(op.location)}" if describe(op.location) else ""
    return f"  {who} {action} element {element} of {what}, by {op.name}{place}"
