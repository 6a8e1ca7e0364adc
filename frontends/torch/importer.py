"""From a program of `torch.export` to a module of graph IR."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ...dialects.core import state
from ...dialects.core.locations import LocatedError, named
from ...dialects.core.program import new_module
from ...dialects.core.sizes.expr import Expr, symbol
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Literal
from ...dialects.core.types.spec import Port, Spec
from ...dialects.graph import Tensor
from ...errors import BrazeError, OpenSizeError
from ..common.assumptions import Assumptions
from ..common.needs import ShapesNeeded
from .blocks import Block, outlined, plain_block, statements
from .builder import AtenBuilder
from .control import OTHER_CONTROL_FLOW
from .guards import guard_slacks
from .inputs import (
    example_sizes,
    input_port,
    mutated_buffers,
    name_symbols,
    range_slacks,
    user_inputs,
)
from .mutation import functionalized, last_write
from .nodes import NodeImporter, is_control_flow
from .pairs import Complex
from .reader import read_program
from .refusals import Refusals, place_of
from .sizes import Symbols
from .table import name_of
from .tensors import array_of, check_on_cpu, dtype_of

_NUMBER_TYPES = {bool: DType.BOOL, int: DType.I64, Expr: DType.I64, float: DType.F64}


def import_program(
    source: Path | ExportedProgram, shapes: Mapping[str, Sequence[int]] | None = None
) -> ModuleOp:
    """Import a program or a `.pt2` file. `shapes` fixes open sizes, but is not checked here."""
    if isinstance(source, ExportedProgram):
        return _import(source, shapes or {}, owns_weights=False)
    try:
        return _import(read_program(source), shapes or {}, owns_weights=True)
    except OpenSizeError as error:
        raise ShapesNeeded(named(str(source)), error.obstacle) from None
    except BrazeError as error:
        raise LocatedError(named(str(source)), str(error)) from None


def _import(
    program: ExportedProgram, shapes: Mapping[str, Sequence[int]], owns_weights: bool
) -> ModuleOp:
    with np.errstate(over="ignore"):  # a scalar may be too large for f16
        return new_module(_ProgramImporter(program, shapes, owns_weights).run())


class _ProgramImporter:
    def __init__(
        self, exported: ExportedProgram, shapes: Mapping[str, Sequence[int]], owns_weights: bool
    ) -> None:
        self.program = program = functionalized(exported)
        self.owns_weights = owns_weights
        """Otherwise they are also the user's module's, which may change or free them."""
        self.refusals = Refusals()
        inputs = user_inputs(program)
        symbols = name_symbols(inputs, shapes)
        ports = [input_port(node, symbols) for node in inputs]
        self.buffers = mutated_buffers(program)
        kept = [
            input_port(node, symbols)._replace(name=name) for name, node in self.buffers.items()
        ]
        if clashes := self.buffers.keys() & dict(ports):
            raise BrazeError(f"an input and a buffer that changes are both called {min(clashes)!r}")
        self.b = b = AtenBuilder([*ports, *kept], Assumptions())
        for slack in (*range_slacks(program, symbols), *guard_slacks(exported, ports)):
            b.assumptions.require(slack)
        self.nodes = NodeImporter(b, symbols, example_sizes(inputs, symbols))
        arguments = [*inputs, *self.buffers.values()]
        self.nodes.values.update(zip(arguments, map(b.tensor, b.block.args), strict=True))
        self.sources = {spec.arg.name: spec for spec in program.graph_signature.input_specs}

    def run(self) -> FuncOp:
        for node in self.program.graph.find_nodes(op="placeholder"):
            if node not in self.nodes.values:
                with self._refusing(node, "a weight"):
                    self.nodes.values[node] = self._weight(node) if node.users else None
        self._add_all(self.program.graph)
        returned, written = self._returned()
        self.refusals.check()
        outputs = [self._output(value) for value in returned if value is not None]
        if not (outputs or written):
            raise BrazeError("the program has no outputs")
        names = [*_output_names(self.program, len(outputs)), *(f"{x}.next" for x in written)]
        outputs += [self._written(name, result) for name, result in written.items()]
        main = self.b.finish(outputs, names)
        if written:
            state.set_entries(main, list(map(self._state, written)))
        return main

    def _written(self, name: str, result: Any) -> Tensor:
        """A buffer keeps its type, whatever is copied into it."""
        old = self.nodes.values[self.buffers[name]]
        new = self.b.conform_broadcast(self.b.cast(self._output(result), old.dtype), old.shape)
        return self.b.broadcast(new, old.shape)

    def _state(self, name: str) -> state.Entry:
        entry: state.Entry = {"input": name, "output": f"{name}.next"}
        value = np.array(array_of(self._stored(name)), order="C").reshape(-1)
        return entry | {"initial": Literal.of(value)} if value.view(np.uint8).any() else entry

    def _add_all(self, graph: Graph) -> None:
        for node, *others in statements(graph):
            if others:
                self._add_vmap([node, *others])
            elif block := plain_block(node):
                self._add_block(node, block)
            elif node.op == "call_function":
                self._add(node)

    def _add(self, node: Node) -> None:
        inputs = [each for each in node.all_input_nodes if each.op != "get_attr"]
        with self._refusing(node, name_of(node.target)):
            if len(inputs) < len(node.all_input_nodes) and not is_control_flow(node):
                raise BrazeError(OTHER_CONTROL_FLOW)
            if self._has_values(inputs):
                check_on_cpu(node.meta.get("val"))
                self.nodes.add(node)

    def _add_block(self, node: Node, block: Block) -> None:
        graph, values = block.module.graph, self.nodes.values
        if self._has_values(block.operands):
            operands = map_arg(list(block.operands), values.__getitem__)
            values.update(zip(graph.find_nodes(op="placeholder"), operands, strict=True))
            self._add_all(graph)
            if self._has_values((output := graph.output_node()).all_input_nodes):
                values[node] = map_arg(output.args[0], values.__getitem__)

    def _add_vmap(self, nodes: Sequence[Node]) -> None:
        block, results = outlined(nodes)
        with self._refusing(nodes[0], "torch.vmap"):
            if self._has_values(block.operands):
                self.nodes.add_traced(block, results)

    def _has_values(self, operands: Sequence[Any]) -> bool:
        """A node without one was refused, which says enough."""
        return all(each in self.nodes.values for each in operands if isinstance(each, Node))

    @contextmanager
    def _refusing(self, node: Node, what: str) -> Iterator[None]:
        self.b.location = named(place := place_of(node))
        try:
            yield
        except BrazeError as error:
            self.refusals.add(what, error, place)
            self.nodes.add_stand_in(node)

    def _weight(self, node: Node) -> Any:
        source: InputSpec = self.sources[node.name]
        if source.kind is InputKind.USER_INPUT:
            return node.meta["val"]
        return self.nodes.constant(self._stored(source.target or ""), copy=not self.owns_weights)

    def _stored(self, name: str) -> torch.Tensor:
        tensor = self.program.state_dict.get(name, self.program.constants.get(name))
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            raise BrazeError(f"a {type(tensor).__name__} is not supported")
        assert isinstance(tensor, torch.Tensor)
        return tensor

    def _returned(self) -> tuple[list[Any], dict[str, Any]]:
        """What the caller gets, and the values to write back to buffers."""
        returned = list[Any]()
        written: dict[str, Any] = {name: last_write(node) for name, node in self.buffers.items()}
        results: Any = self.program.graph.output_node().args[0]
        for result, spec in zip(results, self.program.graph_signature.output_specs, strict=True):
            if spec.kind is OutputKind.USER_OUTPUT:
                returned.append(result)
            elif spec.kind is OutputKind.BUFFER_MUTATION and spec.target in self.buffers:
                written[spec.target] = result
            elif spec.kind is not OutputKind.TOKEN:
                what = spec.kind.name.lower().replace("_", " ")
                self.refusals.add(what, "not supported", spec.target or spec.arg.name)
        return returned, written

    def _output(self, result: Any) -> Tensor:
        value = self.nodes.values[result] if isinstance(result, Node) else result
        if isinstance(value, Tensor):
            return value
        if isinstance(value, Complex):
            raise BrazeError(f"the output {result} is complex; return torch.view_as_real of it")
        if type(value) not in _NUMBER_TYPES:
            raise BrazeError(f"an output must be a tensor or a number, not {result!r}")
        return self.b.operand(value, _NUMBER_TYPES[type(value)])


def declared_outputs(program: ExportedProgram, symbols: Symbols) -> list[Port]:
    """For a program that is not imported yet. A shape with no expression is the symbol `...`."""
    results: Any = program.graph.output_node().args[0]
    specs: list[Spec] = []
    for result, spec in zip(results, program.graph_signature.output_specs, strict=True):
        if spec.kind is not OutputKind.USER_OUTPUT or result is None:
            continue
        example = result.meta["val"] if isinstance(result, Node) else result
        if not isinstance(example, torch.Tensor):
            specs.append(Spec((), _NUMBER_TYPES.get(type(example), DType.I64)))
            continue
        try:
            specs.append(symbols.spec(example))
        except BrazeError:
            specs.append(Spec((symbol("..."),), dtype_of(example.dtype)))
    return list(map(Port, _output_names(program, len(specs)), specs))


def _output_names(program: ExportedProgram, count: int) -> list[str]:
    """The keys, if the program returns a dictionary of tensors."""
    structure: Any = program.call_spec.out_spec
    keys = structure.context if isinstance(structure.context, list) else []
    is_flat = len(keys) == structure.num_leaves == count
    if is_flat and all(isinstance(key, str) for key in keys):
        return keys
    return [f"output{number}" for number in range(count)]
