"""From an ONNX model to a module of graph IR."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ...dialects import program
from ...dialects.graph import Tensor
from ...dialects.locations import LocatedError, named
from ...dialects.spec import Port, Spec
from ...errors import BrazeError
from ..assumptions import Assumptions
from . import operators as operators  # importing them fills the table
from .builder import NodeBuilder
from .inputs import input_ports
from .nodes import Graph, checked_graph
from .reader import read_model
from .tensors import dtype_of


def import_model(
    source: Path | ModelProto, shapes: Mapping[str, Sequence[int]] | None = None
) -> ModuleOp:
    """Import a model, or a `.onnx` or `.onnxtxt` file. `shapes` fixes inputs' open sizes."""
    if isinstance(source, ModelProto):
        return _import(source, shapes or {}, None)
    try:
        return _import(read_model(Path(source)), shapes or {}, Path(source))
    except LocatedError:
        raise
    except BrazeError as error:
        raise LocatedError(named(str(source)), str(error)) from None


def _import(model: ModelProto, shapes: Mapping[str, Sequence[int]], path: Path | None) -> ModuleOp:
    graph = checked_graph(model)
    declared = input_ports(model.graph, shapes)
    assumptions = Assumptions()
    while True:
        inputs = [
            Port(name, Spec(tuple(map(assumptions.representative, spec.shape)), spec.dtype))
            for name, spec in declared
        ]
        with np.errstate(over="ignore"):  # an attribute may be too large for f16
            main = _main_function(graph, NodeBuilder(inputs, assumptions, path))
        if not assumptions.learned:
            return program.new_module(main)
        assumptions.start_over()


def _main_function(graph: Graph, b: NodeBuilder) -> FuncOp:
    arguments = dict(zip(b.input_names, map(b.tensor, b.block.args), strict=True))
    outputs = _GraphImporter(graph, b, arguments).run()
    return b.finish(outputs, [info.name for info in graph.proto.output])


class _GraphImporter:
    def __init__(self, graph: Graph, b: NodeBuilder, values: dict[str, Tensor]) -> None:
        self.graph = graph
        self.b = b
        self.initializers: dict[str, TensorProto] = {
            each.name: each for each in graph.proto.initializer
        }
        self.values = values

    def run(self) -> list[Tensor]:
        for node in self.graph.nodes:
            inputs = [self._value(name) if name else None for name in node.proto.input]
            subgraphs = {
                name: partial(self._run_subgraph, graph, [*map(self._value, graph.captured)])
                for name, graph in node.subgraphs.items()
            }
            with self._at(node.name, node.proto.op_type):
                results = node.definition.convert(self.b, node.proto, inputs, subgraphs)
            self.values.update(zip(node.proto.output, results, strict=False))
        return [self._output(info) for info in self.graph.proto.output]

    def _run_subgraph(
        self, graph: Graph, captured: Sequence[Tensor], arguments: Sequence[Tensor]
    ) -> list[Tensor]:
        initialized = {each.name for each in graph.proto.initializer}
        names = [info.name for info in graph.proto.input if info.name not in initialized]
        if len(names) != len(arguments):
            raise BrazeError(f"its graph has {len(names)} inputs, not {len(arguments)}")
        tensors = [self.b.tensor(each.value) for each in (*captured, *arguments)]
        values = dict(zip([*graph.captured, *names], tensors, strict=True))
        location = self.b.location
        outputs = _GraphImporter(graph, self.b, values).run()
        self.b.location = location
        return outputs

    def _value(self, name: str) -> Tensor:
        if name not in self.values:
            with self._at(name, "initializer"):
                self.values[name] = self.b.stored(self.initializers[name])
        return self.values[name]

    def _output(self, info: ValueInfoProto) -> Tensor:
        result, declared = self._value(info.name), info.type.tensor_type.elem_type
        with self._at(info.name, "output"):
            if declared and dtype_of(declared) is not result.dtype:
                raise BrazeError(f"it is declared {dtype_of(declared)} but is {result.dtype}")
        return result

    @contextmanager
    def _at(self, name: str, kind: str) -> Iterator[None]:
        """Give operations and errors the location of a node or a value."""
        self.b.location = location = named(name)
        try:
            yield
        except BrazeError as error:
            if self.b.location is not location:
                raise  # it already names a node of a subgraph
            reason = error.reason if isinstance(error, LocatedError) else error
            raise LocatedError(location, f"{kind}: {reason}") from None
