"""The backward sweep through a list of operations.

A first walk finds the values that vary with the sources. A second goes back from the seeds, and
asks each operation's rule for the cotangents of its operands. Those of one value are added up.

The side that a select does not choose may have any slope, and `0 * inf` is NaN. So a term is not
set to 0 at the select. It carries the select's condition back through the elementwise operations of
that side, and is masked where it leaves them: `select(c, sqrt(x), 0)` gives `select(c, g / 2y, 0)`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from xdsl.ir import Operation, SSAValue

from ...core.locations import error_at
from ...core.operation import used_values
from ...core.types.dtypes import DType
from ...core.types.values import spec_of
from ..base import Composite
from ..builder import Builder, Tensor
from ..elementwise import BitcastOp, ElementwiseOp
from ..movement import SplitOp
from .table import EXPANSIONS, NO_GRADIENT, RULES, zeros_like

Cotangents = dict[SSAValue, SSAValue]
Pairs = Iterable[tuple[SSAValue, SSAValue]]
"""Values, each with a term of its cotangent."""
Mask = tuple[tuple[SSAValue, bool], ...]
"""Conditions, each with the value that it must have for a term to count."""


class Sweep:
    """It knows the built-in operations without regions. `--differentiate` adds the others."""

    def sweep(
        self, b: Builder, ops: Sequence[Operation], sources: Iterable[SSAValue], seeds: Pairs
    ) -> Cotangents:
        """The cotangents of those sources that have one. `b` says where to build them."""
        varied = varying_values(ops, sources)
        found: dict[SSAValue, dict[Mask, Tensor]] = {}

        def add(value: SSAValue, term: Tensor, mask: Mask = ()) -> None:
            if value in varied and has_cotangent(value):
                if term.shape != spec_of(value).shape:
                    term, mask = _total({mask: term}), ()
                term, terms = _fitted(term, value), found.setdefault(value, {})
                terms[mask] = term.builder.add(terms[mask], term) if mask in terms else term

        for value, term in seeds:
            add(value, b.tensor(term))
        for op in reversed(ops):
            if not (terms := {y: found.pop(y) for y in op.results if y in found}):
                continue
            here = Builder(b.place, op.location)
            mask = _shared(*terms[op.results[0]]) if isinstance(op, ElementwiseOp) else ()
            seeded = Cotangents({y: _total(each, but=mask).value for y, each in terms.items()})
            for n, (value, term) in enumerate(self._back(here, op, seeded, varied)):
                side = [(op.operands[0], n == 0)] if op.name == "graph.select" else []
                add(value, here.tensor(term), (*mask, *side))
        return {value: _total(terms).value for value, terms in found.items()}

    def _back(self, b: Builder, op: Any, seeds: Cotangents, varied: set[SSAValue]) -> Pairs:
        operands = [*map(b.tensor, op.operands)]
        if rule := self._rule(op):
            g, y = [or_zeros(b, seeds, each) for each in op.results], [*map(b.tensor, op.results)]
            is_one = len(y) == 1 and not isinstance(op, SplitOp)
            terms = self._apply(op, rule, b, *((*g, *y) if is_one else (g, y)), *operands)
            return [(x, t.value) for x, t in zip(op.operands, terms, strict=True) if t is not None]
        result = self._expansion(op)(b, *operands, **op.options)
        sources, seed = varied.intersection(op.operands), (result.value, seeds[op.results[0]])
        return self.sweep(b, list(b.created), sources, [seed]).items()

    def _rule(self, op: Operation) -> Callable[..., Any] | None:
        return RULES.get(op.name)

    def _apply(self, op: Any, rule: Callable[..., Any], *arguments: Any) -> Sequence[Any]:
        """The term that a rule gives for each operand."""
        given = rule(*arguments, **op.options)
        return given if isinstance(given, list | tuple) else [given]

    def _expansion(self, op: Operation) -> Callable[..., Tensor]:
        """For an operation without a rule: the same in simpler ones."""
        if isinstance(op, Composite) and len(op.results) == 1:
            return lambda _, *operands, **options: op.decompose(*operands, **options)
        if op.name not in EXPANSIONS:
            raise no_gradient(op, NO_GRADIENT.get(op.name, "there is no rule for it"))
        return EXPANSIONS[op.name]


def varying_values(ops: Iterable[Operation], sources: Iterable[SSAValue]) -> set[SSAValue]:
    """An integer is a step function of a float, and so does not vary, unless it holds its bits."""
    varied = set(sources)
    for op in ops:
        if dtypes := [spec_of(each).dtype for each in used_values(op) if each in varied]:
            has_bits = not all(each.is_float for each in dtypes) or any(
                isinstance(each, BitcastOp) and spec_of(each.operands[0]).dtype.is_float
                for each in op.walk()
            )
            for result in op.results:
                if (dtype := spec_of(result).dtype).is_float or (
                    has_bits and dtype is not DType.BOOL
                ):
                    varied.add(result)
    return varied


def _shared(first: Mask, *others: Mask) -> Mask:
    return tuple(each for each in first if all(each in other for other in others))


def _total(terms: Mapping[Mask, Tensor], but: Mask = ()) -> Tensor:
    """The sum of the terms, each 0 outside its mask. The conditions of `but` are left for later."""
    masked: list[Tensor] = []
    for mask, term in terms.items():
        for condition, wanted in (each for each in mask if each not in but):
            sides = (term, 0) if wanted else (0, term)
            term = term.builder.select(term.builder.tensor(condition), *sides)
        masked.append(term)
    return reduce(operator.add, masked)


def _fitted(g: Tensor, value: SSAValue) -> Tensor:
    """Summed over the axes along which `value` was broadcast, and in its type."""
    b, spec = g.builder, spec_of(value)
    g = b.reshape(g, (*[1] * (spec.rank - g.rank), *g.shape))
    aligned = (*[1] * (g.rank - spec.rank), *spec.shape)
    axes = [axis for axis, size in enumerate(aligned) if size == 1 and g.shape[axis] != 1]
    g = b.reduce("add", g, axes, keepdims=True) if axes else g
    return b.cast(b.reshape(b.broadcast(g, aligned), spec.shape), spec.dtype)


def or_zeros(b: Builder, found: Mapping[SSAValue, SSAValue], value: SSAValue) -> Tensor:
    return b.tensor(found[value]) if value in found else zeros_like(b.tensor(value))


def has_cotangent(value: SSAValue) -> bool:
    return spec_of(value).dtype.is_float and spec_of(value).size != 0


def no_gradient(op: Operation, reason: str) -> Exception:
    return error_at(op, f"it has no gradient: {reason}")
