"""The `e` that a definition is written with, and the stages that calling it leaves behind."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from xdsl.utils.exceptions import VerifyException

from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr import Shape, Size
from ..core.sizes.expr_syntax import slot_names
from ..core.types.dtypes import DType
from ..scalar import terms
from ..scalar.functions import FUNCTIONS, check_combiner
from ..scalar.terms import Load, Source, Term
from ..te.kernel import Stage
from .proofs import Doubt, proves
from .values import Element, Operand, apply, as_element, index_of


class Trace(NamedTuple):
    """A definition, for operands of certain types."""

    sources: list[Source]
    stages: list[Stage]
    """One for each reduction, and the result's, which may be one of those, last."""
    slacks: Shape
    """What must be at least 0, of the open sizes."""
    reasons: dict[Size, str]
    """The messages of the slacks that `e.require` asked for."""


class Elements:
    """Makes the elements of one result.

    Each scalar function is a method too: `e.tanh(v)`, `e.max(i, 0)`, `e.select(i > 0, v, 0)`.
    """

    def __init__(self, sources: Sequence[Source], extents: dict[str, Size]) -> None:
        self._sources = list(sources)
        self._extents = extents  # of the axes that are open just now, which the inputs see too
        self._stages: list[Stage] = []
        self._slacks: list[Size] = []
        self._reasons: dict[Size, str] = {}
        self._names = {"i": count(), "k": count()}
        self._has_computed = False

    def compute(self, shape: Any, element: Callable[..., Operand]) -> Trace:
        """The result: `element` gets an index for each size in `shape`."""
        require(not self._has_computed, "a definition calls e.compute once")
        self._has_computed = True
        axes, value = self._over("i", shape, element)
        stage = Stage.of(axes, [value.term])
        if self._stages and _is_load_of(value.term, self._stages[-1]):
            last = self._stages.pop()
            stage.values, stage.combiner, stage.reduced = last.values, last.combiner, last.reduced
        stages = [*self._stages, stage]
        doubts = sorted(value.doubts, key=str)
        doubts += [doubt for each in stages for doubt in _unproven_reads(each)]
        slacks = [*self._reasons, *self._slacks, *(each.needed_of_sizes() for each in doubts)]
        unproven = tuple(m for m in dict.fromkeys(slacks) if not expr.is_nonnegative(m))
        reasons = {slack: self._reasons[slack] for slack in unproven if slack in self._reasons}
        return Trace(self._sources, stages, unproven, reasons)

    def reduce(self, combiner: str, shape: Any, term: Callable[..., Operand]) -> Element:
        """Combine `term` with add, mul, min or max, over one size or several, in any order."""
        reduced, value = self._over("k", shape, term)
        check_combiner(combiner, value.dtype)
        if not reduced:
            return value
        used = terms.free_variables([value.term])
        stage = Stage.of({n: size for n, size in self._extents.items() if n in used}, [value.term])
        stage.combiner, stage.reduced = combiner, reduced
        self._stages.append(stage)
        return Element(stage.results[0][stage.index], self._extents, value.doubts)

    def cast(self, value: Operand, dtype: DType | str) -> Element:
        """As `graph.cast`. A type is a `DType` or its spelling, such as "f32"."""
        dtype = DType(dtype)
        value = as_element(value, dtype, self._extents)
        return Element(terms.cast(value.term, dtype), self._extents, value.doubts)

    def require(self, condition: Element | bool, message: str) -> None:
        """A rule for the verifier. One that compares open sizes is checked at each call."""
        if not isinstance(condition, Element) or isinstance(condition.term, terms.Constant):
            return require(condition, message)
        parts = terms.in_order([condition.term])
        is_of_sizes = all(map(_compares, parts)) and not terms.free_variables(parts)
        require(is_of_sizes, "e.require takes comparisons of sizes, which & may join")
        for each in condition.if_true:
            self._reasons.setdefault(Doubt(each, (), message).needed_of_sizes(), str(message))

    def __getattr__(self, name: str) -> Callable[..., Element]:
        if name not in FUNCTIONS:
            known = ", ".join(sorted(FUNCTIONS))
            raise AttributeError(f"e has no {name!r}; its scalar functions are {known}")
        return lambda *operands: replace(apply(name, *operands), extents=self._extents)

    def _over(
        self, prefix: str, shape: Any, function: Callable[..., Operand]
    ) -> tuple[dict[str, Size], Element]:
        sizes = shape if isinstance(shape, Sequence) else [shape]
        axes = {f"{prefix}{next(self._names[prefix])}": self._size(size) for size in sizes}
        indices = [Element(terms.index(expr.variable(name)), self._extents) for name in axes]
        try:
            inspect.signature(function).bind(*indices)
        except TypeError:
            raise VerifyException(
                f"expected a function of an index for each size in {list(sizes)}"
            ) from None
        self._extents.update(axes)
        given = function(*indices)
        value = as_element(
            given, DType.F32 if index_of(given) is None else DType.I64, self._extents
        )
        is_in_scope = terms.free_variables([value.term]) <= self._extents.keys()
        require(is_in_scope, "the index of a reduction is used outside it")
        for name in axes:
            del self._extents[name]
        return axes, value

    def _size(self, given: object) -> Size:
        if (size := index_of(given)) is None or expr.variables(size):
            raise VerifyException(f"a size is a whole number or an open size, not {given!r}")
        self._slacks.append(Doubt(size, (), f"the size {size} is negative").needed_of_sizes())
        return size


def _unproven_reads(stage: Stage) -> Iterator[Doubt]:
    """A guarded or a checked read takes an element too, so even that needs one to be there."""
    for load in stage.loads():
        slots = dict.fromkeys(slot_names(len(load.operands)), 0)
        for index, size in zip(load.index, load.source.shape, strict=True):
            first = expr.substitute(index, slots)
            complaint = f"the index {first} can be out of range for {load.source.spec}"
            for slack in (first, size - 1 - first):
                if not proves(stage.all_axes, slack):
                    yield Doubt(slack, tuple(stage.all_axes.items()), complaint)


def _is_load_of(term: Term, stage: Stage) -> bool:
    return isinstance(term, Load) and term.source in stage.results


def _compares(term: Term) -> bool:
    is_and = isinstance(term, terms.Apply) and term.data.name == "and"
    return is_and or isinstance(term, terms.Guard | terms.Constant)
