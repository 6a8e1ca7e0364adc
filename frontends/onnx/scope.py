"""Importing the nodes of one graph: the model's, a subgraph, or a function's body."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from onnx import AttributeProto, TensorProto, ValueInfoProto

from ...dialects.core.locations import LocatedError, named, note_name
from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Tensor
from ...errors import BrazeError, OpenSizeError
from ..common.failures import Refusal, ShapeError
from ..common.needs import ShapesNeeded, ValuesNeeded
from .builder import NodeBuilder
from .functions import as_called, standard_body
from .narrow_integers import converted_widened, needs_widening, stored_value
from .nodes import Function, Graph, Node, initializers
from .plugged import Plugged
from .repeats import Repeats
from .resolver import checked_function
from .table import Definition, Subgraph
from .tensors import dtype_of
from .values import Value


class _Call(NamedTuple):
    """What the nodes of a function refer to."""

    attributes: Mapping[str, AttributeProto]
    subgraphs: Mapping[str, Subgraph]


class _LocatedRefusal(LocatedError, Refusal):
    pass


class Scope:
    """In `values`, `None` stands for an input that a function's caller left out."""

    def __init__(
        self,
        graph: Graph,
        b: NodeBuilder,
        values: Mapping[str, Value | None],
        call: _Call | None = None,
    ) -> None:
        self.graph = graph
        self.b = b
        self.values = dict(values)
        self.call = call
        self.initializers = initializers(graph.proto)

    def run(self) -> list[Value]:
        repeats = Repeats()
        for node in self.graph.nodes:
            inputs = [self._value(name) if name else None for name in node.inputs]
            # In a function, the attributes depend on the call.
            key = None if self.call else repeats.key(node, inputs)
            if key and (results := repeats.results.get(key)):
                note_name(node.name)
            else:
                results = self._results(node, inputs)
                if key:
                    repeats.remember(key, results)
            self.values.update(zip(node.outputs, results, strict=False))
        return [self._output(info) for info in self.graph.proto.output]

    def _results(self, node: Node, inputs: Sequence[Value | None]) -> Sequence[Value]:
        subgraphs = self._subgraphs(node) if node.subgraphs or self.call else {}
        with self._at(node.name, node.proto.op_type):
            results = self._convert(node, inputs, subgraphs)
            if missing := [name for name in node.outputs[len(results) :] if name]:
                raise Refusal(f"it does not give the output {missing[0]!r}")
        return results

    def _convert(
        self, node: Node, inputs: Sequence[Value | None], subgraphs: Mapping[str, Subgraph]
    ) -> Sequence[Value]:
        proto = as_called(node.proto, inputs, self.call.attributes if self.call else {})
        meaning = node.meaning
        if isinstance(meaning, Function):
            given = (*meaning.proto.attribute_proto, *proto.attribute)
            call = _Call({each.name: each for each in given}, subgraphs)
            return self._expand(meaning, inputs, call)
        if needs_widening(proto.op_type, inputs):
            convert = partial(self._convert, node, subgraphs=subgraphs)
            return converted_widened(proto.op_type, inputs, convert)
        if isinstance(meaning, Plugged):
            return meaning.convert(self.b, proto, inputs)
        assert isinstance(meaning, Definition)
        inputs = _without_spare(inputs, meaning.schema.max_input)
        meaning.check(proto, inputs)
        with self.b.rounding_once():
            if meaning.converter:
                return meaning.convert(self.b, proto, inputs, subgraphs)
            attributes = meaning.attributes(proto)
            body = standard_body(meaning.schema, node.opset, proto, inputs, attributes)
            return self._expand(checked_function(body), inputs, _Call(attributes, subgraphs))

    def _expand(
        self, function: Function, inputs: Sequence[Value | None], call: _Call
    ) -> list[Value]:
        names = function.proto.input
        if len(_without_spare(inputs, len(names))) > len(names):
            raise Refusal(f"it cannot have {len(inputs)} inputs")
        values = dict.fromkeys(names) | dict(zip(names, inputs, strict=False))
        return Scope(function.body, self.b, values, call).run()

    def _subgraphs(self, node: Node) -> dict[str, Subgraph]:
        passed = self.call.subgraphs if self.call else {}
        subgraphs = {
            each.name: passed[each.ref_attr_name]
            for each in (node.proto.attribute if passed else ())
            if each.ref_attr_name in passed
        }
        for name, graph in node.subgraphs.items():
            captured = {each: self._value(each) for each in graph.captured}
            run = partial(self._run_subgraph, graph, captured, node.proto.op_type != "If")
            subgraphs[name] = Subgraph(graph.proto, run)
        return subgraphs

    def _run_subgraph(
        self,
        graph: Graph,
        captured: Mapping[str, Value | None],
        repeats: bool,
        arguments: Sequence[Value],
    ) -> list[Value]:
        b, stored = self.b, initializers(graph.proto)
        names = [info.name for info in graph.proto.input if info.name not in stored]
        if len(names) != len(arguments):
            raise Refusal(f"its graph has {len(names)} inputs, not {len(arguments)}")
        own = [b.tensor(each.value) if isinstance(each, Tensor) else each for each in arguments]
        location, outer = b.location, (b.output_count, b.is_in_loop)
        b.is_in_loop |= repeats
        values = {**captured, **dict(zip(names, own, strict=True))}
        try:
            with b.rounding_each_step():
                outputs = Scope(graph, b, values, self.call).run()
        finally:  # The import may go on after a `ShapeError`.
            b.output_count, b.is_in_loop = outer
        b.location = location
        return outputs

    def _value(self, name: str) -> Value | None:
        if name not in self.values:
            with self._at(name, "initializer"):
                self.values[name] = stored_value(self.b, self.initializers[name])
        return self.values[name]

    def _output(self, info: ValueInfoProto) -> Value:
        result, declared = self._value(info.name), info.type.tensor_type.elem_type
        with self._at(info.name, "output"):
            if result is None:
                raise Refusal("it is an input that the call leaves out")
            if declared and isinstance(result, Tensor):
                # A classifier whose labels are strings gives their positions.
                dtype = DType.I64 if declared == TensorProto.STRING else dtype_of(declared)
                if dtype is not result.dtype:
                    raise Refusal(f"it is declared {dtype} but is {result.dtype}")
        return result

    @contextmanager
    def _at(self, name: str, kind: str) -> Iterator[None]:
        """Give operations and errors a node's location; inside a function, the calling node's."""
        if self.call is None:
            self.b.location = named(name)
        location = self.b.location
        try:
            yield
        except BrazeError as error:
            is_final = isinstance(error, _LocatedRefusal | ShapesNeeded)
            if (error.location if is_final else self.b.location) is not location:
                raise  # it already names a node of a subgraph
            reason = error.reason if isinstance(error, LocatedError) else error.args[0]
            if isinstance(error, ValuesNeeded):
                raise ValuesNeeded(location, f"{kind}: {reason}", error.names) from None
            if isinstance(error, OpenSizeError):
                raise ShapesNeeded(location, f"{kind}: {reason}") from None
            located = _LocatedRefusal if isinstance(error, Refusal) else ShapeError
            raise located(location, f"{kind}: {reason}") from None


def _without_spare(inputs: Sequence[Value | None], most: int) -> Sequence[Value | None]:
    """Inputs that are left out do not count, even past the last that an operator has."""
    return inputs if any(each is not None for each in inputs[most:]) else inputs[:most]
