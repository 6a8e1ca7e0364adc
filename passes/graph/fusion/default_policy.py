"""The default policy: the largest groups that are still one good kernel.

It first joins elementwise neighbours, which always pays. It then tries every other edge in order,
and merges the regions at its ends unless one_kernel.py objects. Regions grow without regard to
`--max-depth` and `--max-args`, and cuts.py cuts them to fit at the end.

In `softmax(tanh(x) @ w)`, the `tanh` stays alone, as a contraction's operand. The softmax becomes
one region, and joins the matmul if the cost model finds that faster for these sizes.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator

from xdsl.ir import SSAValue

from ....dialects.core.types.values import spec_of
from ....dialects.graph import CastOp, ReduceOp
from ...lowering.to_te import is_wide_concat
from .access import Kind, Reading
from .cuts import cut_to_fit
from .dataflow import Edge, Node, is_stored
from .one_kernel import objection
from .partition import Group, Limits, Partition
from .policy import Policy
from .stages import outline_of, stages_of

# Each merge studies all the stages of a region again, so a bound keeps the time linear.
MAX_STAGES_STUDIED = 64
# A producer that several groups read can join them only once they have joined each other.
SWEEPS = 2


class SharedRows(Policy):
    """Grow regions without regard to the limits, then cut them to fit where that costs least."""

    name = "shared-rows"

    def decide(self, partition: Partition) -> None:
        regions = Partition(partition.nodes, Limits(), partition.costs)
        summands = [node for node in regions.nodes if _is_summand(node)]
        decoders = set(filter(_widens_bytes, regions.nodes))
        _join_elementwise(regions, apart={*summands, *decoders})
        growth = _Growth(regions)
        for node in summands:
            growth.try_edge(node, node.outputs[0])
        for sweep in range(SWEEPS + bool(decoders)):
            for producer, edge in _open_edges(regions):
                if sweep or edge.consumer not in decoders:
                    growth.try_edge(producer, edge)
        growth.join_siblings()
        growth.join_sibling_reductions()
        for _, edge in _open_edges(regions):
            if edge in regions.reasons:
                partition.reasons[edge] = regions.reasons[edge]
        for nodes in _with_views_at_their_readers(regions, partition):
            if len(nodes) > 1:
                _make_groups(nodes, partition)


def _open_edges(regions: Partition) -> Iterator[tuple[Node, Edge]]:
    """The edges between groups, in the order of their consumers.

    So a transpose between two matmuls is offered to the first before the second.
    """
    for consumer in regions.nodes:
        if consumer.access:
            edges = [(edge.producer, edge) for edge in consumer.inputs if edge.producer]
            # Latest first: an earlier producer may feed it, and joining that would make a cycle.
            for producer, edge in sorted(edges, key=lambda pair: -pair[0].position):
                if producer.access and regions.group_of(producer) is not regions.group_of(consumer):
                    yield producer, edge


def _is_elementwise(node: Node) -> bool:
    access = node.access
    return bool(access and (access.kind in (Kind.ELEMENTWISE, Kind.GATHER) or access.is_reshape))


def _is_summand(node: Node) -> bool:
    """Whether only a reduction reads it, while others read its operands too: `x * x` in a norm.

    It belongs with the reduction, or else a kernel might store both it and its operands.
    """
    reader = node.outputs[0].consumer.access if len(node.outputs) == 1 else None
    if not (reader and reader.kind is Kind.REDUCTION and _is_elementwise(node)):
        return False
    producers = [edge.producer for edge in node.inputs if edge.producer]
    return all(any(edge.consumer is not node for edge in each.outputs) for each in producers)


def _widens_bytes(node: Node) -> bool:
    """Such a cast joins its readers first, so that what is stored between kernels is the bytes."""
    op = node.op
    if not isinstance(op, CastOp) or op.spec.size == 1:
        return False
    return spec_of(op.input).dtype.bits == 8 < op.spec.dtype.bits


def _join_elementwise(regions: Partition, apart: set[Node]) -> None:
    """Work on corresponding elements always fuses, and needs no study."""
    for producer, edge in _open_edges(regions):
        if (
            _is_elementwise(producer)
            and _is_elementwise(edge.consumer)
            and edge.consumer not in apart
        ):
            edges = regions.group_of(producer).edges_with(regions.group_of(edge.consumer))
            if all(each.read.how is Reading.IN_PLACE for each in edges):
                regions.merge(producer, edge.consumer)


class _Growth:
    """Merges regions for as long as the result would be one good kernel."""

    def __init__(self, regions: Partition) -> None:
        self.regions = regions
        self.stages = stages_of(regions)
        self.trees = {group for group, stages in self.stages.items() if not stages[0].reduces}
        """Groups with no reduction and no value that is read twice. Chaining two needs no study."""
        self.refusals: dict[tuple[Group, int, Group, int], str] = {}
        self.objections: dict[Hashable, str | None] = {}

    def try_edge(self, producer: Node, edge: Edge) -> None:
        if is_wide_concat(producer.op) or is_wide_concat(edge.consumer.op):
            self.regions.reasons[edge] = "a concat of so many pieces copies them one by one"
            return
        first, second = self.regions.group_of(producer), self.regions.group_of(edge.consumer)
        attempt = (first, len(first.nodes), second, len(second.nodes))
        is_tree = self._is_tree(first, second)
        reason = self.refusals.get(attempt) or (None if is_tree else self._objection(first, second))
        if not reason and self._merge(first, second, is_tree):
            return
        if reason := reason or self.regions.obstacle(producer, edge.consumer):
            self.regions.reasons[edge] = self.refusals[attempt] = reason

    def join_siblings(self) -> None:
        """Purely elementwise groups that read the same tensor in place read it once."""
        plain = {
            node for group in self.stages if len(self.stages[group]) == 1 for node in group.nodes
        }
        earlier: dict[SSAValue, Node] = {}
        for node in self.regions.nodes:
            if node in plain and node.access and node.access.kind is Kind.ELEMENTWISE:
                for edge in node.inputs:
                    if edge.read.how is Reading.IN_PLACE and is_stored(edge.value):
                        sibling = earlier.get(edge.value, node)
                        earlier[edge.value] = node
                        groups = self.regions.group_of(sibling), self.regions.group_of(node)
                        if groups[0] is not groups[1] and not groups[0].edges_with(groups[1]):
                            self.regions.merge(sibling, node)

    def join_sibling_reductions(self) -> None:
        """A lone min and a lone max over the same axes of one tensor read it once."""
        earlier: dict[Hashable, Node] = {}
        for node in self.regions.nodes:
            op, is_lone = node.op, len(self.regions.group_of(node).nodes) == 1
            if isinstance(op, ReduceOp) and op.combiner.data in ("min", "max") and is_lone:
                self.regions.merge(earlier.setdefault((op.input, op.axes, op.keepdims), node), node)

    def _is_tree(self, first: Group, second: Group) -> bool:
        edges = first.edges_with(second)
        is_only_use = len(first.consumers) == len(edges) == 1
        is_once = edges[0].read.how in (Reading.IN_PLACE, Reading.ONCE)
        return is_only_use and is_once and first in self.trees and second in self.trees

    def _objection(self, first: Group, second: Group) -> str | None:
        if len(self.stages[first]) + len(self.stages[second]) > MAX_STAGES_STUDIED:
            return f"the kernel would have more than {MAX_STAGES_STUDIED} stages"
        producers, consumers = self.stages[first], self.stages[second]
        if (key := (len(producers), outline_of(producers + consumers))) not in self.objections:
            self.objections[key] = objection(producers, consumers, self.regions.costs)
        return self.objections[key]

    def _merge(self, first: Group, second: Group, is_tree: bool) -> bool:
        if not self.regions.merge(first.last, second.last):
            return False
        merged = self.regions.group_of(first.last)
        self.stages[merged] += self.stages.pop(second if merged is first else first)
        if not is_tree:
            self.trees.discard(merged)
        return True


def _with_views_at_their_readers(regions: Partition, partition: Partition) -> Iterator[list[Node]]:
    """The regions, with each view of a stored tensor moved to its reader, which saves a copy."""
    members = {region: dict.fromkeys(region.nodes) for region in regions.in_order()}
    for region, nodes in members.items():
        stored = _stored(nodes)
        for first in [node for node in region.nodes if _is_view(node)]:
            if first not in nodes or first.inputs[0].producer not in stored:
                continue
            views = _views_from(first, nodes)
            exits = [e for view in views for e in view.outputs if e.consumer not in views]
            reader = _only_reader(exits, regions)
            if reader and reader is not region and not all(map(_is_reshape, views)):
                members[reader] |= {view: nodes.pop(view) for view in views}
                if reason := partition.reasons.get(exits[0]):
                    partition.reasons[first.inputs[0]] = reason
        yield list(nodes)


def _is_view(node: Node) -> bool:
    return bool(node.access and node.access.kind is Kind.VIEW)


def _is_reshape(node: Node) -> bool:
    return bool(node.access and node.access.is_reshape)


def _views_from(first: Node, inside: Collection[Node]) -> list[Node]:
    """With the views of that view, as when a split is cut into heads and transposed."""
    views = [first]
    for view in views:
        views += [e.consumer for e in view.outputs if e.consumer in inside and _is_view(e.consumer)]
    return views


def _only_reader(edges: list[Edge], regions: Partition) -> Group | None:
    """The one region that these lead to, if there is one and others can join it."""
    readers = {regions.group_of(edge.consumer) for edge in edges}
    reader = readers.pop() if len(readers) == 1 else None
    return reader if reader and reader.last.access and not is_wide_concat(reader.last.op) else None


def _stored(inside: Collection[Node]) -> set[Node]:
    return {node for node in inside if any(edge.consumer not in inside for edge in node.outputs)}


def _make_groups(region: list[Node], partition: Partition) -> None:
    views = _free_views(region)
    for view in views:
        for edge in (*view.inputs, *view.outputs):
            partition.reasons.setdefault(edge, "as a view, the reshape needs no stored copy")
    if nodes := [node for node in region if node not in views]:
        for piece in cut_to_fit(nodes, partition.limits):
            partition.merge(*piece)


def _free_views(region: list[Node]) -> set[Node]:
    """The reshapes at either end of a region whose operands are in memory anyway."""
    inside = set(region)
    stored = _stored(inside)

    def is_free(node: Node) -> bool:
        producer = node.inputs[0].producer
        if producer not in inside:
            return node in stored
        return producer in stored and not any(edge.consumer in inside for edge in node.outputs)

    return {node for node in inside if node.access and node.access.is_reshape and is_free(node)}
