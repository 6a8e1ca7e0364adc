"""Legality: which nodes may share a group. No policy can get past these rules.

A merge must keep the limits and make no cycle. With `a -> b -> c` and `a -> c`, the group `{a, c}`
would both feed `b` and wait for it. To find such a path quickly, each group has a level that never
falls along an edge, so only groups between the levels of those being merged need to be searched.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from ...analysis.cost import CostModel
from .dataflow import Edge, Node, arguments_of

# The edges that a search for a cycle may follow for each group merged. It keeps fusion linear.
SEARCH_BUDGET = 500


class Limits(NamedTuple):
    """What a group of several operations may hold. `None` is no limit."""

    operations: int | None = None
    arguments: int | None = None


@dataclass(eq=False, slots=True)
class Group:
    """Nodes that are compiled together, and the edges to and from each neighbouring group."""

    nodes: list[Node]
    last: Node
    level: int
    producers: dict[Group, list[Edge]] = field(default_factory=dict, repr=False)
    consumers: dict[Group, list[Edge]] = field(default_factory=dict, repr=False)

    def edges_with(self, other: Group) -> list[Edge]:
        return self.producers.get(other) or self.consumers.get(other) or []


class _Placement(NamedTuple):
    """The level for a merged group, and the other groups that must move to it."""

    level: int
    moved: Collection[Group]


class Partition:
    """The nodes of a block in groups, each alone at first, that never form a cycle."""

    def __init__(self, nodes: list[Node], limits: Limits, costs: CostModel | None = None) -> None:
        self.nodes = nodes
        self.limits = limits
        self.costs = costs or CostModel()
        """The cost model of the module's target, for a policy to ask."""
        self.reasons: dict[Edge, str] = {}
        """Why a policy left an edge unfused, for the remarks."""
        self._groups = [Group([node], node, node.position) for node in nodes]
        for consumer in self._groups:
            for edge in consumer.last.inputs:
                if edge.producer:
                    _add_edges(self.group_of(edge.producer), consumer, [edge])
            for node in consumer.last.after:
                _add_edges(self.group_of(node), consumer, [])

    def group_of(self, node: Node) -> Group:
        return self._groups[node.position]

    def obstacle(self, *nodes: Node | None) -> str | None:
        """Why the groups of these nodes cannot become one, if they cannot."""
        if None in nodes:
            return "no operation computes an input or a constant"
        outcome = self._place(self._groups_of(nodes))
        return outcome if isinstance(outcome, str) else None

    def merge(self, *nodes: Node | None) -> bool:
        """Make one group of the groups of these nodes, if that is legal.

        `None`, the producer of an input or a constant, joins nothing.
        """
        if None in nodes:
            return False
        groups = self._groups_of(nodes)
        outcome = self._place(groups)
        if isinstance(outcome, str):
            return False
        # Union by size: the smaller groups move, so no node moves more than log n times.
        kept = max(groups, key=_weight)
        for group in groups:
            if group is not kept:
                self._absorb(kept, group)
        for group in (kept, *outcome.moved):
            group.level = outcome.level
        return True

    def in_order(self) -> list[Group]:
        """Every group after those that it reads, and otherwise where its last node stood."""
        waiting = {group: len(group.producers) for group in self._groups}
        ready = sorted(group.last.position for group, count in waiting.items() if not count)
        ordered: list[Group] = []
        while ready:
            group = self._groups[heapq.heappop(ready)]
            ordered.append(group)
            for consumer in group.consumers:
                waiting[consumer] -= 1
                if not waiting[consumer]:
                    heapq.heappush(ready, consumer.last.position)
        return ordered

    def _groups_of(self, nodes: Iterable[Node | None]) -> dict[Group, None]:
        return {self._groups[node.position]: None for node in nodes if node}

    def _place(self, groups: dict[Group, None]) -> _Placement | str:
        if len(groups) == 1:
            return _Placement(next(iter(groups)).level, ())
        count = 0
        for group in groups:
            if not group.last.access:
                return f"nothing can be fused with a {group.last.op.name}"
            count += len(group.nodes)
        most_operations, most_arguments = self.limits
        if most_operations and count > most_operations:
            return f"the group would have {count} operations, and max-depth is {most_operations}"
        if most_arguments:
            count = len(arguments_of([node for group in groups for node in group.nodes]))
            if count > most_arguments:
                return f"the group would have {count} arguments, and max-args is {most_arguments}"
        # Either search finds a cycle if there is one. They take turns, as one may end far sooner.
        backward = _search(groups, attrgetter("producers"), -1)
        forward = _search(groups, attrgetter("consumers"), 1)
        for _ in range(SEARCH_BUDGET * len(groups)):
            if outcome := next(backward) or next(forward):
                return outcome
        return "too much lies between the groups to rule out a cycle"

    def _absorb(self, kept: Group, gone: Group) -> None:
        for node in gone.nodes:
            self._groups[node.position] = kept
        kept.nodes += gone.nodes
        if gone.last.position > kept.last.position:
            kept.last = gone.last
        for producer, edges in gone.producers.items():
            del producer.consumers[gone]
            _add_edges(producer, kept, edges)
        for consumer, edges in gone.consumers.items():
            del consumer.producers[gone]
            _add_edges(kept, consumer, edges)


def _weight(group: Group) -> int:
    return len(group.nodes) + len(group.producers) + len(group.consumers)


def _add_edges(producer: Group, consumer: Group, edges: list[Edge]) -> None:
    if producer is not consumer:
        fewer, more = sorted((edges, producer.consumers.get(consumer, [])), key=len)
        more += fewer
        producer.consumers[consumer] = consumer.producers[producer] = more


def _search(
    groups: Collection[Group], neighbours: Callable[[Group], Iterable[Group]], direction: int
) -> Iterator[_Placement | str | None]:
    """Look for a path that leaves the groups and comes back. Yields `None` for each edge."""
    *stack, farthest = sorted(groups, key=lambda group: group.level * direction)
    level = farthest.level
    if stack[-1].level == level:
        stack.append(farthest)
    reached: set[Group] = set()
    while stack:
        group = stack.pop()
        for neighbour in neighbours(group):
            if neighbour in groups:
                if group in reached:
                    yield "another group lies on a path between them, which would make a cycle"
                continue
            if neighbour not in reached and (level - neighbour.level) * direction >= 0:
                reached.add(neighbour)
                stack.append(neighbour)
            yield None
    yield _Placement(level, reached)
