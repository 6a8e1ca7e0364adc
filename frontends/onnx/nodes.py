"""Checking that a graph is whole, and putting its nodes in an order that can be built."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onnx import GraphProto, ModelProto, NodeProto, defs

from ...errors import BrazeError
from .table import DEFAULT_DOMAINS, OPERATORS, Definition, definition


class Node(NamedTuple):
    name: str
    proto: NodeProto
    definition: Definition


def ordered_nodes(model: ModelProto) -> list[Node]:
    """The nodes, each after those that it reads. A sorted graph keeps its order."""
    if not model.graph.output:
        raise BrazeError("the model has no outputs")
    if model.graph.sparse_initializer:
        raise BrazeError("sparse initializers are not supported")
    _check_text(model.graph)
    nodes = _supported_nodes(model)
    return [nodes[index] for index in _order(nodes, _producers(model.graph, nodes))]


def _check_text(graph: GraphProto) -> None:
    """Protobuf hands out a string that is not UTF-8 as bytes."""
    texts = [each.name for each in (*graph.input, *graph.output, *graph.initializer)]
    texts += [dim.dim_param for info in graph.input for dim in info.type.tensor_type.shape.dim]
    texts += [entry.value for tensor in graph.initializer for entry in tensor.external_data]
    for node in graph.node:
        texts += [node.name, node.op_type, *node.output, *[each.name for each in node.attribute]]
    if damaged := [text for text in texts if not isinstance(text, str)]:
        raise BrazeError(f"the name {damaged[0]!r} is not UTF-8 text")


def _supported_nodes(model: ModelProto) -> list[Node]:
    opset = _opset(model)
    nodes: list[Node] = []
    unsupported: dict[str, str] = {}
    for proto in model.graph.node:
        name, kind = proto.name or next(iter(proto.output), ""), proto.op_type
        if proto.domain not in DEFAULT_DOMAINS:
            unsupported.setdefault(f"{proto.domain}.{kind}", name)
        elif opset is None:
            raise BrazeError("the model does not say which opset it uses")
        elif found := definition(kind, opset):
            nodes.append(Node(name, proto, found))
        else:
            unsupported.setdefault(f"{kind} of opset {opset}" if kind in OPERATORS else kind, name)
    if unsupported:
        listed = ", ".join(f"{kind} (node {name!r})" for kind, name in unsupported.items())
        raise BrazeError(f"unsupported operator{'s' * (len(unsupported) > 1)}: {listed}")
    return nodes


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
    defined = given | producers.keys()
    for node in nodes:
        if missing := [name for name in node.proto.input if name and name not in defined]:
            raise BrazeError(f"the node {node.name!r} reads {missing[0]!r}, which nothing defines")
    if missing := [info.name for info in graph.output if info.name not in defined]:
        raise BrazeError(f"nothing defines the output {missing[0]!r}")
    return producers


def _order(nodes: Sequence[Node], producers: dict[str, int]) -> list[int]:
    done: dict[int, None] = {}
    entered: set[int] = set()
    stack = list(reversed(range(len(nodes))))
    while stack:
        index = stack[-1]
        sources = [producers[name] for name in nodes[index].proto.input if name in producers]
        if not (waiting := [source for source in sources if source not in done]):
            done[stack.pop()] = None
        elif index in entered:
            raise BrazeError(f"the graph has a cycle through the node {nodes[index].name!r}")
        else:
            entered.add(index)
            stack += waiting
    return list(done)
