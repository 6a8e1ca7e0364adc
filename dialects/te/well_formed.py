"""The rules that a `Kernel` must keep before it can be written as IR at all.

The verifier judges IR. These checks are for the Python objects that a plug-in has made or changed.
"""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.utils.exceptions import VerifyException

from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr_syntax import slot_names
from ..scalar import terms
from ..scalar.merges import Merge
from ..scalar.terms import Load, Parameter, Source, Term
from .kernel import Kernel, Loop, Output, Stage, loops_in, placements


def check_kernel(kernel: Kernel) -> None:
    _require_all(Source, kernel.arguments, "the arguments")
    _require_all(Stage, kernel.stages, "the stages")
    _require_all(Output, kernel.outputs, "the outputs")
    known = set(kernel.arguments)
    for stage in kernel.stages:
        _require_all(Term, stage.values, "a stage's values")
        _require_all(Source, stage.results, "a stage's results")
        require(known.isdisjoint(stage.results), "two stages have the same result")
        require(stage.combiner or not stage.reduced, "a stage with reduced axes needs a combiner")
        check_values(terms.in_order(stage.values), stage, known)
        if isinstance(merge := stage.combiner, Merge):
            _require_all(Term, merge.identities + merge.values, "a merge's states")
            check_merging(terms.in_order(merge.identities), [])
            check_merging(terms.in_order(merge.values), merge.parameters)
        known.update(stage.results)
    for output in kernel.outputs:
        used = [output.source, *[each.positions for each in [output.serial] if each]]
        require(known.issuperset(filter(None, used)), "an output has no stage that computes it")
    _check_nest(kernel, known)


def check_values(parts: Iterable[Term], stage: Stage, readable: set[Source]) -> None:
    """`parts` are terms of a stage's values. Their operands are not looked at."""
    bounds, axes = stage.bounds(), stage.all_axes
    for term in parts:
        require(not isinstance(term, Parameter), "only a merge has parameters")
        slots = slot_names(len(term.operands))
        if unknown := expr.variables(*terms.expressions(term)).difference(axes, slots):
            known = ", ".join(axes) or "none"
            raise VerifyException(f"the stage has no axis {min(unknown)}: it has {known}")
        if not isinstance(term, Load):
            continue
        if term.source not in readable:
            raise VerifyException(f"{term} reads neither an argument nor an earlier stage")
        for index, size in zip(term.index, term.source.shape, strict=False):
            if 0 not in axes.values() and bounds.leaves(index, size):
                raise VerifyException(f"in {term}, the index {index} leaves 0 to {size}")


def check_merging(parts: Iterable[Term], parameters: list[Term]) -> None:
    """The same for the terms of a merge, or of its identities."""
    for term in parts:
        is_arithmetic = isinstance(term, terms.Apply | terms.Constant | terms.Cast | terms.Bitcast)
        if not is_arithmetic and term not in parameters:
            raise VerifyException(f"a merge computes only with its own states, not with {term}")


def _check_nest(kernel: Kernel, known: set[Source]) -> None:
    schedule: list[Loop | Stage] = kernel.schedule or []
    if kernel.schedule is not None:
        is_whole = {stage for stage, _ in placements(schedule)} == set(kernel.stages)
        require(is_whole, "the stages are no longer those that the schedule runs")
    fetched = {source for loop in loops_in(schedule) for source, _ in loop.prefetches}
    require(fetched <= known, "a loop prefetches what is no longer in the kernel")


def _require_all(kind: type, items: object, what: str) -> None:
    if not isinstance(items, list | tuple):
        raise VerifyException(f"{what} must be a list, not {items!r}")
    for item in items:
        if not isinstance(item, kind):
            raise VerifyException(f"each of {what} must be a {kind.__name__}, not {item!r}")
