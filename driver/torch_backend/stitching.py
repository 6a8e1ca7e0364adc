"""The Python function that runs a split graph: PyTorch's nodes and the compiled parts in turn.

It is an fx graph again. For `relu(x @ w.T).T`, with the rows of `x` open, it is

    def forward(self, rows, x, w):
        results = part((rows,), [x.contiguous(), w.contiguous()])
        return (torch.ops.aten.t.default(results[0]),)
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.fx.node import map_arg
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from ...errors import BrazeError
from ...frontends.torch.captured import Part, inverse, memory_order
from .parts import PartFunction
from .splitting import Split


class Stitcher:
    """A part's outputs are the nodes that turn out to be asked for."""

    def __init__(self, split: Split, frozen: Collection[Node]) -> None:
        self._split, self._frozen = split, frozen
        self._graph = graph = Graph()
        self._tracer = GraphAppendingTracer(graph)
        self._values: dict[Node, Any] = {}
        self._calls: dict[int, Node] = {}
        for node in split.graph.find_nodes(op="placeholder"):
            self._values[node] = graph.placeholder(node.name)
        for turn in sorted({*split.parts, *split.natives}):
            if turn in split.parts:
                self._calls[turn] = self._call(split.parts[turn])
            for node in split.natives.get(turn, ()):
                self._values[node] = self._copy(node)
        graph.output(map_arg(split.graph.output_node().args[0], self._value))
        self.parts = [split.parts[turn] for turn in self._calls]

    def function(self, module: GraphModule, parts: Sequence[PartFunction]) -> Callable[..., Any]:
        """`module` has the constants and the subgraphs."""
        for call, function in zip(self._calls.values(), parts, strict=True):
            call.target = function
        return GraphModule(module, self._graph).forward

    def _value(self, node: Node) -> Any:
        if node not in self._values:
            self._values[node] = self._made(node)
        return self._values[node]

    def _made(self, node: Node) -> Any:
        split = self._split
        if node in split.free:
            return self._number(node.meta["val"]) if split.is_formula(node) else self._copy(node)
        if node.target is torch.ops.aten.copy_.default:
            return self._value(node.all_input_nodes[0])
        turn = split.turns[node]
        outputs, order = split.parts[turn].outputs, memory_order(node.meta["val"])
        result = self._graph.call_function(operator.getitem, (self._calls[turn], len(outputs)))
        outputs.append(node)
        if is_complex := node.meta["val"].is_complex():
            result = self._graph.call_function(torch.view_as_complex, (result,))
        if order == sorted(order) and not is_complex:
            return result
        # Autograd forbids writes to a result that is a view, and `detach` hides that this is one.
        return self._method("detach", self._method("permute", result, inverse(order)))

    def _copy(self, node: Node) -> Node:
        args, kwargs = map_arg((node.args, node.kwargs), self._value)
        return self._graph.create_node(node.op, node.target, args, kwargs, node.name)

    def _number(self, example: Any) -> Any:
        if isinstance(example, int):
            return example
        formula = example.node.expr
        known: Any = {s: Proxy(self._symbol(s), self._tracer) for s in formula.free_symbols}
        result = sympy_interp(PythonReferenceAnalysis, known, formula)
        return result.node if isinstance(result, Proxy) else result

    def _symbol(self, symbol: sympy.Symbol) -> Node:
        node, axis, _ = self._split.sources[symbol]
        return self._value(node) if axis is None else self._method("size", self._value(node), axis)

    def _call(self, part: Part) -> Node:
        graph = self._graph
        given = {node: self._in_memory_order(node, part.device) for node in part.inputs}
        dense = {
            node: tensor if node in self._frozen else self._method("contiguous", tensor)
            for node, tensor in given.items()
        }
        sizes = tuple(map(self._symbol, part.symbols))
        call = graph.call_function(_not_compiled_yet, (sizes, list(dense.values())))
        for node in part.writes:
            graph.call_function(_write_back, (given[node], dense[node]))
        return call

    def _in_memory_order(self, node: Node, device: torch.device) -> Node:
        value, example = self._value(node), node.meta["val"]
        if node in self._frozen:
            return value
        if not isinstance(example, torch.Tensor):
            return self._graph.call_function(_scalar, (value, torch.float64, device))
        if node.op != "placeholder" and self._split.turns[node] not in self._split.parts:
            shape = tuple(map(self._number, example.shape))
            self._graph.call_function(_check, (value, shape, example.dtype, node.name))
        if example.device != device:
            return self._graph.call_function(_moved, (value, device))
        if example.is_neg():
            value = self._method("resolve_neg", value)
        if (order := memory_order(example)) != sorted(order):
            value = self._method("permute", value, order)
        if not example.is_complex():
            return value
        return self._graph.call_function(torch.view_as_real, (self._method("resolve_conj", value),))

    def _method(self, name: str, *arguments: Any) -> Node:
        return self._graph.call_method(name, arguments)


def _not_compiled_yet(*_: object) -> None:
    raise AssertionError("`Stitcher.function` replaces this")


def _scalar(value: float, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.full((), value, dtype=dtype, device=device)


def _moved(x: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy from the host would wait for the GPU, and filling a scalar there does not."""
    return x.to(device) if x.ndim else _scalar(x.item(), x.dtype, device)


def _write_back(given: torch.Tensor, dense: torch.Tensor) -> None:
    if dense is not given:
        given.copy_(dense)


def _check(x: torch.Tensor, shape: tuple[int, ...], dtype: torch.dtype, name: str) -> None:
    """Compiled code trusts its inputs' types, and a custom operator may declare a wrong one."""
    if x.shape != shape or x.dtype != dtype:
        raise BrazeError(
            f"{name} gave {x.dtype} {list(x.shape)}, but was declared to give {dtype} {list(shape)}"
        )
