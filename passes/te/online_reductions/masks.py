"""Which scores a mask hides, where that follows from their indices.

Exporters spell a causal mask in many ways, as in `select(select(k - i <= 0, 1, 0) == 0, -inf, 0)`.
Arithmetic on indices is first folded into index expressions, and their comparisons into guards,
which leaves `select(i - k >= 0, 0, -inf)`. Each guard is then assumed false, and true, in turn. If
the score folds to the mask's value either way, it is visible only on the guard's other side.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.scalar import functions, terms
from ....dialects.scalar.terms import Apply, Cast, Constant, Guard, Index, Load, Source, Term

TRUE, FALSE = (terms.constant(each, DType.BOOL) for each in (True, False))

LOWEST = {
    DType.F16: -65504.0,
    DType.BF16: -(2 - 2**-7) * 2.0**127,
    DType.F32: float(np.finfo(np.float32).min),
    DType.F64: float(np.finfo(np.float64).min),
}

# JAX masks with 0.7 of the lowest f32, which leaves room to subtract a maximum from it.
_NEARLY_LOWEST = LOWEST[DType.F32] / 2


class Window(NamedTuple):
    """The first and the last index at which a score can be visible."""

    first: Size
    last: Size
    is_finite: bool
    """Whether the others have the lowest number and not -inf. A row of only those is no NaN."""


def with_guards(value: Term) -> Term:
    """With comparisons of indices as guards, and with what follows from one guard worked out."""
    sizes: dict[Term, Size] = {}

    def rule(term: Term) -> Term:
        if (size := _as_size(term, sizes)) is not None:
            sizes[term] = size
        elif isinstance(term, Apply) and all(each in sizes for each in term.operands):
            a, b, *_ = (*[sizes[each] for each in term.operands], 0)
            slack = {"lt": b - a - 1, "le": b - a, "gt": a - b - 1, "ge": a - b}.get(term.function)
            return term if slack is None else terms.below(-1, slack)
        elif (limits := _distance_limit(term, sizes)) is not None:
            return limits
        return _by_cases(term)

    return terms.rewrite([value], rule)[0]


def window_of(x: Term, axis: str, extent: Size, products: Collection[Source]) -> Window | None:
    """`x` is a score that `with_guards` gave. `products` are known to hold no mask."""
    first, last, is_finite = 0, extent - 1, False
    visible: dict[Term, Term] = {}
    for guard in [term for term in terms.in_order([x]) if isinstance(term, Guard)]:
        for truth, slack in ((FALSE, guard.data), (TRUE, -guard.data - 1)):
            fill, rest = _fill(_assuming(x, {guard: truth})), expr.substitute(slack, {axis: 0})
            if fill is None or slack - rest not in (expr.variable(axis), -expr.variable(axis)):
                continue
            if slack - rest == expr.variable(axis):
                first = expr.maximum(first, -rest)
            else:
                last = expr.minimum(last, rest)
            visible[guard], is_finite = (
                TRUE if truth is FALSE else FALSE,
                is_finite or fill > -np.inf,
            )
    if not visible or (is_finite and _may_be_masked(_assuming(x, visible), products)):
        return None
    return Window(first, last, is_finite)


def _may_be_masked(x: Term, products: Collection[Source]) -> bool:
    """Another mask could hide the rest of a row, whose hidden scores would then count alike."""
    loads = [load for load in terms.loads([x]) if load.source.spec.size != 1]
    has_choice = any(isinstance(term, Guard | Index) for term in terms.in_order([x]))
    return has_choice or len(loads) > 1 or any(load.source not in products for load in loads)


def _as_size(term: Term, sizes: Mapping[Term, Size]) -> Size | None:
    """Integers of 32 bits or more hold every index."""
    if term.dtype not in (DType.I32, DType.I64):
        return None
    if isinstance(term, Index | Constant):
        return term.data if isinstance(term, Index) else int(term.data.array.item())
    if isinstance(term, Load) or not all(each in sizes for each in term.operands):
        return None
    a, b, *_ = (*[sizes[each] for each in term.operands], 0)
    if isinstance(term, Apply):
        return {"add": a + b, "sub": a - b, "mul": a * b, "neg": -a}.get(term.function)
    return a if isinstance(term, Cast) else None


def _distance_limit(term: Term, sizes: Mapping[Term, Size]) -> Term | None:
    """`abs(k - i) <= width` and the like, as a guard for each side."""
    if not isinstance(term, Apply) or term.function not in ("lt", "le", "gt", "ge"):
        return None
    distance, width = term.operands
    is_abs = isinstance(distance, Apply) and distance.function == "abs"
    if not (is_abs and distance.operands[0] in sizes and width in sizes):
        return None
    gap, end = sizes[distance.operands[0]], sizes[width] + (term.function in ("le", "gt"))
    is_near = terms.below(gap, end) & terms.below(-gap, end)
    return is_near if term.function in ("lt", "le") else ~is_near


def _by_cases(term: Term) -> Term:
    """A function of constants and of choices between constants, all by one guard."""
    choices = [each for each in term.operands if not isinstance(each, Constant)]
    guards = {each.operands[0] if _is_choice(each) else each for each in choices}
    if len(guards) != 1 or not isinstance(guard := guards.pop(), Guard):
        return term
    holds, fails = (_assuming(term, {guard: truth}) for truth in (TRUE, FALSE))
    if not (isinstance(holds, Constant) and isinstance(fails, Constant)):
        return term
    if term.dtype is DType.BOOL and holds is not fails:
        return guard if holds is TRUE else terms.below(guard.data, 0)
    return holds if holds is fails else terms.select(guard, holds, fails)


def _is_choice(term: Term) -> bool:
    is_select = isinstance(term, Apply) and term.function == "select"
    return is_select and all(isinstance(each, Constant) for each in term.operands[1:])


def _assuming(value: Term, truths: Mapping[Term, Term]) -> Term:
    return terms.rewrite([value], lambda term: truths.get(term) or _folded(term))[0]


def _folded(term: Term) -> Term:
    arrays = [each.data.array for each in term.operands if isinstance(each, Constant)]
    if isinstance(term, Cast) and arrays:
        return terms.constant(functions.cast(arrays[0], term.dtype), term.dtype)
    if not isinstance(term, Apply):
        return term
    if len(arrays) == len(term.operands):
        return terms.constant(term.data.evaluate(*arrays), term.dtype)
    if term.function == "select" and isinstance(term.operands[0], Constant):
        return term.operands[1 if term.operands[0] is TRUE else 2]
    decisive = {"and": FALSE, "or": TRUE}.get(term.function)
    return decisive if decisive and decisive in term.operands else term


def _fill(x: Term) -> float | None:
    """The mask's value, if the score is that, or that plus anything."""
    pending = [x]
    for term in pending:
        if isinstance(term, Constant):
            number = float(term.data.array.astype(np.float64).item())
            is_near = term.dtype is not DType.F64 and number <= _NEARLY_LOWEST
            if number in LOWEST.values() or number == -np.inf or is_near:
                return number
        elif isinstance(term, Cast) or (isinstance(term, Apply) and term.function == "add"):
            pending += [
                each for each in term.operands if each.dtype.is_float and each not in pending
            ]
    return None
