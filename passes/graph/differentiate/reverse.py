"""The backward sweep, through operations, loops and branches.

A first walk finds the values that vary with the sources. A second goes back from the seeds, and
asks each operation's rule for the cotangents of its operands. Those of one value are added up.

The side that a select does not choose may have any slope, and `0 * inf` is NaN. So a term is not
set to 0 at the select. It carries the select's condition back through the elementwise operations of
that side, and is masked where it leaves them: `select(c, sqrt(x), 0)` gives `select(c, g / 2y, 0)`.

A loop is taken back by a scan in the other direction. The forward loop also stacks its carried
values and the results of its costly operations. The backward body repeats the cheap rest of the
forward one, and is then swept like any block. It carries the cotangents of the carried values, and
a running sum for each outer tensor. A branch is taken back by a branch that repeats it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import count
from typing import Any

from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects import graph
from ....dialects.core.attributes import Sizes
from ....dialects.core.locations import error_at
from ....dialects.core.operation import used_values
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.sizes.open_sizes import data_sizes
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.values import spec_of
from ....dialects.defined import DefinedOp
from ....dialects.defined.gradients import spelled_out
from ....dialects.graph import Builder, Tensor
from ....dialects.graph.gradients import EXPANSIONS, NO_GRADIENT, RULES, zeros_like
from ...rewriting.rules import dependencies
from ...rewriting.user_errors import defined_at, is_misuse, misuse
from ..control_flow import stack_also

Cotangents = dict[SSAValue, SSAValue]
Pairs = Iterable[tuple[SSAValue, SSAValue]]
"""Values, each with a term of its cotangent."""
Mask = tuple[tuple[SSAValue, bool], ...]
"""Conditions, each with the value that it must have for a term to count."""


class Reverse:
    def __init__(self, taken_sizes: Collection[str]) -> None:
        self._free_sizes = (name for n in count() if (name := f"steps{n}") not in taken_sizes)

    def sweep(
        self, b: Builder, ops: Sequence[Operation], sources: Iterable[SSAValue], seeds: Pairs
    ) -> Cotangents:
        """The cotangents of those sources that have one. `b` says where to build them."""
        varied = _varied(ops, sources)
        found: dict[SSAValue, dict[Mask, Tensor]] = {}

        def add(value: SSAValue, term: Tensor, mask: Mask = ()) -> None:
            if value in varied and _has_cotangent(value):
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
            mask = _shared(*terms[op.results[0]]) if isinstance(op, graph.ElementwiseOp) else ()
            seeded = Cotangents({y: _total(each, but=mask).value for y, each in terms.items()})
            for n, (value, term) in enumerate(self._back(here, op, seeded, varied)):
                side = [(op.operands[0], n == 0)] if op.name == "graph.select" else []
                add(value, here.tensor(term), (*mask, *side))
        return {value: _total(terms).value for value, terms in found.items()}

    def _back(self, b: Builder, op: Any, seeds: Cotangents, varied: set[SSAValue]) -> Pairs:
        if isinstance(op, graph.ControlFlow):
            if set(data_sizes(op)) - {op.steps_name if isinstance(op, graph.WhileOp) else None}:
                raise _no_gradient(op, "a size inside it comes from the data")
            back = self._loop if isinstance(op, graph.AnyLoop) else self._branch
            return back(b, op, seeds, varied)
        if rule := rule_for(op):
            return _by_rule(b, op, rule, seeds)
        result = _expansion(op)(b, *map(b.tensor, op.operands), **op.options)
        sources, seed = varied.intersection(op.operands), (result.value, seeds[op.results[0]])
        return self.sweep(b, list(b.created), sources, [seed]).items()

    def _loop(self, b: Builder, loop: Any, seeds: Cotangents, varied: set[SSAValue]) -> Pairs:
        (*ops, end), arguments, operands = loop.block.ops, loop.block.args, loop.operands
        carries = arguments[: len(loop.carried(loop.results))]
        reached = _sources(loop, seeds, varied)
        sources = set(filter(_has_cotangent, reached))
        inputs = [each for each in (*arguments, *used_values(loop)) if each in reached]
        live = [each for each in carries if each in sources]
        slices = [each for each in arguments[len(carries) :] if each in sources]
        outer = [each for each in dict.fromkeys(used_values(loop)) if each in sources]
        stacks = [each for each in loop.sliced(loop.results) if each in seeds]
        costly, steps = _costly(ops), self._steps(loop)
        known = {each: stack_also(loop, each, steps) for each in (*carries, *costly)}
        known |= dict(zip(arguments[len(carries) :], operands[len(carries) :], strict=True))

        def step(inner: Builder, carried: list[Tensor], scanned: list[Tensor]) -> list[Tensor]:
            given = dict(zip(known, [each.value for each in scanned], strict=False))
            copies = {each: given[each] for each in arguments}
            yielded = [end.operands[each.index] for each in (*live, *stacks)]
            terms = [each.value for each in (*carried[: len(live)], *scanned[len(known) :])]
            seeded = zip(yielded, terms, strict=True)
            found = self._again(inner, ops, copies, inputs, seeded)
            for each in costly:
                copies[each].replace_all_uses_with(given[each])
            sums = [total + found[x] for total, x in zip(carried[len(live) :], outer, strict=True)]
            return [*(found[x] for x in live), *sums, *(found[x] for x in slices)]

        last = [_or_zeros(b, seeds, loop.results[each.index]) for each in live]
        zeros = [zeros_like(b.tensor(each)) for each in outer]
        scanned = [b.tensor(each) for each in (*known.values(), *map(seeds.__getitem__, stacks))]
        was_reversed = isinstance(loop, graph.ScanOp) and loop.is_reversed
        results = graph.scan(b, steps, last + zeros, scanned, step, not was_reversed)
        values = [*(operands[x.index] for x in live), *outer, *(operands[x.index] for x in slices)]
        return zip(values, [each.value for each in results], strict=True)

    def _steps(self, loop: graph.AnyLoop) -> Size:
        if isinstance(loop, graph.ScanOp):
            return loop.steps.data
        steps = expr.symbol(loop.steps_name or next(self._free_sizes))
        loop.properties["defines"] = Sizes((steps,))
        return steps

    def _branch(self, b: Builder, op: Any, seeds: Cotangents, varied: set[SSAValue]) -> Pairs:
        reached = [each for each in used_values(op) if each in varied]
        outer = list(filter(_has_cotangent, reached))
        regions: list[Region] = []
        for *ops, end in (region.block.ops for region in op.regions):
            inner = Builder(block := Block(), b.location)
            seeded = [
                (end.operands[each.index], seeds[each]) for each in op.results if each in seeds
            ]
            found = self._again(inner, ops, {}, reached, seeded)
            inner.insert(graph.YieldOp.make([found[each].value for each in outer]))
            regions.append(Region(block))
        results = b.insert(graph.IfOp.make([op.condition], [each.type for each in outer], regions))
        return zip(outer, [each.value for each in results], strict=True)

    def _again(
        self,
        b: Builder,
        ops: Sequence[Operation],
        copies: dict[SSAValue, SSAValue],
        sources: Sequence[SSAValue],
        seeds: Pairs,
    ) -> dict[SSAValue, Tensor]:
        """Copy a body and sweep the copy. `copies` has its arguments, and gets its other values."""
        repeated = [op.clone(copies) for op in ops]
        for op, copy in zip(ops, repeated, strict=True):
            Builder(b.place, op.location).insert(copy)
        own = [copies.get(each, each) for each in sources]
        found = self.sweep(b, repeated, own, [(copies.get(y, y), g) for y, g in seeds])
        return {each: _or_zeros(b, found, copies.get(each, each)) for each in sources}


def rule_for(op: Operation) -> Callable[..., Any] | None:
    if not isinstance(op, DefinedOp):
        return RULES.get(op.name)
    return None if "part" in op.options else type(op).GRADIENT


def _expansion(op: Operation) -> Callable[..., Tensor]:
    if op.name in EXPANSIONS:
        return EXPANSIONS[op.name]
    if not isinstance(op, DefinedOp):
        raise _no_gradient(op, NO_GRADIENT.get(op.name, "there is no rule for it"))
    if type(op).GRADIENT:
        raise _no_gradient(op, "its rule is for the whole, so differentiate before --decompose")
    if (reduction := isinstance(op, graph.Primitive) and op.reduction()) and callable(
        reduction.combiner
    ):
        raise _no_gradient(op, "it has a merge of its own, so give it a rule with @gradient")
    return partial(spelled_out, op)


def _by_rule(b: Builder, op: Any, rule: Callable[..., Any], seeds: Cotangents) -> Iterator[Any]:
    g, y = [_or_zeros(b, seeds, each) for each in op.results], [*map(b.tensor, op.results)]
    is_one = len(y) == 1 and not isinstance(op, graph.SplitOp)
    try:
        given = rule(
            b, *((*g, *y) if is_one else (g, y)), *map(b.tensor, op.operands), **op.options
        )
    except Exception as error:
        if is_misuse(error, rule):
            raise misuse(error, op.location, f"the gradient of {op.name}") from None
        raise
    terms = given if isinstance(given, list | tuple) else [given]
    specs = [spec_of(each) for each in op.operands]
    if defined_at(rule) and not (
        len(terms) == len(specs)
        and all(
            t is None or getattr(t, "spec", None) == s for t, s in zip(terms, specs, strict=True)
        )
    ):
        wanted = f"None or a tensor for each of {', '.join(map(str, specs))}"
        raise error_at(op, f"its gradient must give {wanted}, not {given!r}{defined_at(rule)}")
    return ((x, term.value) for x, term in zip(op.operands, terms, strict=True) if term is not None)


def _varied(ops: Iterable[Operation], sources: Iterable[SSAValue]) -> set[SSAValue]:
    """An integer is a step function of a float, and so does not vary, unless it holds its bits."""
    varied = set(sources)
    for op in ops:
        if dtypes := [spec_of(each).dtype for each in used_values(op) if each in varied]:
            has_bits = not all(each.is_float for each in dtypes) or any(
                isinstance(each, graph.BitcastOp) and spec_of(each.operands[0]).dtype.is_float
                for each in op.walk()
            )
            for result in op.results:
                if (dtype := spec_of(result).dtype).is_float or (
                    has_bits and dtype is not DType.BOOL
                ):
                    varied.add(result)
    return varied


def _sources(loop: graph.AnyLoop, seeds: Cotangents, varied: set[SSAValue]) -> set[SSAValue]:
    """The body's arguments and outer tensors that vary, and that a seeded result depends on."""
    (*ops, end), arguments = loop.block.ops, loop.block.args
    carries = list(zip(arguments, loop.carried(end.operands), strict=False))
    varying = {value for op in loop.block.ops for value in used_values(op) if value in varied}
    varying |= {own for own, x in zip(arguments, loop.operands, strict=True) if x in varied}
    needed = {end.operands[each.index] for each in loop.results if each in seeds}
    needed |= {own for own, _ in carries if loop.results[own.index] in seeds}
    size = -1
    while size < len(varying) + len(needed):  # Each round looks one step further.
        size, inside = len(varying) + len(needed), _varied(ops, varying)
        varying |= {own for own, following in carries if following in inside}
        needed |= {value for op in dependencies(ops, needed) for value in used_values(op)}
        needed |= {following for own, following in carries if own in needed}
    return varying & needed


def _costly(ops: Iterable[Operation]) -> list[SSAValue]:
    """What to keep of a step: products and reductions, with whatever is added to them."""
    kept: dict[SSAValue, None] = {}
    for op in ops:
        is_added = op.name == "graph.add" and any(each in kept for each in op.operands)
        if is_added or (isinstance(op, graph.Primitive) and op.reduction()):
            kept.update(dict.fromkeys(op.results))
    return list(kept)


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


def _or_zeros(b: Builder, found: Mapping[SSAValue, SSAValue], value: SSAValue) -> Tensor:
    return b.tensor(found[value]) if value in found else zeros_like(b.tensor(value))


def _has_cotangent(value: SSAValue) -> bool:
    return spec_of(value).dtype.is_float and spec_of(value).size != 0


def _no_gradient(op: Operation, reason: str) -> Exception:
    return error_at(op, f"it has no gradient: {reason}")
