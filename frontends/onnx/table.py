"""The table of operators, and calling one as its opset defines it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from onnx import NodeProto, defs, helper

from ...dialects.graph import Tensor
from ...errors import BrazeError
from .builder import NodeBuilder

# Definitions that were replaced before the oldest opset, or made after the newest, are refused.
OLDEST_OPSET = 7
NEWEST_OPSET = 29

DEFAULT_DOMAINS = ("", "ai.onnx")

Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
Subgraph: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]
"""What a converter gets for a graph attribute: it imports the graph, from its inputs."""
ConverterT = TypeVar("ConverterT", bound=Converter)

OPERATORS: dict[str, dict[int, Converter]] = defaultdict(dict)
"""Each operator's converters, by the first opset that they are right for."""


def operator(name: str, since: int = 1) -> Callable[[ConverterT], ConverterT]:
    """Register a converter.

    It gets the builder, the inputs by position (`None` for one left out) and every attribute by
    keyword, with the defaults of the model's opset. It returns the outputs.
    """

    def register(converter: ConverterT) -> ConverterT:
        OPERATORS[name][since] = converter
        return converter

    return register


class Definition(NamedTuple):
    """An operator as of one opset."""

    schema: defs.OpSchema
    converter: Converter

    def convert(
        self,
        b: NodeBuilder,
        node: NodeProto,
        inputs: Sequence[Tensor | None],
        subgraphs: Mapping[str, Subgraph],
    ) -> Sequence[Tensor]:
        self._check_inputs(inputs)
        b.output_count = count = len(node.output)
        if not self.schema.min_output <= count <= self.schema.max_output:
            raise BrazeError(f"it cannot have {count} outputs")
        results = self.converter(b, *inputs, **{**self._attributes(node), **subgraphs})
        return [results] if isinstance(results, Tensor) else results

    def _check_inputs(self, inputs: Sequence[Tensor | None]) -> None:
        if not self.schema.min_input <= len(inputs) <= self.schema.max_input:
            raise BrazeError(f"it cannot have {len(inputs)} inputs")
        for position in [position for position, each in enumerate(inputs) if each is None]:
            formal = self.schema.inputs[min(position, len(self.schema.inputs) - 1)]
            if formal.option != defs.OpSchema.FormalParameterOption.Optional:
                raise BrazeError(f"the input {formal.name} is missing")

    def _attributes(self, node: NodeProto) -> dict[str, Any]:
        formals = self.schema.attributes
        given = {attribute.name: attribute for attribute in node.attribute}
        if unknown := sorted(given.keys() - formals.keys()):
            raise BrazeError(f"it has no attribute {unknown[0]!r} in the model's opset")
        values: dict[str, Any] = {}
        for name, formal in formals.items():
            attribute = given.get(name, formal.default_value)
            kind: Any = formal.type  # an enum, but onnx's stubs leave out its name and value
            if attribute.type == kind.value and not attribute.ref_attr_name:
                value = helper.get_attribute_value(attribute)
                values[name] = value.decode(errors="replace") if type(value) is bytes else value
            elif name in given or formal.required:
                raise BrazeError(f"it needs an attribute {name!r} of type {kind.name.lower()}")
        return values


@cache
def definition(name: str, opset: int) -> Definition | None:
    if name not in OPERATORS or not defs.has(name, opset):
        return None
    schema = defs.get_schema(name, opset)
    version = schema.since_version
    if version > NEWEST_OPSET:
        return None
    if opset < OLDEST_OPSET and version != defs.get_schema(name, OLDEST_OPSET).since_version:
        return None
    converters = OPERATORS[name]
    return Definition(schema, converters[max(since for since in converters if since <= version)])
