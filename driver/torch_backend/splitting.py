"""Dividing a captured graph between compiled code and PyTorch.

PyTorch runs what Braze refused, and what is not arithmetic on tensors: drawing random numbers,
computing with Python's numbers, and moving tensors between devices.

Time goes in rounds. In each round PyTorch has a turn, and then each device has one for compiled
code. A node takes the first turn of its kind in which its inputs are ready. The nodes of one
device's turn are a part, so a graph that Braze takes whole is one part.

Views, constants and formulas over sizes cost nothing, and have no turn. Whoever needs one computes
it. So a result that is a view in eager mode is the same view here.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import sympy
import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import is_nested_int, statically_known_true, sym_eq
from torch.utils import _pytree as pytree

from ...frontends.torch.captured import Part, guessed
from ...frontends.torch.mutation import writes
from .randomness import is_draw

_aten: Any = torch.ops.aten
_INTEGERS = int | torch.SymInt | torch.SymBool
_ABOUT_NUMBERS = (
    _aten._assert_scalar.default,
    _aten.sym_constrain_range.default,
    _aten.sym_constrain_range_for_size.default,
)


class Source(NamedTuple):
    """Where one of PyTorch's symbols gets its value."""

    node: Node
    axis: int | None
    """Of the node's tensor, unless the node is the number itself."""
    example: int


class Split:
    def __init__(self, graph: Graph, refused: Collection[Node]) -> None:
        self.graph = graph
        self.sources: dict[sympy.Symbol, Source] = {}
        self.free: set[Node] = set()
        """The nodes without a turn."""
        self.parts: dict[int, Part] = {}
        """By their turns. Their outputs are yet to be filled in."""
        self.natives: dict[int, list[Node]] = defaultdict(list)
        """What PyTorch runs in each of its turns."""
        self.turns: dict[Node, int] = {}
        """For a free node, the first turn in which it can be computed."""
        # Of an operator with several results, PyTorch runs all or nothing.
        self._refused = {
            n.all_input_nodes[0] if n.target is operator.getitem else n for n in refused
        }
        devices = (tensor.device for node in graph.nodes for tensor in _tensors(node))
        self._players = [None, *dict.fromkeys(devices)]
        for node in graph.nodes:
            if node.op != "output":
                self._place(node)
                self._note_sources(node)
        self._order = {node: place for place, node in enumerate(graph.nodes)}
        for turn, part in self.parts.items():
            self._complete(turn, part)

    def is_formula(self, node: Node) -> bool:
        """Whether it is an integer that follows from the symbols so far."""
        is_integer = node.op == "call_function" and isinstance(node.meta.get("val"), _INTEGERS)
        return is_integer and symbols_of(node) <= self.sources.keys()

    def _place(self, node: Node) -> None:
        given = [self.sources[each].node for each in symbols_of(node) & self.sources.keys()]
        is_formula = self.is_formula(node)
        inputs = given if is_formula else [*given, *node.all_input_nodes]
        self.turns[node] = ready = max((self.turns[each] for each in inputs), default=0)
        if node.op == "get_attr" or is_formula or self._is_view(node):
            self.free.add(node)
        elif node.op == "placeholder":
            return
        elif node.target is operator.getitem:
            (self.parts[ready].nodes if ready in self.parts else self.natives[ready]).append(node)
        elif writes(node.target):
            self._place_write(node)
        elif (device := self._device(node)) is None:
            self._place_native(node, ready)
        else:
            self.turns[node] = turn = self._next_turn(device, ready)
            self.parts.setdefault(turn, Part(device)).nodes.append(node)

    def _place_native(self, node: Node, ready: int) -> None:
        """PyTorch's nodes keep their order, since they may have effects."""
        self.turns[node] = turn = self._next_turn(None, max((ready, *self.natives)))
        self.natives[turn].append(node)

    def _place_write(self, node: Node) -> None:
        """The last part writes in place what it has computed. Anything else may yet be read."""
        last = max((0, *self.parts, *self.natives))
        if node.target is _aten.copy_.default and (part := self.parts.get(last)):
            target, value = node.all_input_nodes[0], node.all_input_nodes[-1]
            is_here = self.turns[value] == last and target.op == "placeholder"
            if is_here and node not in self._refused and _can_hold(target, value, part.device):
                part.writes[target], self.turns[node] = value, last
                return
        self._place_native(node, last)

    def _next_turn(self, player: torch.device | None, ready: int) -> int:
        return ready + (self._players.index(player) - ready) % len(self._players)

    def _is_view(self, node: Node) -> bool:
        if node.target is operator.getitem:
            return node.args[0] in self.free
        is_view = isinstance(node.target, OpOverload) and node.target.is_view
        is_view |= node.target is _aten._unsafe_view.default  # which its schema hides
        return is_view and node not in self._refused

    def _device(self, node: Node) -> torch.device | None:
        """Where compiled code would run the node, or `None` if it is PyTorch's to run."""
        if node in self._refused or is_draw(node) or node.target in _ABOUT_NUMBERS:
            return None
        if isinstance(node.meta.get("val"), _INTEGERS | float | torch.SymFloat):
            return None
        # An operator on a GPU may read a scalar that is on the CPU.
        read = [tensor for each in node.all_input_nodes for tensor in _tensors(each)]
        made = list(_tensors(node)) or read
        others = [tensor for tensor in read if tensor.ndim or not tensor.is_cpu]
        devices = {tensor.device for tensor in (*made, *others)}
        is_known = len(devices) == 1 and all(each.type in ("cpu", "cuda") for each in devices)
        return devices.pop() if is_known else None

    def _note_sources(self, node: Node) -> None:
        example = node.meta.get("val")
        sizes = enumerate(example.shape) if isinstance(example, torch.Tensor) else [(None, example)]
        for axis, size in sizes:
            if isinstance(size, torch.SymInt) and (formula := size.node.expr).is_symbol:
                if not is_nested_int(size):  # which stands for a nested tensor's many lengths
                    self.sources.setdefault(formula, Source(node, axis, guessed(size)))
            elif isinstance(size, torch.SymBool):  # `item()` of a bool is `symbol == 1`.
                for symbol in size.node.expr.free_symbols:
                    self.sources.setdefault(symbol, Source(node, axis, 1))

    def _complete(self, turn: int, part: Part) -> None:
        """Add the free nodes that the part needs, its inputs and its symbols."""
        nodes, inputs = set(part.nodes), set(part.writes)
        needed = [*part.writes.values(), *(x for node in nodes for x in node.all_input_nodes)]
        while needed:
            if (node := needed.pop()) in nodes:
                continue
            is_integer = isinstance(node.meta.get("val"), _INTEGERS)
            (nodes if is_integer or node in self.free else inputs).add(node)
            if node in self.free and not is_integer:
                needed += node.all_input_nodes
        part.nodes, part.inputs = self._sorted(nodes), self._sorted(inputs)
        used = set[sympy.Symbol]().union(*map(symbols_of, nodes | inputs))
        for symbol, source in self.sources.items():
            if symbol in used and (self.turns[source.node] < turn):
                part.symbols[symbol] = source.example

    def _sorted(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._order.__getitem__)


def symbols_of(node: Node) -> set[sympy.Symbol]:
    """Those in an integer, or in the shapes of tensors."""
    sizes = [node.meta.get("val"), *(size for tensor in _tensors(node) for size in tensor.shape)]
    formulas = [size.node.expr for size in sizes if isinstance(size, torch.SymInt | torch.SymBool)]
    return set[sympy.Symbol]().union(*(formula.free_symbols for formula in formulas))


def _tensors(node: Node) -> Iterator[torch.Tensor]:
    example = node.meta.get("val")
    leaves = pytree.tree_leaves(example) if isinstance(example, list | tuple) else [example]
    return (each for each in leaves if isinstance(each, torch.Tensor))


def _can_hold(target: Node, value: Node, device: torch.device) -> bool:
    """Whether the value's bytes can go into the target's memory as they are."""
    old, new = target.meta["val"], value.meta["val"]
    is_alike = old.dtype == new.dtype and statically_known_true(sym_eq(old.shape, new.shape))
    return is_alike and old.device == device and not (old.is_conj() or old.is_neg())
