"""Checking that a graph is whole, and putting its nodes in an order that can be built."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, defs

from ...errors import BrazeError
from .table import DEFAULT_DOMAINS, OPERATORS, Definition, definition


class Node(NamedTuple):
    name: str
    proto: NodeProto
    definition: Definition
    subgraphs: dict[str, Graph]
    """By the name of their attribute."""

    @property
    def reads(self) -> list[str]:
        """Its inputs, and the outer values that its subgraphs use."""
        captured = [name for graph in self.subgraphs.values() for name in graph.captured]
        return [name for name in self.proto.input if name] + captured


class Graph(NamedTuple):
    proto: GraphProto
    nodes: list[Node]
    """Each after those that it reads. A sorted graph keeps its order."""
    captured: list[str]
    """What it uses and does not define."""


def checked_graph(model: ModelProto) -> Graph:
    if not model.graph.output:
        raise BrazeError("the model has no outputs")
    opset = _opset(model)
    _check_supported(model.graph, opset)
    return _graph(model.graph, opset or 0, outer=frozenset())


def _graph(proto: GraphProto, opset: int, outer: frozenset[str]) -> Graph:
    if proto.sparse_initializer:
        raise BrazeError("sparse initializers are not supported")
    own = {each.name for each in (*proto.input, *proto.initializer)}
    own.update(name for node in proto.node for name in node.output)
    visible = outer | own
    nodes = [
        Node(
            _name(node),
            node,
            found,
            {name: _graph(inner, opset, visible) for name, inner in _subgraphs(node).items()},
        )
        for node in proto.node
        if (found := definition(node.op_type, opset))
    ]
    order = _order(nodes, _producers(proto, nodes))
    _check_defined(proto, nodes, visible)
    used = [name for node in nodes for name in node.reads] + [info.name for info in proto.output]
    captured = [name for name in dict.fromkeys(used) if name not in own]
    return Graph(proto, [nodes[index] for index in order], captured)


def _name(node: NodeProto) -> str:
    return node.name or next(iter(node.output), "")


def _subgraphs(node: NodeProto) -> dict[str, GraphProto]:
    return {each.name: each.g for each in node.attribute if each.type == AttributeProto.GRAPH}


def _check_text(graph: GraphProto) -> None:
    """Protobuf hands out a string that is not UTF-8 as bytes."""
    texts = [each.name for each in (*graph.input, *graph.output, *graph.initializer)]
    texts += [dim.dim_param for info in graph.input for dim in info.type.tensor_type.shape.dim]
    texts += [entry.value for tensor in graph.initializer for entry in tensor.external_data]
    for node in graph.node:
        texts += [node.name, node.op_type, *node.output, *[each.name for each in node.attribute]]
    if damaged := [text for text in texts if not isinstance(text, str)]:
        raise BrazeError(f"the name {damaged[0]!r} is not UTF-8 text")


def _check_supported(main: GraphProto, opset: int | None) -> None:
    unsupported: dict[str, str] = {}
    graphs = [main]
    for graph in graphs:
        _check_text(graph)
        for proto in graph.node:
            name, kind = _name(proto), proto.op_type
            graphs += _subgraphs(proto).values()
            if proto.domain not in DEFAULT_DOMAINS:
                unsupported.setdefault(f"{proto.domain}.{kind}", name)
            elif opset is None:
                raise BrazeError("the model does not say which opset it uses")
            elif not definition(kind, opset):
                label = f"{kind} of opset {opset}" if kind in OPERATORS else kind
                unsupported.setdefault(label, name)
    if unsupported:
        listed = ", ".join(f"{kind} (node {name!r})" for kind, name in unsupported.items())
        raise BrazeError(f"unsupported operator{'s' * (len(unsupported) > 1)}: {listed}")


def _opset(model: ModelProto) -> int | None:
    versions = [each.version for each in model.opset_import if each.domain in DEFAULT_DOMAINS]
    newest = defs.onnx_opset_version()
    if versions and not 1 <= versions[0] <= newest:
        raise BrazeError(f"opset {versions[0]} is unknown; the onnx package knows 1 to {newest}")
    return versions[0] if versions else None


def _producers(graph: GraphProto, nodes: Sequence[Node]) -> dict[str, int]:
    """For each value that a node defines, that node's position."""
    given = {each.name for each in (*graph.input, *graph.initializer)}
    if len({info.name for info in graph.input}) < len(graph.input):
        raise BrazeError("two inputs have the same name")
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.proto.output):
            if name in producers or name in given:
                raise BrazeError(f"the node {node.name!r} defines {name!r} a second time")
            producers[name] = index
    return producers


def _check_defined(graph: GraphProto, nodes: Sequence[Node], defined: Container[str]) -> None:
    for node in nodes:
        if missing := [name for name in node.proto.input if name and name not in defined]:
            raise BrazeError(f"the node {node.name!r} reads {missing[0]!r}, which nothing defines")
    if missing := [info.name for info in graph.output if info.name not in defined]:
        raise BrazeError(f"nothing defines the output {missing[0]!r}")


def _order(nodes: Sequence[Node], producers: dict[str, int]) -> list[int]:
    done: dict[int, None] = {}
    entered: set[int] = set()
    stack = list(reversed(range(len(nodes))))
    while stack:
        index = stack[-1]
        sources = [producers[name] for name in nodes[index].reads if name in producers]
        if not (waiting := [source for source in sources if source not in done]):
            done[stack.pop()] = None
        elif index in entered:
            raise BrazeError(f"the graph has a cycle through the node {nodes[index].name!r}")
        else:
            entered.add(index)
            stack += waiting
    return list(done)
