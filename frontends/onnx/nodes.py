"""Checking that a graph is whole, and putting its nodes in an order that can be built."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Sequence
from typing import NamedTuple

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

from ...errors import BrazeError
from .plugged import Plugged
from .table import Definition


class Node(NamedTuple):
    name: str
    proto: NodeProto
    meaning: Definition | Function | Plugged | None
    """`None` only in a model that is about to be refused."""
    opset: int
    subgraphs: dict[str, Graph]
    """By the name of their attribute."""
    inputs: list[str]
    outputs: list[str]
    """The proto's, which is slow to ask."""

    @property
    def reads(self) -> list[str]:
        """Its inputs, and the outer values that its subgraphs use."""
        names = list(filter(None, self.inputs))
        for graph in self.subgraphs.values():
            names += graph.captured
        return names

    @property
    def inner_graphs(self) -> list[Graph]:
        called = [self.meaning.body] if isinstance(self.meaning, Function) else []
        return [*self.subgraphs.values(), *called]


class Graph(NamedTuple):
    proto: GraphProto
    nodes: list[Node]
    """Each after those that it reads. A sorted graph keeps its order."""
    captured: list[str]
    """What it uses and does not define."""
    size: int
    """How many nodes it has, with subgraphs and each call of the model's functions."""
    depth: int
    """How deeply those nest."""


class Function(NamedTuple):
    proto: FunctionProto
    body: Graph


def ordered_graph(proto: GraphProto, nodes: Sequence[Node], visible: ChainMap[str, None]) -> Graph:
    """`visible` holds the names that it defines, and then those of the graphs around it."""
    reads, own = [node.reads for node in nodes], visible.maps[0]
    order = _order(nodes, reads, _producers(proto, nodes))
    used = [name for names in reads for name in names] + [info.name for info in proto.output]
    if captured := [name for name in dict.fromkeys(used) if name not in own]:
        _check_defined(proto, nodes, visible)
    inner = [graph for node in nodes for graph in node.inner_graphs]
    size = len(nodes) + sum(graph.size for graph in inner)
    depth = max((graph.depth + 1 for graph in inner), default=0)
    return Graph(proto, [nodes[index] for index in order], captured, size, depth)


def initializers(graph: GraphProto) -> dict[str, TensorProto | SparseTensorProto]:
    sparse = {each.values.name: each for each in graph.sparse_initializer}
    return {**sparse, **{each.name: each for each in graph.initializer}}


def defined_names(graph: GraphProto) -> set[str]:
    outputs = [name for node in graph.node for name in node.output[:]]
    return {*[info.name for info in graph.input], *initializers(graph), *outputs}


def node_name(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), "")


def own_subgraphs(node: NodeProto) -> dict[str, GraphProto]:
    return {
        each.name: each.g
        for each in node.attribute[:]
        if each.type == AttributeProto.GRAPH and not each.ref_attr_name
    }


def _producers(graph: GraphProto, nodes: Sequence[Node]) -> dict[str, int]:
    """For each value that a node defines, that node's position."""
    given = {info.name for info in graph.input} | initializers(graph).keys()
    if len({info.name for info in graph.input}) < len(graph.input):
        raise BrazeError("two inputs have the same name")
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if name in producers or name in given:
                raise BrazeError(f"the node {node.name!r} defines {name!r} a second time")
            producers[name] = index
    return producers


def _check_defined(graph: GraphProto, nodes: Sequence[Node], defined: Container[str]) -> None:
    for node in nodes:
        if missing := [name for name in node.inputs if name and name not in defined]:
            raise BrazeError(f"the node {node.name!r} reads {missing[0]!r}, which nothing defines")
    if missing := [info.name for info in graph.output if info.name not in defined]:
        raise BrazeError(f"nothing defines the output {missing[0]!r}")


def _order(nodes: Sequence[Node], reads: list[list[str]], producers: dict[str, int]) -> list[int]:
    if all(producers.get(name, -1) < index for index, names in enumerate(reads) for name in names):
        return list(range(len(nodes)))
    done: dict[int, None] = {}
    entered: set[int] = set()
    stack = list(reversed(range(len(nodes))))
    while stack:
        index = stack[-1]
        sources = [producers[name] for name in reads[index] if name in producers]
        if not (waiting := [source for source in sources if source not in done]):
            done[stack.pop()] = None
        elif index in entered:
            raise BrazeError(f"the graph has a cycle through the node {nodes[index].name!r}")
        else:
            entered.add(index)
            stack += waiting
    return list(done)
