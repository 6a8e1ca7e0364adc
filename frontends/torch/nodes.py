"""Converting the nodes of an fx graph.

A node's converter is looked up in the table of operators. If there is none, PyTorch's decomposition
of the operator is traced, and that small graph is converted in the same way. A node's "example" is
the fake tensor that PyTorch recorded for it, which gives its type.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from ...dialects.core.locations import LocatedError
from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.spec import Spec
from ...dialects.graph import Tensor
from ...errors import BrazeError
from . import operators as operators  # importing them fills the table
from .blocks import Block
from .builder import AtenBuilder
from .control import CONTROL_FLOW, OTHER_CONTROL_FLOW
from .decompositions import decompose, signature
from .mutation import is_updated_again, out_of_place, type_before_write
from .operators.complex_numbers import convert_complex
from .operators.selection import SELECTIONS
from .pairs import Complex, has_complex
from .sizes import Symbols
from .storage import ADDRESSING, storage_of
from .table import convert, is_among, name_of
from .tensors import array_of, dtype_of

_ITEMS = ("aten.item.default", "aten._local_scalar_dense.default")


def is_control_flow(node: Node) -> bool:
    return name_of(node.target) in CONTROL_FLOW


def _finds_sizes(node: Node) -> bool:
    return name_of(node.target) in _ITEMS or is_among(node.target, SELECTIONS)


class NodeImporter:
    """Imports a program's graph, or the decomposition of one of its operators."""

    def __init__(
        self,
        b: AtenBuilder,
        symbols: Symbols,
        examples: Mapping[str, int],
        decomposing: Sequence[str] = (),
    ) -> None:
        self.b = b
        self.symbols = symbols
        self.examples = examples
        """A value that each open size had during the export."""
        self.decomposing = decomposing
        """The calls whose decompositions led to this graph, so that a cycle is noticed."""
        self.values: dict[Node, Any] = {}

    def add(self, node: Node) -> None:
        """Convert a call, whose inputs have been converted."""
        example = node.meta.get("val")
        if is_control_flow(node) or (self.symbols.unknown(example) and _finds_sizes(node)):
            self.values[node] = self._learned(example, self._from_data(node))
        elif isinstance(example, bool | torch.SymBool) and not self.symbols.unknown(example):
            self.values[node] = self.symbols.condition(example)
        elif isinstance(example, int | torch.SymInt):
            self.values[node] = self.symbols.size(example)
        elif node.target is operator.getitem:
            self.values[node] = self._item(node)
        else:
            with self.b.rounding_once():
                self.values[node] = self._call(node, example)

    def add_traced(self, block: Block, results: Sequence[Node]) -> None:
        """Convert a block by way of the operators that a run of it calls."""
        values = self._decomposed(block.module, self._arguments(block.operands), {})
        for node, value in zip(results, values, strict=True):
            self.values[node] = self._fitted(value, node.meta["val"])

    def add_stand_in(self, node: Node) -> None:
        """Use zeros for a node that was refused, so that later nodes can still be checked."""

        def zeros(example: Any) -> Tensor | Complex | None:
            x = (spec := self._spec(example)) and self.b.constant(0, spec.dtype, spec.shape)
            return Complex(x, x) if x is not None and has_complex(example) else x

        example = node.meta.get("val")
        with suppress(BrazeError):
            if isinstance(example, torch.Tensor | list | tuple):
                self.values[node] = pytree.tree_map(zeros, example)

    def constant(self, tensor: torch.Tensor, copy: bool = False) -> Tensor | Complex:
        """A weight. Unless it is copied, the model may share its memory."""
        if tensor.is_complex():
            return Complex.of(self._constant(torch.view_as_real(tensor.resolve_conj()), copy))
        return self._constant(tensor, copy)

    def _constant(self, tensor: torch.Tensor, copy: bool) -> Tensor:
        return self.b.constant(np.array(array_of(tensor), copy=copy or None, order="C"))

    def _from_data(self, node: Node) -> Any:
        """Convert control flow, or an operator whose results have sizes from the data."""
        name, module = name_of(node.target), node.graph.owning_module

        def argument(each: Node) -> Any:
            if each.op == "get_attr" and name in CONTROL_FLOW:
                return partial(self._subgraph, getattr(module, str(each.target)))
            return self.values[each]

        args: Any = map_arg(node.args, argument)
        if has_complex(node.meta.get("val")) or (name not in CONTROL_FLOW and has_complex(args)):
            raise BrazeError("it is not supported on complex numbers")
        if name in CONTROL_FLOW:
            return CONTROL_FLOW[name](self.b, *args)
        kwargs = self._arguments(node.kwargs)
        return args[0] if name in _ITEMS else convert(self.b, node.target, args, kwargs)

    def _subgraph(self, module: GraphModule, *arguments: Any) -> Any:
        """Import a branch or a loop's body. Its sizes from the data are new at each import."""
        symbols = Symbols(dict(self.symbols.meanings))
        inner = NodeImporter(self.b, symbols, self.examples, self.decomposing)
        module.graph.eliminate_dead_code()
        pairs = zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True)
        return inner._inline(module, [inner._learned(n.meta.get("val"), x) for n, x in pairs])

    def _learned(self, example: Any, value: Any) -> Any:
        """Bind PyTorch's new symbols in `example` to our sizes, which `value` gives."""
        meanings, unknown = self.symbols.meanings, self.symbols.unknown(example)
        if isinstance(example, list | tuple):
            return [self._learned(*pair) for pair in zip(example, value, strict=True)]
        if not isinstance(value, Tensor):
            return value
        if isinstance(example, torch.Tensor):
            for size, extent in zip(example.shape, value.shape, strict=True):
                if isinstance(size, torch.SymInt) and size.node.expr in unknown:
                    meanings.setdefault(size.node.expr, extent)
            return self._fitted(value, example)
        for symbol in unknown:
            # A size cannot be negative, so an integer that can be is the difference of two sizes.
            number = self.b.cast(value, DType.I64)
            may_be_negative = example.node.shape_env.bound_sympy(symbol).lower < 0
            below = self.b.size_from(self.b.max(-number, 0)) if may_be_negative else 0
            meanings[symbol] = self.b.size_from(self.b.max(number, 0) if below else number) - below
        is_bool = isinstance(example, bool | torch.SymBool)
        return self.symbols.condition(example) if is_bool else self.symbols.size(example)

    def _item(self, node: Node) -> Any:
        results, index = self._arguments(node.args)
        if results[index] is None and node.users:
            source = name_of(node.all_input_nodes[0].target)
            raise BrazeError(f"result {index} of {source} is not supported")
        return results[index]

    def _call(self, node: Node, example: Any) -> Any:
        target = out_of_place(node.target)
        args, kwargs = self._arguments((node.args, node.kwargs))
        is_list = isinstance(example, list | tuple)
        self._describe(node, example if is_list else [example])
        if is_among(target, ADDRESSING):
            owner, self.b.storage = storage_of(node.all_input_nodes[0], self.symbols)
            args = (self.values[owner], *args[1:])
        if (is_complex := has_complex(example)) or has_complex((args, kwargs)):
            results = convert_complex(self.b, target, args, kwargs, is_complex)
        else:
            results = convert(self.b, target, args, kwargs)
        if results is NotImplemented:
            results = self._decomposed(target, args, kwargs)
        return self._fitted(results, example)

    def _describe(self, node: Node, examples: Sequence[Any]) -> None:
        """Tell the builder what the node's converter is to compute."""
        b, specs = self.b, list(map(self._spec, examples))
        b.results, b.is_updated_again = list(filter(None, specs)), is_updated_again(node)
        if specs and specs[0]:
            wider = type_before_write(node)
            b.result = specs[0]._replace(dtype=dtype_of(wider.to_real())) if wider else specs[0]

    def _decomposed(self, target: Any, args: Any, kwargs: Any) -> Any:
        guesses = dict.fromkeys(sorted(self.b.assumptions.data_sizes), expr.OPEN_SIZE_HINT)
        examples, call = {**self.examples, **guesses}, signature(target, args, kwargs)
        found = call not in self.decomposing and decompose(self.b, target, args, kwargs, examples)
        if not found:
            part = f"its part {name_of(target)} is " if self.decomposing else ""
            raise BrazeError(f"{part}not supported")
        for slack in found.slacks:
            self.b.assumptions.require(slack)
        inner = NodeImporter(self.b, found.symbols, self.examples, (*self.decomposing, call))
        return inner._inline(found.module, found.arguments)

    def _inline(self, module: GraphModule, arguments: Sequence[Any]) -> Any:
        graph = module.graph
        self.values.update(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in graph.nodes:
            if node.op == "get_attr" and not any(map(is_control_flow, node.users)):
                if isinstance(stored := getattr(module, node.target), GraphModule):
                    raise BrazeError(OTHER_CONTROL_FLOW)
                self.values[node] = self.constant(stored)
            elif node.op == "call_function":
                self._add_inner(node)
        return self._arguments(graph.output_node().args[0])

    def _add_inner(self, node: Node) -> None:
        """A refusal is reported at the outer node, so it names the operator of a branch or loop."""
        try:
            self.add(node)
        except BrazeError as error:
            if self.decomposing:
                raise
            reason = error.reason if isinstance(error, LocatedError) else error
            raise BrazeError(f"inside it, {name_of(node.target)}: {reason}") from error

    def _arguments(self, arguments: Any) -> Any:
        return map_arg(arguments, self.values.__getitem__)

    def _spec(self, example: Any) -> Spec | None:
        """For a complex tensor, the type of each part."""
        if isinstance(example, float | torch.SymFloat | torch.SymBool):
            return Spec((), DType.BOOL if isinstance(example, torch.SymBool) else DType.F64)
        if not isinstance(example, torch.Tensor):
            return None
        return self.symbols.spec(example, example.dtype.to_real())

    def _fitted(self, result: Any, example: Any) -> Any:
        """`result` with the element type and the size expressions that PyTorch inferred."""
        if isinstance(example, list | tuple):
            return [self._fitted(*pair) for pair in zip(result, example, strict=True)]
        if result is None or (spec := self._spec(example)) is None:
            return None
        fitted = partial(self._conformed, spec=spec)
        return result.map(fitted) if isinstance(result, Complex) else fitted(result)

    def _conformed(self, result: Tensor, spec: Spec) -> Tensor:
        if spec.shape == (0,):  # What an operator keeps for its gradient depends on the device.
            return self.b.constant(0, spec.dtype, spec.shape)
        for size in filter(expr.symbols, spec.shape):
            self.b.assumptions.require(size)
        result = self.b.conform(self.b.cast(result, spec.dtype), spec.shape)
        if result.spec != spec:
            raise BrazeError(f"the result is {result.spec}, where PyTorch has {spec}")
        return result
