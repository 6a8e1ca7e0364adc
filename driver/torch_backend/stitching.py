"""The Python function that runs a split graph: PyTorch's nodes and the compiled parts in turn.

It is an fx graph again. For `relu(x @ w.T).T`, with the rows of `x` open, it is

    def forward(self, rows, x, w):
        results = part((rows,), [x.contiguous(), w.contiguous()])
        return (torch.ops.aten.t.default(results[0]),)
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._sympy.printers import PythonPrinter

from ...dialects.graph.base import inverse
from ...errors import BrazeError
from ...frontends.torch.captured import Part, guessed, memory_order
from .parts import PartFunction
from .splitting import Split


class Stitcher:
    """A part's outputs are the nodes that turn out to be asked for."""

    def __init__(self, split: Split, frozen: Collection[Node], is_guarded: bool) -> None:
        """Dynamo guards the types of a forward graph's inputs, but not those of a backward one."""
        self._split, self._frozen, self._is_guarded = split, frozen, is_guarded
        self._graph = graph = Graph()
        self._formulas: dict[sympy.Basic, Node] = {}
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
        pending = [node]  # A chain of views may be too long for a recursion.
        while pending:
            is_view = (last := pending[-1]) in self._split.free and not self._split.is_formula(last)
            if is_view and (missing := [x for x in last.all_input_nodes if x not in self._values]):
                pending += missing
            elif pending.pop() not in self._values:
                self._values[last] = self._made(last)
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
        if order != sorted(order) or is_complex:
            # Autograd forbids writes to a result that is a view. `detach` hides that this is one.
            result = self._method("detach", self._method("permute", result, inverse(order)))
        if _has_gaps(example := node.meta["val"]):
            layout = [example.storage_offset(), *example.stride()]
            if self._knows(layout):
                return self._graph.call_function(_spread, (result, *map(self._number, layout)))
        return result

    def _knows(self, numbers: Sequence[Any]) -> bool:
        formulas = [each.node.expr for each in numbers if not isinstance(each, int)]
        return all(formula.free_symbols <= self._split.sources.keys() for formula in formulas)

    def _copy(self, node: Node) -> Node:
        args, kwargs = map_arg((node.args, node.kwargs), self._value)
        return self._graph.create_node(node.op, node.target, args, kwargs, node.name)

    def _number(self, example: Any) -> Any:
        if isinstance(example, int):
            return example
        if (formula := example.node.expr).is_symbol:
            return self._symbol(formula)
        if formula not in self._formulas:
            symbols = list(formula.free_symbols)
            function, sizes = _evaluator(formula, symbols), tuple(map(self._symbol, symbols))
            self._formulas[formula] = self._graph.call_function(function, sizes)
        return self._formulas[formula]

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
        is_ours = node.op != "placeholder" and self._split.turns[node] in self._split.parts
        is_trusted = is_ours or (node.op == "placeholder" and self._is_guarded)
        if not is_trusted and self._knows(example.shape):  # or else the importer refuses it
            declared = tuple(map(self._number, example.shape)), example.dtype, example.is_cpu
            value = self._graph.call_function(_checked, (value, declared, node.name))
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


def _evaluator(formula: sympy.Basic, symbols: Sequence[sympy.Basic]) -> Callable[..., Any]:
    """In the words that dynamo's guards have for it."""
    scope: dict[str, Any] = {"__name__": __name__, "math": math, "torch": torch}
    text = PythonPrinter().doprint(formula)
    exec(f"def formula({', '.join(map(str, symbols))}): return {text}", scope)
    return scope["formula"]


def _scalar(value: float, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.full((), value, dtype=dtype, device=device)


def _moved(x: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy from the host would wait for the GPU, and filling a scalar there does not."""
    return x.to(device) if x.ndim else _scalar(x.item(), x.dtype, device)


def _write_back(given: torch.Tensor, dense: torch.Tensor) -> None:
    if dense is not given:
        given.copy_(dense)


def _has_gaps(example: torch.Tensor) -> bool:
    """Or starts late in its storage. Few results do: those of `empty_strided`, and some copies."""
    if example.layout != torch.strided:
        return False
    sizes, strides = (list(map(guessed, each)) for each in (example.shape, example.stride()))
    last = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    return 0 not in sizes + strides and guessed(example.storage_offset()) + last >= math.prod(sizes)


def _spread(x: torch.Tensor, offset: int, *strides: int) -> torch.Tensor:
    last = sum((size - 1) * stride for size, stride in zip(x.shape, strides, strict=True))
    memory = x.new_zeros(max(offset + last + 1, 0))
    return memory.as_strided(x.shape, strides, offset).copy_(x).detach()


def _checked(x: torch.Tensor, declared: tuple[Any, ...], name: str) -> torch.Tensor:
    """Compiled code trusts its inputs, but a custom operator or a hook may give it anything.

    Autograd also has gradients that are zero, or negated, by a flag and not in their memory.
    """
    if (x.shape, x.dtype, x.is_cpu) != declared:
        shape, dtype, is_cpu = declared
        raise BrazeError(
            f"{name} is {x.dtype} {list(x.shape)} on {x.device}, but was declared to be "
            f"{dtype} {list(shape)} on {'the CPU' if is_cpu else 'a GPU'}"
        )
    return x.clone() if x.is_neg() or x._is_zerotensor() else x
