"""Finding the rows that stages share: the axes that can be one loop around them all.

An axis is taken as a digit of a tensor's flat offset, `offset // stride % extent`, so that
reshapes, and with them the spelling of a model, make no difference.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .access import Link, Read
from .stages import Stage


class Row(NamedTuple):
    """A shared axis, with its stride in each stage."""

    extent: int
    strides: dict[Stage, int]


class Tie(NamedTuple):
    """A read that must stay within a row."""

    source: Stage
    reader: Stage
    read: Read


_Neighbours = dict[Stage, list[tuple[Stage, Sequence[Link]]]]


def shared_rows(stages: Sequence[Stage], ties: Iterable[Tie]) -> list[Row]:
    """The axes that reach every stage and that no tie reduces, cuts or moves across."""
    neighbours: _Neighbours = defaultdict(list)
    for source, reader, read in ties:
        neighbours[source].append((reader, read.links))
        neighbours[reader].append((source, backwards(read.links)))
    first = stages[0]
    rows: list[Row] = []
    candidates = [Row(first.size, {first: 1})] if first.size > 1 else []
    while candidates:
        row = candidates.pop()
        inner = _spread(row, neighbours)
        if inner == row.extent and all(stage in row.strides for stage in stages):
            rows.append(row)
        elif 1 < inner < row.extent:
            stride = row.strides[first]
            candidates += [
                Row(inner, {first: stride}),
                Row(row.extent // inner, {first: stride * inner}),
            ]
    return rows


def backwards(links: Iterable[Link]) -> list[Link]:
    return [Link(link.extent, link.result_stride, link.operand_stride) for link in links]


def carried(links: Iterable[Link], stride: int, extent: int) -> int | None:
    """The stride in the result of an axis of the operand, if a link holds all of it."""
    for link in links:
        inside, misfit = divmod(stride, link.operand_stride or 1)
        if inside and not misfit and link.extent % (inside * extent) == 0:
            return link.result_stride * inside
    return None


def _spread(row: Row, neighbours: _Neighbours) -> int:
    """Carry a row to all stages. Returns its extent, or else an inner part to try apart, or 1."""
    pending = list(row.strides)
    while pending:
        stage = pending.pop()
        stride = row.strides[stage]
        for neighbour, links in neighbours[stage]:
            there = carried(links, stride, row.extent)
            if there is None:
                return _inner_part(links, stride, row.extent)
            if neighbour not in row.strides:
                row.strides[neighbour] = there
                pending.append(neighbour)
            elif row.strides[neighbour] != there:
                return 1
    return row.extent


def _inner_part(links: Iterable[Link], stride: int, extent: int) -> int:
    """The extent below the first place where a link begins or ends inside the axis."""
    for link in links:
        for boundary in (link.operand_stride, link.operand_stride * link.extent):
            inner, misfit = divmod(boundary, stride)
            if not misfit and 1 < inner < extent and extent % inner == 0:
                return inner
    return 1
