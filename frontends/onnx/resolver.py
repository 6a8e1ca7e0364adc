"""Finding what each node means. All unsupported operators are reported in one error."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    ValueInfoProto,
    defs,
)

from ...dialects.core.extensions import ONNX_OPERATORS
from ...errors import BrazeError
from ..common.failures import Refusal
from . import contrib
from .limits import MAX_NESTING, MAX_NODES
from .nodes import Function, Graph, Node, defined_names, node_name, ordered_graph, own_subgraphs
from .plugged import Plugged, plugged
from .table import NEWEST_OPSET, Definition, converters_of, definition, qualified

_TOO_DEEP = f"subgraphs and functions are nested more than {MAX_NESTING} deep"
_TOO_MANY_CALLED = f"with its functions expanded, the model has over {MAX_NODES:,} nodes"


class _TooLarge(BrazeError):
    """It is about the whole model, so it names no call."""


def checked_graph(model: ModelProto) -> Graph:
    if not model.graph.output:
        raise BrazeError("the model has no outputs")
    resolver = _Resolver(model.functions, _opsets(model.opset_import))
    graph = resolver.graph(model.graph, resolver.opsets, ChainMap(), depth=0)
    if unsupported := resolver.unsupported:
        listed = ", ".join(f"{kind} (node {name!r})" for kind, name in unsupported.items())
        raise BrazeError(f"unsupported operator{'s' * (len(unsupported) > 1)}: {listed}")
    if graph.depth > MAX_NESTING:
        raise BrazeError(_TOO_DEEP)
    return graph


def checked_function(proto: FunctionProto) -> Function:
    """Resolve one of ONNX's own function bodies.

    One that names no opset, as FlexAttention's does not, gets the newest.
    """
    resolver = _Resolver([], {"": NEWEST_OPSET})
    function = resolver.function(proto, depth=0)
    if resolver.unsupported:
        raise Refusal(f"it needs the unsupported {', '.join(resolver.unsupported)}")
    return function


class _Resolver:
    def __init__(self, functions: Iterable[FunctionProto], opsets: dict[str, int]) -> None:
        self.opsets = opsets
        self.unsupported: dict[str, str] = {}
        """Each unsupported operator, with a node that uses it."""
        self._protos = {(_domain(f.domain), f.name, f.overload): f for f in functions}
        self._functions: dict[tuple[str, str, str], Function | None] = {}
        """`None` while its body is being resolved."""
        self._written = 0
        """The nodes so far, with those of each function once."""

    def graph(
        self, proto: GraphProto, opsets: Mapping[str, int], outer: ChainMap[str, None], depth: int
    ) -> Graph:
        if depth > MAX_NESTING:
            raise BrazeError(_TOO_DEEP)
        self._written += (size := len(proto.node))
        if self._written > MAX_NODES:
            raise _TooLarge(f"the model has over {MAX_NODES:,} nodes")
        _check_text(proto)
        visible = outer.new_child(dict.fromkeys(defined_names(proto)))
        nodes: list[Node] = []
        for each in proto.node:
            nodes.append(node := self._node(each, opsets, visible, depth))
            for inner in node.inner_graphs:
                if (size := size + inner.size) > MAX_NODES:
                    raise _TooLarge(_TOO_MANY_CALLED)
        return ordered_graph(proto, nodes, visible)

    def _node(
        self, proto: NodeProto, opsets: Mapping[str, int], visible: ChainMap[str, None], depth: int
    ) -> Node:
        name, outputs = node_name(proto), proto.output[:]
        attributes = [each.name for each in proto.attribute[:]]
        _check_strings([name, proto.op_type, proto.domain, *outputs, *attributes])
        meaning, opset = self._meaning(proto, opsets, depth), opsets.get(_domain(proto.domain), 0)
        subgraphs: dict[str, Graph] = {}
        for attribute, inner in own_subgraphs(proto).items() if attributes else ():
            subgraphs[attribute] = self.graph(inner, opsets, visible, depth + 1)
        return Node(name, proto, meaning, opset, subgraphs, proto.input[:], outputs)

    def function(self, proto: FunctionProto, depth: int) -> Function:
        _check_strings([*proto.input, *proto.output])
        if any(each.type == AttributeProto.GRAPH for each in proto.attribute_proto):
            raise BrazeError("a graph as an attribute's default is not supported")
        inputs, outputs = (
            [ValueInfoProto(name=name) for name in names] for names in (proto.input, proto.output)
        )
        body = GraphProto(node=proto.node, input=inputs, output=outputs)
        opsets = self.opsets | _opsets(proto.opset_import)
        return Function(proto, self.graph(body, opsets, ChainMap(), depth))

    def _meaning(
        self, node: NodeProto, opsets: Mapping[str, int], depth: int
    ) -> Definition | Function | Plugged | None:
        domain, kind = _domain(node.domain), node.op_type
        opset, label = opsets.get(domain), qualified(domain, kind)
        if opset and (found := plugged(kind, opset, domain) or definition(kind, opset, domain)):
            return found
        if (key := (domain, kind, node.overload)) in self._protos:
            return self._local_function(key, node, depth)
        is_known = bool(converters_of(label)) or (domain, kind) in ONNX_OPERATORS
        if opset is None and (not domain or is_known):
            raise BrazeError(f"the model does not say which opset {_of(domain)}it uses")
        label += f" of opset {opset}" if is_known else ""
        self.unsupported.setdefault(label, node_name(node))
        return None

    def _local_function(self, key: tuple[str, str, str], call: NodeProto, depth: int) -> Function:
        if key not in self._functions:
            self._functions[key], known = None, len(self.unsupported)
            try:
                self._functions[key] = self.function(self._protos[key], depth + 1)
            except BrazeError as error:
                if depth or isinstance(error, _TooLarge):
                    raise
                raise BrazeError(f"in the call {node_name(call)!r}: {error}") from None
            self.unsupported.update(dict.fromkeys(list(self.unsupported)[known:], node_name(call)))
        if (function := self._functions[key]) is None:
            raise BrazeError(f"the function {call.op_type!r} calls itself")
        return function


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _of(domain: str) -> str:
    return f"of {domain} " if domain else ""


def _opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    opsets = {_domain(each.domain): each.version for each in imports}
    _check_strings(opsets)
    known = defs.C.schema_version_map() | {contrib.DOMAIN: (1, 1)}
    for domain, version in opsets.items():
        if domain in known and not 1 <= version <= known[domain][1]:
            newest = known[domain][1]
            raise BrazeError(
                f"opset {version} {_of(domain)}is unknown; the onnx package knows 1 to {newest}"
            )
    usable = known.keys() | {domain for domain, _ in ONNX_OPERATORS}
    return {domain: version for domain, version in opsets.items() if domain in usable}


def _check_text(graph: GraphProto) -> None:
    stored = [*graph.initializer, *[each.values for each in graph.sparse_initializer]]
    texts = [each.name for each in (*graph.input, *graph.output, *stored)]
    for info in (*graph.input, *graph.output):
        texts += [dim.dim_param for dim in info.type.tensor_type.shape.dim]
    texts += [entry.value for tensor in stored for entry in tensor.external_data]
    _check_strings(texts)


def _check_strings(texts: Iterable[object]) -> None:
    """Protobuf hands out a string that is not UTF-8 as bytes."""
    if damaged := [text for text in texts if not isinstance(text, str)]:
        raise BrazeError(f"the name {damaged[0]!r} is not UTF-8 text")
