"""Applying rules to the terms of a te kernel.

Terms never change, so nothing is replaced in place. Each term is rebuilt from its finished operands
and then offered to the rules. If one fits, the term waits until the replacement is finished in the
same way. With the rule `neg(neg(x)) -> x`:

    exp(neg(neg(neg(a))))      neg(a) stays; neg(neg(a)) waits for a; neg(a) again; exp(neg(a))

A term that would have to wait for itself shows rules that undo each other.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from xdsl.utils.exceptions import VerifyException

from ...dialects.core.locations import LocatedError
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.scalar import terms
from ...dialects.scalar.operators import FunctionMethods
from ...dialects.scalar.terms import Term
from ...dialects.te import Kernel, Merge, Stage, loops_in, placements
from ...dialects.te.instruction_legality import check_instruction
from ...dialects.te.kernel import without_stages
from ...dialects.te.well_formed import check_merging, check_values
from .reporting import count
from .rule import ENDLESS, REWRITES_PER_OPERAND, Rule
from .views import TermView


class StageBuilder(FunctionMethods[Term]):
    """What a rule gets first in a te stage. Terms need no place, so it only names functions."""

    def __init__(self, kernel: Kernel, stage: Stage) -> None:
        self.kernel, self.stage = kernel, stage

    def apply(self, function: str, *operands: Term | float) -> Term:
        return terms.apply(function, *operands)

    def constant(self, value: float, dtype: DType | str) -> Term:
        return terms.constant(value, DType(dtype))

    def cast(self, x: Term, dtype: DType | str) -> Term:
        return x.cast(dtype)

    def bitcast(self, x: Term, dtype: DType | str) -> Term:
        return x.bitcast(dtype)

    def index(self, value: Size) -> Term:
        return terms.index(value)


def rewrite_kernel(kernel: Kernel, rules: Sequence[Rule]) -> bool:
    """Whether any rule fitted. Stages that a rule adds are left as it made them."""
    idle_before, changed = _idle_stages(kernel), list[Stage]()
    for stage in list(kernel.stages):
        before = stage.values, stage.combiner
        _rewrite_stage(kernel, stage, rules)
        if (stage.values, stage.combiner) != before:
            changed.append(stage)
    while changed and (idle := _idle_stages(kernel) - idle_before):
        _remove_stages(kernel, idle)
    for stage, path in placements(kernel.schedule or []):
        if stage in changed:
            try:
                check_instruction(stage, path)
            except LocatedError:  # It computes something else now, which plain arithmetic can.
                stage.instruction = None
    return bool(changed)


def _rewrite_stage(kernel: Kernel, stage: Stage, rules: Sequence[Rule]) -> None:
    def check(parts: Iterable[Term]) -> None:
        earlier = kernel.stages[: kernel.stages.index(stage)]
        readable = {*kernel.arguments, *(result for each in earlier for result in each.results)}
        check_values(parts, stage, readable)

    driver = partial(_Driver, StageBuilder(kernel, stage), rules)
    stage.values = driver(check).run(stage.values)
    if isinstance(merge := stage.combiner, Merge):
        identities = driver(partial(check_merging, parameters=[])).run(merge.identities)
        values = driver(partial(check_merging, parameters=merge.parameters)).run(merge.values)
        stage.combiner = replace(merge, identities=tuple(identities), values=tuple(values))


class _Driver:
    """Rewrites the terms of one region."""

    def __init__(
        self, builder: StageBuilder, rules: Sequence[Rule], check: Callable[[list[Term]], None]
    ) -> None:
        self.builder, self.rules, self.check = builder, rules, check
        self.done: dict[Term, Term] = {}
        self.uses = Counter[Term]()
        """Exact when a sweep starts. A rewrite only adds to it, so it may count too many."""
        self.view = TermView(self.uses)
        self.rewrites_left = 0

    def run(self, roots: Sequence[Term]) -> list[Term]:
        size = sum(1 + len(term.operands) for term in terms.in_order(roots))
        self.rewrites_left = REWRITES_PER_OPERAND * size
        counts_uses = any(each.pattern.counts_uses() for each in self.rules)
        while (new := self.sweep(roots)) != list(roots) and counts_uses:
            roots = new
        return new

    def sweep(self, roots: Sequence[Term]) -> list[Term]:
        done, waiting = self.done, dict[Term, tuple[Term, Rule]]()
        done.clear()
        self.uses.clear()
        self.uses.update([*roots, *(o for term in terms.in_order(roots) for o in term.operands)])
        stack = [(root, False) for root in reversed(roots)]
        while stack:
            term, has_waited = stack.pop()
            if has_waited:
                done[term] = done[waiting.pop(term)[0]]
            elif term in done:
                continue
            elif term in waiting:
                raise self.fault(waiting[term][1], term, ENDLESS)
            elif pending := [each for each in term.operands if each not in done]:
                stack += [(each, False) for each in (term, *reversed(pending))]
            else:
                rebuilt = term.with_operands([done[each] for each in term.operands])
                if rebuilt is not term:
                    self.uses[rebuilt] += self.uses[term]
                if outcome := self.replacement(rebuilt):
                    waiting[term] = outcome
                    stack += [(term, True), (outcome[0], False)]
                else:
                    done[term] = done[rebuilt] = rebuilt
        return [done[root] for root in roots]

    def replacement(self, term: Term) -> tuple[Term, Rule] | None:
        """What the first rule that fits makes of a term. Giving the term itself is no change."""
        location = self.builder.stage.location
        for each in self.rules:
            for captures in each.pattern.matches(term, self.view, {}):
                new = each.call(self.builder, term, captures.__getitem__, location)
                if new is not None and new is not term:
                    return self.accepted(each, term, new), each
        return None

    def accepted(self, by: Rule, old: Term, new: object) -> Term:
        if not isinstance(new, Term):
            raise self.fault(by, old, f"gave {new!r}, not a term or None")
        if new.dtype is not old.dtype:
            raise self.fault(by, old, f"gave {new.dtype} for {old.dtype}")
        reached = terms.in_order([new], lambda term: () if term in self.done else term.operands)
        fresh = [term for term in reached if term not in self.done]
        try:
            self.check(fresh)
        except VerifyException as error:
            raise self.fault(by, old, f"gave a wrong term: {error}") from None
        self.rewrites_left -= 1
        if self.rewrites_left < 0:
            raise self.fault(by, old, ENDLESS)
        self.uses[new] += self.uses[old]
        self.uses.update(operand for term in fresh for operand in term.operands)
        count(by.name)
        return new

    def fault(self, by: Rule, term: Term, reason: str) -> LocatedError:
        kind = self.view.kind(term)
        return by.fault(self.builder.stage.location, kind.name if kind else "te.compute", reason)


def _idle_stages(kernel: Kernel) -> set[Stage]:
    reads = kernel.reads()
    return {stage for stage in kernel.stages if not reads[stage] and not kernel.outputs_of(stage)}


def _remove_stages(kernel: Kernel, idle: set[Stage]) -> None:
    kernel.stages = [stage for stage in kernel.stages if stage not in idle]
    if kernel.schedule is not None:
        kernel.schedule = without_stages(kernel.schedule, idle)
        gone = {result for stage in idle for result in stage.results}
        for loop in loops_in(kernel.schedule):
            loop.prefetches = [each for each in loop.prefetches if each[0] not in gone]
