"""The `e` that a definition is written with, and the stages that calling it leaves behind."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, pairwise
from typing import Any, NamedTuple

from xdsl.utils.exceptions import VerifyException

from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr import Shape, Size
from ..core.sizes.expr_syntax import slot_names
from ..core.types.dtypes import DType
from ..scalar import terms
from ..scalar.functions import FUNCTIONS, check_combiner
from ..scalar.terms import Source, Term
from ..te.kernel import Stage
from .inputs import Input
from .merges import check_laws, trace_merge
from .proofs import Doubt, proves
from .values import Element, Operand, Operands, apply, as_element, index_of, listed


class Trace(NamedTuple):
    """A definition, for operands of certain types."""

    sources: list[Source]
    stages: list[Stage]
    """In order. Each has one result, unless it is a merge."""
    results: list[Source]
    slacks: Shape
    """What must be at least 0, of the open sizes."""
    reasons: dict[Size, str]
    """The messages of the slacks that `e.require` asked for."""


class _Body(NamedTuple):
    """What a function of indices gave."""

    axes: dict[str, Size]
    values: list[Term]
    doubts: frozenset[Doubt]
    is_tuple: bool

    def alike(self, items: Sequence[object]) -> Any:
        return tuple(items) if self.is_tuple else items[0]


class Elements:
    """Makes the elements of an operation's results.

    Each scalar function is a method too: `e.tanh(v)`, `e.max(i, 0)`, `e.select(i > 0, v, 0)`.
    """

    def __init__(self, sources: Sequence[Source], extents: dict[str, Size]) -> None:
        self._sources = list(sources)
        self._extents = extents  # of the axes that are open just now, which the inputs see too
        self._stages: list[Stage] = []
        self._computed: dict[Input, Source] = {}
        self._slacks: list[Size] = []
        self._reasons: dict[Size, str] = {}
        self._names = {"i": count(), "k": count()}
        self._proven = 0  # how many of the stages are known to read only what is there

    def compute(self, shape: Any, element: Callable[..., Operands]) -> Any:
        """A tensor, to return or to read. `element` gets an index for each size in `shape`.

        If `element` gives a tuple, this gives a tuple of tensors.
        """
        require(not self._extents, "e.compute cannot be inside an element or a term")
        body = self._over("i", shape, element)
        self._stages.append(stage := Stage.of(body.axes, body.values))
        doubts = sorted(body.doubts, key=str)
        doubts += [d for each in self._stages[self._proven :] for d in _unproven_reads(each)]
        self._slacks += [each.needed_of_sizes() for each in doubts]
        self._proven = len(self._stages)
        tensors = {Input(result, self._extents): result for result in stage.results}
        self._computed.update(tensors)
        return body.alike(list(tensors))

    def reduce(
        self,
        combiner: str | Callable[[Any, Any], Operands],
        shape: Any,
        term: Callable[..., Operands],
        *,
        identity: Operands | None = None,
    ) -> Any:
        """Combine `term` over one size or several, in any order. A tuple of terms gives a tuple.

        The combiner is add, mul, min or max, or a function that merges two terms or totals into
        one. Such a function needs an `identity`, which is the total of no terms.
        """
        body = self._over("k", shape, term)
        used = terms.free_variables(body.values)
        stage = Stage.of({n: size for n, size in self._extents.items() if n in used}, body.values)
        if callable(combiner):
            require(identity is not None, "a merge needs identity=, the total of no terms")
            stage.combiner = merge = trace_merge(combiner, identity, body.values, body.is_tuple)
            if 0 not in (stage.axes | body.axes).values():  # An empty input has no terms to try.
                check_laws(merge, body.values, body.axes.keys())
            totals = merge(merge.identities, body.values)
        else:
            for value in body.values:
                check_combiner(combiner, value.dtype)
            require(identity is None, f"{combiner} has an identity of its own")
            stage.combiner, totals = combiner, body.values
        if body.axes:
            stage.reduced = body.axes
            self._stages.append(stage)
            totals = [result[stage.index] for result in stage.results]
        return body.alike([Element(total, self._extents, body.doubts) for total in totals])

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

    def _over(self, prefix: str, shape: Any, function: Callable[..., Operands]) -> _Body:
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
        elements = _typed(listed(given), self._extents)
        values = [each.term for each in elements]
        is_in_scope = terms.free_variables(values) <= self._extents.keys()
        require(is_in_scope, "the index of a reduction is used outside it")
        has_state = any(isinstance(each, terms.Parameter) for each in terms.in_order(values))
        require(not has_state, "the arguments of a merge can be used only in its own arithmetic")
        for name in axes:
            del self._extents[name]
        doubts = frozenset[Doubt]().union(*[each.doubts for each in elements])
        return _Body(axes, values, doubts, isinstance(given, tuple | list))

    def _size(self, given: object) -> Size:
        if (size := index_of(given)) is None or expr.variables(size):
            raise VerifyException(f"a size is a whole number or an open size, not {given!r}")
        self._slacks.append(Doubt(size, (), f"the size {size} is negative").needed_of_sizes())
        return size


def finished(e: Elements, returned: object) -> Trace:
    """The trace of a definition that has returned."""
    tensors = [tensor for each in listed(returned) for tensor in listed(each)]
    is_computed = tensors and all(isinstance(t, Input) and t in e._computed for t in tensors)
    require(is_computed, "its definition must return e.compute(shape, element), or several")
    results = [e._computed[tensor] for tensor in tensors]
    stages = _without_copies(e._stages[: e._proven], results)
    unproven = tuple(
        m for m in dict.fromkeys([*e._reasons, *e._slacks]) if not expr.is_nonnegative(m)
    )
    reasons = {slack: e._reasons[slack] for slack in unproven if slack in e._reasons}
    parts = [part for stage in stages for part in stage.parts()]
    return Trace(e._sources, parts, results, unproven, reasons)


def _without_copies(stages: list[Stage], results: list[Source]) -> list[Stage]:
    """A stage that only copies the reduction before it becomes that reduction."""
    uses = Counter([*results, *(load.source for stage in stages for load in stage.loads())])
    kept = stages[:1]
    for last, stage in pairwise(stages):
        is_copy = stage.values == [result[last.index] for result in last.results]
        is_only_use = all(uses[result] == 1 for result in last.results)
        if is_copy and is_only_use and last.combiner and not stage.combiner:
            kept[-1] = replace(last, axes=stage.axes, results=stage.results)
        else:
            kept.append(stage)
    return kept


def _typed(given: Sequence[object], extents: dict[str, Size]) -> list[Element]:
    """An index is i64. A number takes the type of the first element in its tuple, if any."""
    require(given, "expected an element or a number, not an empty tuple")
    beside = next((v.dtype for v in given if isinstance(v, Element) and index_of(v) is None), None)

    def dtype(value: object) -> DType:
        if beside and not isinstance(value, Element):
            return DType.BOOL if isinstance(value, bool) else beside
        return DType.F32 if index_of(value) is None else DType.I64

    return [as_element(value, dtype(value), extents) for value in given]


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


def _compares(term: Term) -> bool:
    is_and = isinstance(term, terms.Apply) and term.data.name == "and"
    return is_and or isinstance(term, terms.Guard | terms.Constant)
