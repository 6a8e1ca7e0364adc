"""Cutting a region that exceeds the limits into groups, where few values are live.

The region is put in depth-first order and cut into stretches that each fit. A value that is live
across a cut must be stored, so each cut goes where the fewest are. With a limit of 15, a chain of
diamonds of 11 operations is cut between the diamonds, where one value is live, and not inside one.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from operator import attrgetter

from xdsl.ir import SSAValue

from .dataflow import Node, is_stored
from .partition import Limits


def cut_to_fit(region: list[Node], limits: Limits) -> Iterator[list[Node]]:
    """The pieces are stretches of one topological order, so they form no cycle."""
    if _longest_fit(region, 0, limits) == len(region):
        yield region
        return
    nodes = _depth_first(region)
    live = _live_counts(nodes)

    def narrowest(first: int, last: int) -> int:
        return min(range(last, first - 1, -1), key=live.__getitem__)

    start = 0
    while start < len(nodes):
        farthest = _longest_fit(nodes, start, limits)
        end, halfway = narrowest(start + 1, farthest), (start + farthest + 1) // 2
        # A short group is worth it only if that keeps what follows, such as a diamond, whole.
        if end < halfway and live[narrowest(end + 1, _longest_fit(nodes, end, limits))] > live[end]:
            end = narrowest(halfway, farthest)
        yield nodes[start:end]
        start = end


def _longest_fit(nodes: list[Node], start: int, limits: Limits) -> int:
    """How far a group that begins at `start` can grow before it first exceeds a limit."""
    end = min(start + (limits.operations or len(nodes)), len(nodes))
    if limits.arguments:
        inside: set[Node] = set()
        arguments: set[SSAValue] = set()
        for position in range(start, end):
            inside.add(nodes[position])
            outside = (edge.value for edge in nodes[position].inputs if edge.producer not in inside)
            arguments.update(filter(is_stored, outside))
            if len(arguments) > limits.arguments:
                return max(position, start + 1)
    return end


def _depth_first(region: list[Node]) -> list[Node]:
    """An order that finishes one branch before it starts another, the longest first."""
    depths: dict[Node, int] = {}
    producers: dict[Node, list[Node]] = {}
    for node in sorted(region, key=attrgetter("position")):
        inside = [each for edge in node.inputs if (each := edge.producer) and each in depths]
        producers[node] = sorted(reversed(inside), key=depths.__getitem__)
        depths[node] = depths[producers[node][-1]] + 1 if inside else 0
    read = {producer for each in producers.values() for producer in each}
    stack = [node for node in reversed(producers) if node not in read]
    ordered: dict[Node, None] = {}
    while stack:
        if pending := producers[stack[-1]]:
            stack.append(pending.pop())
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def _live_counts(nodes: list[Node]) -> list[int]:
    """For each place between nodes, the tensors that are touched both before and after it."""
    first: dict[SSAValue, int] = {}
    last: dict[SSAValue, int] = {}
    for position, node in enumerate(nodes):
        for value in (*filter(is_stored, node.op.operands), *node.op.results):
            first.setdefault(value, position)
            last[value] = position
    changes = [0] * (len(nodes) + 1)
    for value, position in first.items():
        changes[position + 1] += 1
        changes[last[value] + 1] -= 1
    return list(accumulate(changes))
