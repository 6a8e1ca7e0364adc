"""Recognising a sum whose terms are weighted by `exp(x - c)`, where `c` follows from the maximum.

A softmax divides each weight by the sum of them all. That is the same for every term, so it can be
done to the sum instead. `exp(x - c) * (1 / total) * v` is taken apart into

    the term       exp(x - c) * v
    the shift      c
    the finish     sum * (1 / total)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from ....dialects.scalar import terms
from ....dialects.scalar.terms import Apply, Cast, Constant, Source, Term

# No softmax is spelt in more steps than this, and the search recurses.
MAX_DEPTH = 16

Function = Callable[[Term], Term]


class Weighted(NamedTuple):
    shift: Term
    term: Function
    """Of the power."""
    finish: Function
    """Of the sum of those terms."""


def unchanged(term: Term) -> Term:
    return term


def weighted(
    value: Term, x: Term, peak: Term, axis: str, late: Collection[Source]
) -> Weighted | None:
    """`peak` is the maximum of `x` along the axis, and `late` are the tensors that depend on it."""
    axes, is_late = terms.dependencies([value]), dict[Term, bool]()
    for term in axes:
        reads_late = isinstance(term, terms.Load) and term.source in late
        is_late[term] = reads_late or any(is_late[each] for each in term.operands)

    def is_weight(term: Term) -> bool:
        return is_late[term] and axis in axes[term]

    def found(term: Term, depth: int) -> Weighted | None:
        term = _unrounded(term)
        if not isinstance(term, Apply) or depth > MAX_DEPTH:
            return None
        if term.function == "exp":
            shift = _shift(term.operands[0], x)
            is_fixed = shift is not None and axis not in axes[shift]
            return Weighted(shift, unchanged, unchanged) if shift and is_fixed else None
        position = _linear_in(term, is_weight)
        if position is None or not (inner := found(term.operands[position], depth + 1)):
            return None

        def applied(operand: Term) -> Term:
            pairs = enumerate(term.operands)
            return term.with_operands([operand if n == position else each for n, each in pairs])

        others = [each for n, each in enumerate(term.operands) if n != position]
        if all(axis not in axes[each] for each in others):
            return inner._replace(finish=lambda total: applied(inner.finish(total)))
        if _tests_for_nan(term, position):
            return inner._replace(finish=lambda total: _unless_nan(inner.finish, total))
        if any(is_late[each] for each in others):
            return None
        outer = inner._replace(term=lambda power: applied(inner.term(power)))
        if term.function != "select":
            return outer
        # A row that is wholly -inf has NaN for weights, unless a mask replaces them like this.
        is_hidden = terms.apply("eq", peak, -math.inf)
        return outer._replace(finish=lambda total: terms.select(is_hidden, 0, inner.finish(total)))

    return found(value, 0)


def _unrounded(term: Term) -> Term:
    """A weight that is only added up need not be rounded to 16 bits on the way."""
    if isinstance(term, Apply) and term.function == "round_tf32":
        return term.operands[0]
    if isinstance(term, Cast) and isinstance(narrow := term.operands[0], Cast):
        is_round_trip = narrow.dtype.is_half and narrow.operands[0].dtype is term.dtype
        return narrow.operands[0] if is_round_trip else term
    return term


def _shift(exponent: Term, x: Term) -> Term | None:
    is_difference = isinstance(exponent, Apply) and exponent.function == "sub"
    return exponent.operands[1] if is_difference and exponent.operands[0] is x else None


def _linear_in(term: Apply, is_weight: Callable[[Term], bool]) -> int | None:
    """The position of the operand that holds the weight, if the term is a multiple of that."""
    if term.function == "select":
        chosen = [
            n for n in (1, 2) if is_weight(term.operands[n]) and _is_zero(term.operands[3 - n])
        ]
    else:
        allowed = {"mul": (0, 1), "div": (0,)}.get(term.function, ())
        chosen = [n for n in allowed if is_weight(term.operands[n])]
    return chosen[0] if len(chosen) == 1 else None


def _is_zero(term: Term) -> bool:
    return isinstance(term, Constant) and not term.data.array.any()


def _tests_for_nan(term: Apply, position: int) -> bool:
    """As in `select(w != w, 0, w)`, which exporters write so that a masked row gives zeros."""
    weight = term.operands[position]
    is_nan = terms.apply("ne" if position == 2 else "eq", weight, weight)
    return term.function == "select" and term.operands[0] is is_nan and _is_normalized(weight)


def _is_normalized(weight: Term) -> bool:
    """Such a weight is NaN only if all of them are, as the sum that divides them then is."""
    return isinstance(weight, Apply) and weight.function in ("mul", "div")


def _unless_nan(finish: Function, total: Term) -> Term:
    probe = finish(terms.constant(0, total.dtype))
    return terms.select(terms.apply("ne", probe, probe), 0, finish(total))
