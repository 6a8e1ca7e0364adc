"""From an ONNX model to a module of graph IR."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region

from ...dialects import program
from ...dialects.graph import Tensor
from ...dialects.locations import LocatedError, named
from ...dialects.spec import Port, Spec
from ...errors import BrazeError
from . import operators as operators  # importing them fills the table
from .assumptions import Assumptions
from .builder import NodeBuilder
from .inputs import input_ports
from .nodes import Node, ordered_nodes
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
    nodes = ordered_nodes(model)
    declared = input_ports(model.graph, shapes)
    assumptions = Assumptions()
    while True:
        inputs = [
            Port(name, Spec(tuple(map(assumptions.representative, spec.shape)), spec.dtype))
            for name, spec in declared
        ]
        with np.errstate(over="ignore"):  # an attribute may be too large for f16
            main = _GraphImporter(model.graph, NodeBuilder(inputs, assumptions, path)).run(nodes)
        if not assumptions.learned:
            return program.new_module(main)
        assumptions.start_over()


class _GraphImporter:
    def __init__(self, graph: GraphProto, b: NodeBuilder) -> None:
        self.graph = graph
        self.b = b
        self.initializers: dict[str, TensorProto] = {each.name: each for each in graph.initializer}
        self.values = dict(zip(b.input_names, map(b.tensor, b.block.args), strict=True))

    def run(self, nodes: Sequence[Node]) -> FuncOp:
        for node in nodes:
            inputs = [self._value(name) if name else None for name in node.proto.input]
            with self._at(node.name, node.proto.op_type):
                results = node.definition.convert(self.b, node.proto, inputs)
            self.values.update(zip(node.proto.output, results, strict=False))
        return self._function([self._output(info) for info in self.graph.output])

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

    def _function(self, outputs: Sequence[Tensor]) -> FuncOp:
        block = self.b.block
        block.add_op(terminator := ReturnOp(*[output.value for output in outputs]))
        for op in reversed(self.b.created):  # folding leaves the shape arithmetic unused
            if all(result.first_use is None for result in op.results):
                block.erase_op(op)
        main = FuncOp("main", (block.arg_types, terminator.operand_types), Region(block))
        program.set_port_names(main, self.b.input_names, [info.name for info in self.graph.output])
        program.add_constraints(main, self.b.assumptions.margins)
        return main

    @contextmanager
    def _at(self, name: str, kind: str) -> Iterator[None]:
        """Give operations and errors the location of a node or a value."""
        self.b.location = named(name)
        try:
            yield
        except BrazeError as error:
            reason = error.reason if isinstance(error, LocatedError) else error
            raise LocatedError(self.b.location, f"{kind}: {reason}") from None
