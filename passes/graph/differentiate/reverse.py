"""The backward sweep through loops, branches and the operations of plug-ins.

A loop is taken back by a scan in the other direction. The forward loop also stacks its carried
values and the results of its costly operations. The backward body repeats the cheap rest of the
forward one, and is then swept like any block. It carries the cotangents of the carried values, and
a running sum for each outer tensor. A branch is taken back by a branch that repeats it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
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
from ....dialects.core.types.values import spec_of
from ....dialects.defined import DefinedOp
from ....dialects.defined.gradients import spelled_out
from ....dialects.graph import Builder, Tensor
from ....dialects.graph.gradients import RULES, zeros_like
from ....dialects.graph.gradients.sweep import (
    Cotangents,
    Pairs,
    Sweep,
    has_cotangent,
    no_gradient,
    or_zeros,
    varying_values,
)
from ...rewriting.rules import dependencies
from ...rewriting.user_errors import defined_at, is_misuse, misuse
from ..control_flow import stack_also


class Reverse(Sweep):
    def __init__(self, taken_sizes: Collection[str]) -> None:
        self._free_sizes = (name for n in count() if (name := f"steps{n}") not in taken_sizes)

    def _back(self, b: Builder, op: Any, seeds: Cotangents, varied: set[SSAValue]) -> Pairs:
        if isinstance(op, graph.ControlFlow):
            if set(data_sizes(op)) - {op.steps_name if isinstance(op, graph.WhileOp) else None}:
                raise no_gradient(op, "a size inside it comes from the data")
            back = self._loop if isinstance(op, graph.AnyLoop) else self._branch
            return back(b, op, seeds, varied)
        return super()._back(b, op, seeds, varied)

    def _rule(self, op: Operation) -> Callable[..., Any] | None:
        return rule_for(op)

    def _apply(self, op: Any, rule: Callable[..., Any], *arguments: Any) -> Sequence[Any]:
        """A plug-in's rule is checked."""
        try:
            terms = super()._apply(op, rule, *arguments)
        except Exception as error:
            if is_misuse(error, rule):
                raise misuse(error, op.location, f"the gradient of {op.name}") from None
            raise
        specs = [spec_of(each) for each in op.operands]
        fits = len(terms) == len(specs) and all(
            t is None or getattr(t, "spec", None) == s for t, s in zip(terms, specs, strict=True)
        )
        if defined_at(rule) and not fits:
            wanted = f"None or a tensor for each of {', '.join(map(str, specs))}"
            given = terms[0] if len(terms) == 1 else terms
            raise error_at(op, f"its gradient must give {wanted}, not {given!r}{defined_at(rule)}")
        return terms

    def _expansion(self, op: Operation) -> Callable[..., Tensor]:
        if not isinstance(op, DefinedOp):
            return super()._expansion(op)
        if type(op).GRADIENT:
            reason = "its rule is for the whole, so differentiate before --decompose"
            raise no_gradient(op, reason)
        reduction = isinstance(op, graph.Primitive) and op.reduction()
        if reduction and callable(reduction.combiner):
            raise no_gradient(op, "it has a merge of its own, so give it a rule with @gradient")
        return partial(spelled_out, op)

    def _loop(self, b: Builder, loop: Any, seeds: Cotangents, varied: set[SSAValue]) -> Pairs:
        (*ops, end), arguments, operands = loop.block.ops, loop.block.args, loop.operands
        carries = arguments[: len(loop.carried(loop.results))]
        reached = _sources(loop, seeds, varied)
        sources = set(filter(has_cotangent, reached))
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

        last = [or_zeros(b, seeds, loop.results[each.index]) for each in live]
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
        outer = list(filter(has_cotangent, reached))
        regions: list[Region] = []
        for *ops, end in (region.block.ops for region in op.regions):
            inner = Builder(block := Block(), b.location)
            seeded = [
                (end.operands[each.index], seeds[each]) for each in op.results if each in seeds
            ]
            found = self._again(inner, ops, {}, reached, seeded)
            inner.insert(graph.YieldOp.make([found[each].value for each in outer]))
            regions.append(Region(block))
        types, options = [each.type for each in outer], op.options | {"defines": None}
        results = b.insert(graph.IfOp.make(op.operands, types, regions, **options))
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
        return {each: or_zeros(b, found, copies.get(each, each)) for each in sources}


def rule_for(op: Operation) -> Callable[..., Any] | None:
    if not isinstance(op, DefinedOp):
        return RULES.get(op.name)
    return None if "part" in op.options else type(op).GRADIENT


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
        size, inside = len(varying) + len(needed), varying_values(ops, varying)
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
