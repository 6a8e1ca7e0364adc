"""The rules of FuseOps in TVM's Relay, as a baseline to compare with."""

from __future__ import annotations

import heapq
from enum import IntEnum, auto

from .access import Kind, Reading
from .dataflow import Edge, Node
from .partition import Partition
from .policy import Policy


class Pattern(IntEnum):
    """Relay's classes of operators. `ANCHOR` is its "out-elementwise-fusable"."""

    ELEMENTWISE = auto()
    BROADCAST = auto()
    INJECTIVE = auto()
    REDUCTION = auto()
    ANCHOR = auto()
    OPAQUE = auto()


class PostDominator(Policy):
    """A node joins its immediate post-dominator, with all that lies between, or nothing.

    So a group has one result. A contraction takes elementwise consumers only, a reduction takes
    no consumers, and data movement joins neither.
    """

    name = "post-dominator"

    def decide(self, partition: Partition) -> None:
        self.partition = partition
        self.patterns = {node: _pattern(node) for node in partition.nodes}
        # Movement waits a round, so that a contraction has the first claim on its consumers.
        for waiting in (Pattern.INJECTIVE, Pattern.ANCHOR):
            for node in partition.nodes:
                if node.access and self.patterns[node] is not waiting and not self._joined(node):
                    reason = self._join_post_dominator(node)
                    if reason:
                        partition.reasons.update(dict.fromkeys(node.outputs, reason))

    def _joined(self, node: Node) -> bool:
        """A group ends in the post-dominator of all its other nodes."""
        return self.partition.group_of(node).last is not node

    def _join_post_dominator(self, node: Node) -> str | None:
        """Returns the reason if it cannot."""
        own = self.patterns[node]
        if own is Pattern.REDUCTION:
            return "a reduction ends its group"
        path = _path_to_post_dominator(node, self.partition.limits.operations)
        if isinstance(path, str):
            return path
        *between, sink = [self.patterns[self.partition.group_of(each).last] for each in path]
        edges = [_edge_pattern(edge) for each in (node, *path[:-1]) for edge in each.outputs]
        worst_edge, worst_between, worst_sink = _ALLOWED[own]
        if max(edges) > worst_edge or max(between, default=0) > worst_between or sink > worst_sink:
            blocker = max(*edges, *between, sink).name.lower()
            return f"the {own.name.lower()} pattern does not fuse into the {blocker} pattern"
        if not self.partition.merge(node, *path):
            return self.partition.obstacle(node, *path)
        if own is Pattern.ANCHOR:
            self.patterns[self.partition.group_of(node).last] = own
        return None


# For each pattern, the worst that it accepts: on an edge, on the way, and at the post-dominator.
_ALLOWED = {
    Pattern.ELEMENTWISE: (Pattern.REDUCTION, Pattern.INJECTIVE, Pattern.ANCHOR),
    Pattern.BROADCAST: (Pattern.REDUCTION, Pattern.INJECTIVE, Pattern.ANCHOR),
    Pattern.INJECTIVE: (Pattern.INJECTIVE, Pattern.INJECTIVE, Pattern.INJECTIVE),
    Pattern.ANCHOR: (Pattern.ELEMENTWISE, Pattern.BROADCAST, Pattern.BROADCAST),
}

_PATTERNS = {
    Kind.ELEMENTWISE: Pattern.BROADCAST,
    Kind.REDUCTION: Pattern.REDUCTION,
    Kind.CONTRACTION: Pattern.ANCHOR,
}


def _pattern(node: Node) -> Pattern:
    if not node.access:
        return Pattern.OPAQUE
    if node.access.kind is Kind.VIEW and node.inputs[0].read.how is Reading.REPEATED:
        return Pattern.BROADCAST
    return _PATTERNS.get(node.access.kind, Pattern.INJECTIVE)


def _edge_pattern(edge: Edge) -> Pattern:
    pattern = _pattern(edge.consumer)
    in_place = pattern is Pattern.BROADCAST and edge.read.how is Reading.IN_PLACE
    return Pattern.ELEMENTWISE if in_place else pattern


def _path_to_post_dominator(node: Node, limit: int | None) -> list[Node] | str:
    """The nodes after `node` up to the first through which all paths lead, or why there are none.

    A post-dominator beyond the limit is of no use, so a bounded walk replaces the usual tree.
    """
    path: list[Node] = []
    reached: dict[int, Node] = {}
    frontier: list[int] = []
    while frontier or not path:
        if not node.outputs:
            return "a result that nothing uses lies before the post-dominator"
        for edge in node.outputs:
            consumer = edge.consumer
            if not consumer.access:
                return f"a path to the post-dominator leads through {consumer.op.name}"
            if consumer.position not in reached:
                reached[consumer.position] = consumer
                heapq.heappush(frontier, consumer.position)
            if limit and len(reached) >= limit:
                return f"the paths to the post-dominator exceed max-depth, which is {limit}"
        node = reached[heapq.heappop(frontier)]
        path.append(node)
    return path
