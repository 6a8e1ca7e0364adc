"""From a part of a graph that `torch.compile` captured to a module of graph IR.

Such a graph has only ATen's operators, and its only writes are `copy_`s to its inputs, at its end.
The module's inputs and outputs have their axes in the order that they lie in PyTorch's memory, so a
transposed or channels-last tensor is passed without a copy. A complex one has a further axis, of 2.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy
import torch
from torch.fx import GraphModule, Node
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import program
from ...dialects.core.locations import LocatedError, named
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.spec import Port, Spec
from ...dialects.graph import Tensor
from ...dialects.graph.base import inverse
from ...errors import BrazeError
from ..common.assumptions import Assumptions
from .builder import AtenBuilder
from .control import OTHER_CONTROL_FLOW
from .nodes import NodeImporter, is_control_flow
from .pairs import Complex
from .refusals import place_of
from .sizes import Symbols
from .table import name_of

# PyTorch takes a size of 0 or 1 to be fixed, when it traces a decomposition.
_LEAST_EXAMPLE = 2


@dataclass
class Part:
    """Nodes that are compiled together."""

    device: torch.device
    nodes: list[Node] = field(default_factory=list[Node])
    inputs: list[Node] = field(default_factory=list[Node])
    """Tensors, and floats, which come as tensors of f64."""
    outputs: list[Node] = field(default_factory=list[Node])
    writes: dict[Node, Node] = field(default_factory=dict[Node, Node])
    """The new value of each input that changes. These follow the module's other outputs."""
    symbols: dict[sympy.Symbol, int] = field(default_factory=dict[sympy.Symbol, int])
    """The integers that each call gives, with the values that they had when they were captured."""


class Refused(BrazeError):
    """The nodes that cannot be imported, each with the reason."""

    def __init__(self, reasons: Mapping[Node, str]) -> None:
        first, reason = next(iter(reasons.items()))
        super().__init__(f"{name_of(first.target)}: {reason}")
        self.reasons = reasons


def import_part(
    part: Part, meanings: Sequence[Size], constants: Mapping[Node, torch.Tensor]
) -> ModuleOp:
    """`meanings` has a size for each symbol, and `constants` has some of the inputs.

    An open size that is no input's length gets an empty input of its own, after the others.
    """
    with np.errstate(over="ignore"):  # a scalar may be too large for f16
        symbols = Symbols(dict(zip(part.symbols, meanings, strict=True)))
        return _PartImporter(part, symbols, constants).run()


def memory_order(example: Any) -> list[int]:
    """A tensor's axes, from the outermost in memory to the innermost. A number has none."""
    if not isinstance(example, torch.Tensor) or example.layout != torch.strided:
        return []
    sizes, strides = (list(map(guessed, each)) for each in (example.shape, example.stride()))
    free = [axis for axis, size in enumerate(sizes) if size > 1 and strides[axis]]
    ordered = iter(sorted(free, key=lambda axis: -strides[axis]))
    return [next(ordered) if axis in free else axis for axis in range(len(sizes))]


def guessed(size: int | torch.SymInt) -> int:
    """Its value when it was captured. `int(size)` would make dynamo require that of every call."""
    if isinstance(size, int):
        return size
    formula, known = size.node.expr, size.node.shape_env.backed_var_to_val
    unknown = dict.fromkeys(formula.free_symbols, sympy.Integer(expr.OPEN_SIZE_HINT))
    return int(formula.xreplace(known).xreplace(unknown))


class _PartImporter:
    def __init__(self, part: Part, symbols: Symbols, constants: Mapping[Node, torch.Tensor]):
        self.part, self.symbols, self.constants = part, symbols, constants
        self.reasons: dict[Node, str] = {}
        self.ports: dict[Node, Port] = {}
        for node in part.inputs:
            with self._refusing(*[user for user in node.users if user in part.nodes]):
                if node not in constants:
                    self.ports[node] = Port(node.name, self._stored_spec(node))
        lengths = {size for port in self.ports.values() for size in port.spec.shape}
        examples = {
            name: max(abs(example), _LEAST_EXAMPLE)
            for symbol, example in part.symbols.items()
            for name in expr.symbols(symbols.meanings[symbol])
        }
        unseen = [name for name in examples if expr.symbol(name) not in lengths]
        givers = [Port(name, Spec((expr.symbol(name), 0), DType.BOOL)) for name in unseen]
        self.b = AtenBuilder([*self.ports.values(), *givers], Assumptions())
        self.importer = NodeImporter(self.b, symbols, examples)

    def run(self) -> ModuleOp:
        b, part, values = self.b, self.part, self.importer.values
        for node, argument in zip(self.ports, b.block.args, strict=False):
            values[node] = self._loaded(node, b.tensor(argument))
        for node, tensor in self.constants.items():
            values[node] = self._constant(tensor)
        for node in part.nodes:
            self._add(node)
        outputs: dict[str, Tensor] = {}
        for node in part.outputs:
            if node in values:
                with self._refusing(node):
                    outputs[node.name] = self._stored(node, values[node])
        if self.reasons:
            raise Refused(self.reasons)
        for node, new in part.writes.items():
            outputs[f"{node.name}.next"] = self._stored(node, values[new])
        main = b.finish(list(outputs.values()), list(outputs))
        if part.writes:
            program.set_donations(main, {f"{each.name}.next": each.name for each in part.writes})
        return program.new_module(main)

    def _add(self, node: Node) -> None:
        self.b.location, values = named(place_of(node)), self.importer.values
        graphs = [each for each in node.all_input_nodes if _is_graph(each)]
        is_number = isinstance(node.meta.get("val"), int | torch.SymInt | torch.SymBool)
        # An input without a value was refused, which says enough.
        inputs = [] if is_number else [each for each in node.all_input_nodes if each not in graphs]
        with self._refusing(*(node.users if is_number or node.op == "get_attr" else [node])):
            if graphs and not is_control_flow(node):
                raise BrazeError(OTHER_CONTROL_FLOW)
            if node.op != "get_attr":
                if all(each in values for each in inputs):
                    self.importer.add(node)
            elif not _is_graph(node):
                values[node] = self._constant(_attribute(node))
        if node in self.reasons:
            self.importer.add_stand_in(node)

    @contextmanager
    def _refusing(self, *nodes: Node) -> Iterator[None]:
        try:
            yield
        except BrazeError as error:
            reason = error.reason if isinstance(error, LocatedError) else error.args[0]
            self.reasons |= dict.fromkeys(nodes, reason)

    def _constant(self, tensor: torch.Tensor) -> Tensor | Complex:
        return self.importer.constant(tensor.cpu())

    def _stored_spec(self, node: Node) -> Spec:
        if not isinstance(example := node.meta["val"], torch.Tensor):
            return Spec((), DType.F64)
        shape, dtype = self.symbols.spec(example, example.dtype.to_real())
        pair = [2] * example.is_complex()
        return Spec((*(shape[axis] for axis in memory_order(example)), *pair), dtype)

    def _loaded(self, node: Node, x: Tensor) -> Tensor | Complex:
        order = inverse(memory_order(node.meta["val"]))
        if x.rank == len(order):
            return self.b.transpose(x, order)
        return Complex.of(self.b.transpose(x, [*order, len(order)]))

    def _stored(self, node: Node, x: Tensor | Complex) -> Tensor:
        order = memory_order(node.meta["val"])
        if isinstance(x, Tensor):
            return self.b.transpose(x, order)
        return self.b.transpose(x.stacked(), [*order, len(order)])


def _attribute(node: Node) -> Any:
    return getattr(node.graph.owning_module, str(node.target))


def _is_graph(node: Node) -> bool:
    return node.op == "get_attr" and isinstance(_attribute(node), GraphModule)
