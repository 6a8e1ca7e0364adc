"""The table of operators, and calling one as its opset defines it."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias, TypeVar

from onnx import AttributeProto, GraphProto, NodeProto, defs, helper

from ...dialects.graph import Tensor
from ..common.failures import Refusal
from . import contrib
from .builder import NodeBuilder
from .values import Value, described, kind_of

# Definitions that were replaced before the oldest opset, or made after the newest, are refused.
OLDEST_OPSET = 7
NEWEST_OPSET = 29

Converter: TypeAlias = Callable[..., Value | Sequence[Value]]
ConverterT = TypeVar("ConverterT", bound=Converter)

OPERATORS: dict[str, dict[int, Converter]] = defaultdict(dict)
"""By qualified name, each operator's converters, by the first opset that they are right for."""

# The modules in `operators/`. The most common come first, since most models need only those.
_FAMILIES = (
    "constants", "reshaping", "arithmetic", "activations", "layers", "indexing", "reductions",
    "lookups", "padding", "images", "serial", "selection", "recurrent", "quantized", "attention",
    "control", "einsum", "random", "microsoft", "classical", "trees", "signals", "ngrams",
    "determinant", "experts", "experimental",
)  # fmt: skip
_importing = threading.Lock()


def converters_of(name: str) -> dict[int, Converter]:
    """By qualified name. Families are imported until one has the operator."""
    with _importing:
        for family in _FAMILIES:
            if name in OPERATORS:
                break
            import_module(f".operators.{family}", __package__)
    return OPERATORS.get(name, {})


def qualified(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def operator(name: str, since: int = 1, domain: str = "") -> Callable[[ConverterT], ConverterT]:
    """Register a converter. `since` counts in the opsets of its domain.

    It gets the builder, the inputs by position (`None` for one left out) and every attribute by
    keyword, with the defaults of the model's opset. It returns the outputs. A paragraph of its
    docstring that begins with "Limits:" goes into the manual.
    """

    def register(converter: ConverterT) -> ConverterT:
        OPERATORS[qualified(domain, name)][since] = converter
        return converter

    return register


@dataclass(frozen=True)
class Subgraph:
    """What a converter gets for a graph attribute. A call imports the graph, from its inputs."""

    proto: GraphProto
    inline: Callable[[Sequence[Value]], list[Value]]
    """As a call, where sequences and optionals may go in and come out."""

    def __call__(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        results = self.inline(arguments)
        if others := [each for each in results if not isinstance(each, Tensor)]:
            raise Refusal(f"an output of its graph is {described(others[0])}, not a tensor")
        return [each for each in results if isinstance(each, Tensor)]


class Definition(NamedTuple):
    """An operator as of one opset."""

    schema: defs.OpSchema
    converter: Converter | None
    """Without one, the function body that ONNX gives is expanded."""

    def convert(
        self,
        b: NodeBuilder,
        node: NodeProto,
        inputs: Sequence[Value | None],
        subgraphs: Mapping[str, Subgraph],
    ) -> Sequence[Value]:
        assert self.converter is not None
        values = {
            name: subgraphs[name] if each.type == AttributeProto.GRAPH else _plain(each)
            for name, each in self.attributes(node).items()
        }
        b.output_count = self._output_count(node)
        results = self.converter(b, *inputs, **values)
        return results if isinstance(results, Sequence) else [results]

    def check(self, node: NodeProto, inputs: Sequence[Value | None]) -> None:
        schema = self.schema
        if not schema.min_input <= len(inputs) <= schema.max_input:
            raise Refusal(f"it cannot have {len(inputs)} inputs")
        if len(node.output) < schema.min_output or self._output_count(node) > schema.max_output:
            raise Refusal(f"it cannot have {len(node.output)} outputs")
        formals = _formal_inputs(schema)
        for position, value in enumerate(inputs):
            name, is_optional, kinds = formals[min(position, len(formals) - 1)]
            if value is None and not is_optional:
                raise Refusal(f"the input {name} is missing")
            if value is not None and kind_of(value) not in kinds:
                raise Refusal(f"the input {name} cannot be {described(value)}")

    def _output_count(self, node: NodeProto) -> int:
        """A last output with no name is not asked for, unless it is one of a list, as in Split."""
        names, variadic = node.output[:], defs.OpSchema.FormalParameterOption.Variadic
        while names and not names[-1] and self.schema.outputs[-1].option != variadic:
            names.pop()
        return len(names)

    def attributes(self, node: NodeProto) -> dict[str, AttributeProto]:
        """The node's own attributes, checked, and the opset's defaults."""
        formals = _formal_attributes(self.schema)
        given = {attribute.name: attribute for attribute in node.attribute[:]}
        if unknown := given.keys() - formals.keys():
            raise Refusal(f"it has no attribute {min(unknown)!r} in the model's opset")
        attributes: dict[str, AttributeProto] = {}
        for name, (kind, default, is_required) in formals.items():
            if (attribute := given.get(name, default)).type == kind:
                attributes[name] = attribute
            elif name in given or is_required:
                kind_name = AttributeProto.AttributeType.Name(kind).lower()
                raise Refusal(f"it needs an attribute {name!r} of type {kind_name}")
        return attributes


def _plain(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if type(value) is bytes else value


@cache
def _formal_attributes(schema: defs.OpSchema) -> dict[str, tuple[int, AttributeProto, bool]]:
    """Each attribute's type, its default, and whether it is required."""
    formals: dict[str, Any] = schema.attributes  # onnx's stubs leave out the value of a type
    return {name: (f.type.value, f.default_value, f.required) for name, f in formals.items()}


@cache
def _formal_inputs(schema: defs.OpSchema) -> list[tuple[str, bool, set[str]]]:
    """Each input's name, whether it may be left out, and the kinds of value that it takes."""
    optional = defs.OpSchema.FormalParameterOption.Optional
    return [(each.name, each.option == optional, _kinds(each.types)) for each in schema.inputs]


def _kinds(types: set[str]) -> set[str]:
    """The kinds of value that these types allow, such as "tensor" or "seq".

    An optional also allows what it holds. A sequence of maps, as ZipMap makes, is a tensor here.
    """
    plain = {"tensor" if "map(" in each else each.removeprefix("optional(") for each in types}
    return {each.partition("(")[0] for each in (*types, *plain)}


@cache
def definition(name: str, opset: int, domain: str = "") -> Definition | None:
    if (schema := _schema(name, opset, domain)) is None:
        return None
    version = schema.since_version
    if version > NEWEST_OPSET:
        return None
    if not domain and opset < OLDEST_OPSET:
        oldest = _schema(name, OLDEST_OPSET, domain)
        if oldest is None or oldest.since_version != version:
            return None
    converters = converters_of(qualified(domain, name))
    if suitable := [since for since in converters if since <= version]:
        return Definition(schema, converters[max(suitable)])
    return Definition(schema, None) if body_versions(schema) else None


def _schema(name: str, opset: int, domain: str) -> defs.OpSchema | None:
    if defs.has(name, opset, domain):
        return defs.get_schema(name, opset, domain)
    return contrib.SCHEMAS.get((domain, name))


def body_versions(schema: Any) -> list[int]:
    """The opsets in which ONNX has written the operator as a function."""
    return sorted(schema.all_function_opset_versions)
