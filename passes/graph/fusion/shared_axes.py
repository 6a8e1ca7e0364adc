"""Finding the axes that stages share, which can be one loop nest around them all.

An axis is taken as a digit of a tensor's flat offset, `offset // stride % extent`, so that
reshapes, and with them the spelling of a model, make no difference. The search starts with all of
one stage as a single axis, and carries it along each read to the other stages. Where a read passes
only part of the axis, it is cut there and both parts are tried.

In `x / sum(x, axis=1)` with `x` of 8 by 100, the axis of 800 is cut into 8 with stride 100 and 100
with stride 1. The first reaches the sums, with stride 1, and is shared. The second is reduced.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from .access import Link, Read
from .stages import Stage

# Dividing by a sum, such as `n - 2`, takes a round for each time that it is a factor.
DIVISION_ROUNDS = 4


class Axis(NamedTuple):
    """A shared axis, with its stride in each stage."""

    extent: Size
    strides: dict[Stage, Size]


class Use(NamedTuple):
    """One stage's read of another."""

    source: Stage
    reader: Stage
    read: Read


_Neighbours = dict[Stage, list[tuple[Stage, tuple[Link, ...]]]]


def shared_axes(stages: Sequence[Stage], uses: Iterable[Use]) -> list[Axis]:
    """The axes that reach every stage and that no use reduces, cuts or moves across."""
    neighbours: _Neighbours = defaultdict(list)
    for source, reader, read in uses:
        neighbours[source].append((reader, read.links))
        neighbours[reader].append((source, backwards(read.links)))
    first = stages[0]
    shared: list[Axis] = []
    candidates = [Axis(first.size, {first: 1})] if first.size not in (0, 1) else []
    while candidates:
        axis = candidates.pop()
        inner = _spread(axis, neighbours)
        if inner == axis.extent and all(stage in axis.strides for stage in stages):
            shared.append(axis)
        elif inner not in (1, axis.extent) and (outer := _quotient(axis.extent, inner)):
            stride = axis.strides[first]
            candidates += [Axis(inner, {first: stride}), Axis(outer, {first: stride * inner})]
    return shared


def backwards(links: Iterable[Link]) -> tuple[Link, ...]:
    return tuple(Link(link.extent, link.result_stride, link.operand_stride) for link in links)


@lru_cache(maxsize=4096)
def carried(links: tuple[Link, ...], stride: Size, extent: Size) -> Size | None:
    """The stride in the result of an axis of the operand, if a link holds all of it."""
    for link in links:
        inside = _quotient(stride, link.operand_stride)
        if inside and _quotient(link.extent, inside * extent):
            return link.result_stride * inside
    return None


def _spread(axis: Axis, neighbours: _Neighbours) -> Size:
    """Carry an axis to all stages. Returns its extent, or else an inner part to try apart, or 1."""
    pending = list(axis.strides)
    while pending:
        stage = pending.pop()
        stride = axis.strides[stage]
        for neighbour, links in neighbours[stage]:
            there = carried(links, stride, axis.extent)
            if there is None:
                return _inner_part(links, stride, axis.extent)
            if neighbour not in axis.strides:
                axis.strides[neighbour] = there
                pending.append(neighbour)
            elif axis.strides[neighbour] != there:
                return 1
    return axis.extent


def _inner_part(links: Iterable[Link], stride: Size, extent: Size) -> Size:
    """The extent below the first place where a link begins or ends inside the axis."""
    for link in links:
        for boundary in (link.operand_stride, link.operand_stride * link.extent):
            inner = _quotient(boundary, stride)
            if inner and inner not in (1, extent) and _quotient(extent, inner):
                return inner
    return 1


def _quotient(size: Size, divisor: Size) -> Size:
    """`size / divisor` if that is whole whatever the open sizes are, and otherwise 0."""
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor if divisor and size % divisor == 0 else 0
    quotient: Size = 0
    for _ in range(DIVISION_ROUNDS if divisor != 0 else 0):
        part, size = expr.divide(size, divisor)
        quotient += part
        if size == 0:
            return quotient
    return 0
