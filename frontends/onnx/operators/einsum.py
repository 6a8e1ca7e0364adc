"""Einsum, as a matmul for each pair of operands that it contracts.

The pair with the smallest result goes first. In `bik,bkj->bij`, a label that both have and that is
still needed (`b`) is a batch axis, one that both have and nothing else needs (`k`) is summed, and
the others are the rows and the columns. Each operand is transposed and reshaped to that order.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import Tensor
from ....dialects.graph.composites import widened
from ....errors import BrazeError
from ..builder import NodeBuilder
from ..table import operator

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")

# The cheapest pair is chosen among the first so many operands, which keeps the search linear.
_MAX_CANDIDATES = 12

_Label: TypeAlias = str | int
"""A letter, or a position from the end of the ellipsis."""


class _Operand(NamedTuple):
    """A tensor with a distinct label for each axis."""

    x: Tensor
    labels: list[_Label]


@operator("Einsum")
def einsum(b: NodeBuilder, *inputs: Tensor, equation: str) -> Tensor:
    terms, output = _parse(equation, [x.rank for x in inputs])
    if any(x.dtype is not inputs[0].dtype for x in inputs):
        raise BrazeError(f"the element types differ: {', '.join(str(x.dtype) for x in inputs)}")
    sizes: dict[_Label, Size] = {}
    for x, labels in zip(inputs, terms, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size != 1 and not b.assumptions.equate(sizes[label], size):
                name = label if isinstance(label, str) else "an axis of the ellipsis"
                raise BrazeError(f"{name} has the sizes {sizes[label]} and {size}")
    contraction = _Contraction(b, sizes)
    operands = [
        contraction.operand(widened(x), labels) for x, labels in zip(inputs, terms, strict=True)
    ]
    return b.cast(contraction.run(operands, output), inputs[0].dtype)


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[_Label]], list[_Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(ranks):
        raise BrazeError(f"the equation {equation!r} does not have {len(ranks)} operands")
    terms: list[list[_Label]] = []
    for text, rank in zip(texts, ranks, strict=True):
        terms.append(_labels(text, rank - len(text.replace("...", ""))))
        if len(terms[-1]) != rank:
            raise BrazeError(f"the term {text!r} does not fit a tensor with {rank} axes")
    counts = Counter(label for term in terms for label in term)
    if not arrow:
        once = [label for label, count in counts.items() if isinstance(label, str) and count == 1]
        right = "..." + "".join(sorted(once))
    output = _labels(right, sum(isinstance(label, int) for label in counts))
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise BrazeError(f"the output {right!r} repeats a letter, or has one that no operand has")
    return terms, output


def _labels(text: str, ellipsis_rank: int) -> list[_Label]:
    if not (match := _TERM.fullmatch(text)):
        raise BrazeError(f"a term has letters and at most one ellipsis, unlike {text!r}")
    return [*match[1], *range(-ellipsis_rank if match[2] else 0, 0), *match[3]]


class _Contraction:
    def __init__(self, b: NodeBuilder, sizes: dict[_Label, Size]) -> None:
        self.b, self.sizes = b, sizes

    def operand(self, x: Tensor, labels: Sequence[_Label]) -> _Operand:
        """Without the axes that broadcast, and with the diagonal of those that share a label."""
        b = self.b
        axes = [axis for axis, size in enumerate(x.shape) if size != 1]
        labels = [labels[axis] for axis in axes]
        x = b.conform(b.reshape(x, [x.shape[axis] for axis in axes]), self._shape(labels))
        while repeated := [label for label in labels if labels.count(label) > 1]:
            first = labels.index(repeated[0])
            pair = [first, labels.index(repeated[0], first + 1)]
            others, size = [axis for axis in range(x.rank) if axis not in pair], x.shape[first]
            labels = [labels[axis] for axis in (*others, first)]
            flat = b.reshape(
                b.transpose(x, others + pair), [*self._shape(labels[:-1]), size * size]
            )
            x = b.gather(flat, b.iota(size) * b.sizes([size + 1], ()), -1)
        return _Operand(x, labels)

    def run(self, operands: list[_Operand], output: Sequence[_Label]) -> Tensor:
        uses = Counter([*output, *(label for each in operands for label in each.labels)])
        operands = [self._summed(each, {n for n in uses if uses[n] == 1}) for each in operands]

        def kept(pair: Sequence[int]) -> list[_Label]:
            own = Counter(label for index in pair for label in operands[index].labels)
            return [label for label in own if uses[label] > own[label]]

        while len(operands) > 1:
            pairs = combinations(range(min(len(operands), _MAX_CANDIDATES)), 2)
            first, second = min(pairs, key=lambda pair: expr.hint(self._size(kept(pair))))
            left, right = operands[first], operands[second]
            operands[first] = product = self._product(left, right, kept((first, second)))
            del operands[second]
            uses.subtract(left.labels + right.labels)
            uses.update(product.labels)
        return self._arranged(operands[0], [[label] for label in output])

    def _summed(self, operand: _Operand, labels: Collection[_Label]) -> _Operand:
        axes = [axis for axis, label in enumerate(operand.labels) if label in labels]
        rest = [label for label in operand.labels if label not in labels]
        return _Operand(self.b.reduce("add", operand.x, axes), rest) if axes else operand

    def _product(self, left: _Operand, right: _Operand, kept: Sequence[_Label]) -> _Operand:
        shared = [label for label in left.labels if label in right.labels]
        inner = [label for label in shared if label not in kept]
        if not inner:
            axes = [[label] for label in kept]
            return _Operand(self._arranged(left, axes) * self._arranged(right, axes), [*kept])
        batch = [label for label in shared if label in kept]
        rows, columns = ([n for n in each.labels if n not in shared] for each in (left, right))
        leading, labels = [[label] for label in batch], batch + rows + columns
        product = self._arranged(left, [*leading, rows, inner]) @ self._arranged(
            right, [*leading, inner, columns]
        )
        return _Operand(self.b.reshape(product, self._shape(labels)), labels)

    def _arranged(self, operand: _Operand, groups: Sequence[Sequence[_Label]]) -> Tensor:
        """With an axis for each group of labels. One that the operand lacks counts as 1."""
        x, labels = operand
        groups = [[label for label in group if label in labels] for group in groups]
        moved = self.b.transpose(x, [labels.index(label) for group in groups for label in group])
        return self.b.reshape(moved, [self._size(group) for group in groups])

    def _shape(self, labels: Sequence[_Label]) -> list[Size]:
        return [self.sizes[label] for label in labels]

    def _size(self, labels: Sequence[_Label]) -> Size:
        return expr.product(self._shape(labels))
