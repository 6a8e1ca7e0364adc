"""Shape arithmetic that the importer has seen before, and need not convert again.

An exporter writes the same few steps in every layer: take a shape, pick sizes from it, join them
with constants. They are most of a transformer's nodes. Equal constants get one number here, so a
node is known by its operator, its attributes and its inputs' numbers.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from xdsl.ir import SSAValue

from ...dialects.graph import ConstantOp, SizesOp, Tensor
from ...dialects.graph.folding import FOLD_LIMIT
from .nodes import Node
from .table import Definition
from .values import Value

# Operators whose result follows from the inputs and the attributes alone.
_ARITHMETIC = frozenset([
    "Add", "Cast", "Concat", "Constant", "ConstantOfShape", "Div", "Equal", "Gather", "Mul",
    "Reshape", "Shape", "Slice", "Squeeze", "Sub", "Transpose", "Unsqueeze", "Where",
])  # fmt: skip


class Repeats:
    """The nodes of one graph that gave a small constant."""

    def __init__(self) -> None:
        self.results: dict[Hashable, Sequence[Value]] = {}
        self._numbers: dict[SSAValue, int | None] = {}
        self._constants: dict[Hashable, int] = {}

    def key(self, node: Node, inputs: Sequence[Value | None]) -> Hashable | None:
        """Equal for nodes that give the same result, or `None` if this one is no arithmetic."""
        kind = node.proto.op_type
        if kind not in _ARITHMETIC or not isinstance(node.meaning, Definition):
            return None
        parts: list[Hashable] = [node.meaning, len(node.outputs)]
        for x in inputs:
            if not isinstance(x, Tensor):
                return None
            if (part := x.shape if kind == "Shape" else self._number(x)) is None:
                return None
            parts.append(part)
        return *parts, *[each.SerializeToString() for each in node.proto.attribute]

    def remember(self, key: Hashable, results: Sequence[Value]) -> None:
        if all(isinstance(x, Tensor) and self._number(x) is not None for x in results):
            self.results[key] = results

    def _number(self, x: Tensor) -> int | None:
        if (number := self._numbers.get(x.value, -1)) == -1:
            op, number = x.value.owner, None
            if type(op) is SizesOp or (type(op) is ConstantOp and op.value.data.size <= FOLD_LIMIT):
                number = self._constants.setdefault((op.value.data, x.spec), len(self._constants))
            self._numbers[x.value] = number
        return number
