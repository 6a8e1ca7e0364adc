"""Converting the nodes of an fx graph: by the table, or else by decomposing them."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from ...dialects import expr
from ...dialects.dtypes import DType
from ...dialects.graph import Tensor
from ...dialects.spec import Spec
from ...errors import BrazeError
from . import operators as operators  # importing them fills the table
from .builder import AtenBuilder
from .decompositions import decompose
from .mutation import out_of_place
from .sizes import Symbols
from .table import convert, name_of
from .tensors import array_of


class NodeImporter:
    """Imports a program's graph, or the decomposition of one of its operators."""

    def __init__(
        self,
        b: AtenBuilder,
        symbols: Symbols,
        examples: Mapping[str, int],
        decomposing: Sequence[Any] = (),
    ) -> None:
        self.b = b
        self.symbols = symbols
        self.examples = examples
        """A value that each open size had during the export."""
        self.decomposing = decomposing
        """The operators that this graph is a part of."""
        self.values: dict[Node, Any] = {}

    def add(self, node: Node) -> None:
        """Convert a call, whose inputs have been converted."""
        example = node.meta.get("val")
        if isinstance(example, bool | torch.SymBool):
            self.values[node] = self.symbols.condition(example)
        elif isinstance(example, int | torch.SymInt):
            self.values[node] = self.symbols.size(example)
        elif node.target is operator.getitem:
            self.values[node] = self._item(node)
        else:
            self.values[node] = self._call(node, example)

    def add_stand_in(self, node: Node) -> None:
        """Zeros for a node that was refused, so that the nodes after it can still be judged."""

        def zeros(example: Any) -> Tensor | None:
            spec = self._spec(example)
            return spec and self.b.constant(0, spec.dtype, spec.shape)

        example = node.meta.get("val")
        with suppress(BrazeError):
            if isinstance(example, torch.Tensor | list | tuple):
                self.values[node] = pytree.tree_map(zeros, example)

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
        specs = [self._spec(each) for each in (example if is_list else [example])]
        if specs and specs[0]:
            self.b.result = specs[0]
        results = convert(self.b, target, args, kwargs)
        if results is NotImplemented:
            results = self._decomposed(target, args, kwargs)
        if is_list:
            return [self._fitted(*pair) for pair in zip(results, specs, strict=True)]
        return self._fitted(results, specs[0])

    def _decomposed(self, target: Any, args: Any, kwargs: Any) -> Any:
        found = target not in self.decomposing and decompose(target, args, kwargs, self.examples)
        if not found:
            part = f"its part {name_of(target)} is " if self.decomposing else ""
            raise BrazeError(f"{part}not supported")
        for margin in found.margins:
            self.b.assumptions.require(margin)
        inner = NodeImporter(self.b, found.symbols, self.examples, (*self.decomposing, target))
        return inner._inline(found.module, found.arguments)

    def _inline(self, module: GraphModule, arguments: Sequence[Any]) -> Any:
        graph = module.graph
        graph.eliminate_dead_code()
        self.values.update(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in graph.nodes:
            if node.op == "get_attr":
                self.values[node] = self.b.constant(array_of(getattr(module, node.target)))
            elif node.op == "call_function":
                self.add(node)
        return self._arguments(graph.output_node().args[0])

    def _arguments(self, arguments: Any) -> Any:
        return map_arg(arguments, self.values.__getitem__)

    def _spec(self, example: Any) -> Spec | None:
        if isinstance(example, float | torch.SymFloat):
            return Spec((), DType.F64)
        return self.symbols.spec(example) if isinstance(example, torch.Tensor) else None

    def _fitted(self, result: Tensor | None, spec: Spec | None) -> Tensor | None:
        """With the type that PyTorch inferred, and its spelling of the open sizes."""
        if result is None or spec is None:
            return None
        for size in filter(expr.symbols, spec.shape):
            self.b.assumptions.require(size)
        result = self.b.conform(self.b.cast(result, spec.dtype), spec.shape)
        if result.spec != spec:
            raise BrazeError(f"the result is {result.spec}, where PyTorch has {spec}")
        return result
