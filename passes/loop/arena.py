"""Giving offsets to blocks of memory, so that those in use at the same time do not overlap."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size

# The search for a place gives up after this many gaps that are too small, or slots that do not
# fit, and takes new memory. That keeps planning near-linear however ragged the free space is.
_MAX_TRIES = 64


class Request(NamedTuple):
    """`size` units of memory, from step `first` to step `last`, both included."""

    size: Size
    first: int
    last: int


def place(requests: Sequence[Request]) -> list[Size]:
    """An offset for each request.

    Only sizes with a common open factor can be compared, such as `@n * 6` and `@n * 24`. Each such
    family is placed by its numbers, in a zone of its own. An offset is then a sum with a few terms
    for each family, however many requests there are.
    """
    families: dict[Size, list[int]] = defaultdict(list)
    for position, request in enumerate(requests):
        families[_factored(request.size)[1]].append(position)
    offsets: list[Size] = [0] * len(requests)
    zones: list[Request] = []
    for unit, positions in families.items():
        members = [requests[position] for position in positions]
        counts = [_factored(member.size)[0] for member in members]
        starts = _place_numbers(counts, members)
        for position, start in zip(positions, starts, strict=True):
            offsets[position] = unit * start
        height = max(start + count for start, count in zip(starts, counts, strict=True))
        first, last = min(m.first for m in members), max(m.last for m in members)
        zones.append(Request(unit * height, first, last))
    for positions, base in zip(families.values(), _place_slots(zones), strict=True):
        for position in positions:
            offsets[position] += base
    return offsets


def _factored(size: Size) -> tuple[int, Size]:
    """The greatest number that divides a size, and what is left."""
    count = math.gcd(*expr.terms_of(size).values())
    return count, size // count if count else 1


def _place_numbers(sizes: Sequence[int], lifetimes: Sequence[Request]) -> list[int]:
    """The largest first, each in the lowest gap that stays free for the whole of its life."""
    # Only the moments when a life begins matter: two that overlap share one of those.
    moments = sorted({life.first for life in lifetimes})
    timeline = _Timeline(len(moments))
    offsets = [0] * len(sizes)
    for position in sorted(range(len(sizes)), key=lambda p: (-sizes[p], lifetimes[p].first)):
        _, first, last = lifetimes[position]
        if sizes[position]:
            start, stop = bisect_left(moments, first), bisect_right(moments, last)
            offsets[position] = timeline.reserve(start, stop, sizes[position])
    return offsets


def _place_slots(requests: Sequence[Request]) -> list[Size]:
    """Offsets for open sizes, in slots that lie end to end.

    A request reuses a free slot if it is known which of the two is larger, and the slot may grow.
    """
    sizes: list[Size] = []
    busy_until: list[int] = []
    slots = [0] * len(requests)
    for position in sorted(range(len(requests)), key=lambda p: requests[p].first):
        size, first, last = requests[position]
        recent = range(len(sizes))[-_MAX_TRIES:]
        free = (slot for slot in recent if busy_until[slot] < first)
        slot = next((slot for slot in free if _comparable(sizes[slot], size)), len(sizes))
        if slot == len(sizes):
            sizes.append(size)
            busy_until.append(last)
        sizes[slot], busy_until[slot], slots[position] = expr.maximum(sizes[slot], size), last, slot
    bases: list[Size] = [0] * len(sizes)
    end: Size = 0
    for slot in sorted(range(len(sizes)), key=lambda slot: not isinstance(sizes[slot], int)):
        bases[slot], end = end, end + sizes[slot]
    return [bases[slot] for slot in slots]


def _comparable(a: Size, b: Size) -> bool:
    return expr.is_at_most(a, b) or expr.is_at_most(b, a)


class _Spans:
    """A set of addresses, as the sorted edges of its runs: start, stop, start, stop and so on."""

    def __init__(self) -> None:
        self.edges: list[int] = []

    def add(self, start: int, stop: int) -> None:
        low, high = bisect_left(self.edges, start), bisect_right(self.edges, stop)
        self.edges[low:high] = [edge for edge, at in ((start, low), (stop, high)) if at % 2 == 0]

    def step_over(self, start: int, size: int) -> int:
        """`start` if that many addresses are free there, or else the end of the run in the way."""
        at = bisect_right(self.edges, start)
        if at % 2 == 0 and (at == len(self.edges) or start + size <= self.edges[at]):
            return start
        return self.edges[at | 1]


class _Timeline:
    """The addresses that are taken at each moment, as a segment tree over time.

    Node 1 is the whole time, the halves of node n are 2n and 2n + 1, and the leaves are moments.
    """

    def __init__(self, moments: int) -> None:
        self.leaves = 1 << (moments - 1).bit_length()
        self.throughout: dict[int, _Spans] = defaultdict(_Spans)
        self.sometime: dict[int, _Spans] = defaultdict(_Spans)

    def reserve(self, start: int, stop: int, size: int) -> int:
        """Take `size` addresses from moment `start` to just before `stop`, and give the first."""
        inside = list(self._nodes(start, stop))
        ends = (start + self.leaves, stop - 1 + self.leaves)
        above = {leaf >> up for leaf in ends for up in range(1, leaf.bit_length())}
        taken = [self.sometime[node] for node in inside] + [self.throughout[n] for n in above]
        offset = _lowest_gap([spans for spans in taken if spans.edges], size)
        for node in inside:
            self.throughout[node].add(offset, offset + size)
        for node in above.union(inside):
            self.sometime[node].add(offset, offset + size)
        return offset

    def _nodes(self, start: int, stop: int) -> Iterator[int]:
        """The fewest nodes that make up a span of time."""
        low, high = start + self.leaves, stop + self.leaves
        while low < high:
            if low % 2:
                yield low
            if high % 2:
                yield high - 1
            low, high = (low + 1) // 2, high // 2


def _lowest_gap(taken: Sequence[_Spans], size: int) -> int:
    offset = 0
    for _ in range(_MAX_TRIES):
        tried = offset
        for spans in taken:
            offset = spans.step_over(offset, size)
        if offset == tried:
            return offset
    return max(spans.edges[-1] for spans in taken)
