"""From a Python function to a reduction's merge, and a test that it can be one.

A schedule merges terms in any order and any grouping, and starts each lane and each thread from
the identity. No test can prove that harmless. This one makes up terms, tries both sides of each
law on them, and refuses a merge that breaks one plainly.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence, Set
from typing import Any

import numpy as np
from xdsl.utils.exceptions import VerifyException

from ..core.operation import require
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..scalar import terms
from ..scalar.merges import Merge
from ..scalar.terms import Term
from ..te.evaluation import StageEvaluator
from .values import Element, as_element, listed

_SAMPLES = 64
# A law is broken if it fails for more samples than this. A few may meet a tie or a cancellation.
_MAX_FAILURES = _SAMPLES // 4
# By the bits of a float, how far rounding may part the two sides of a law, with much to spare.
_TOLERANCES = {16: 0.05, 32: 1e-3, 64: 1e-6}
# The made-up inputs are small and positive, as a merge may count on weights or probabilities.
_FLOATS, _INTEGERS = (0.25, 1.0), (1, 100)

_States = list[Array]


def trace_merge(
    function: Callable[[Any, Any], object], identity: object, term: Sequence[Term], is_tuple: bool
) -> Merge:
    """The states have the types of `term`. Unless that `is_tuple`, there is one, and it is bare."""
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise VerifyException("a merge is a function of two arguments, merge(a, b)") from None

    def merge(*sides: list[Term]) -> list[Term]:
        a, b = (tuple(Element(state, {}) for state in side) for side in sides)
        return _states("the merge", function(a, b) if is_tuple else function(*a, *b), term)

    return Merge.of(_states("the identity", identity, term), merge)


def _states(what: str, given: object, term: Sequence[Term]) -> list[Term]:
    count = len(listed(given))
    wanted = "1 state" if len(term) == 1 else f"{len(term)} states"
    require(count == len(term), f"the term has {wanted}, but {what} has {count}")
    pairs = zip(listed(given), term, strict=True)
    states = [as_element(value, like.dtype, {}).term for value, like in pairs]
    for number, (state, like) in enumerate(zip(states, term, strict=True)):
        complaint = f"state {number} is {like.dtype} in the term, but {state.dtype} in {what}"
        require(state.dtype is like.dtype, complaint)

    def plain(part: Term) -> Term:
        if isinstance(part, terms.Index) and isinstance(part.data, int):
            return terms.constant(part.data, part.dtype)
        advice = "what it needs must come in as a state of the term"
        require(not isinstance(part, terms.Load), f"{what} cannot read a tensor: {advice}")
        require(not _is_input(part), f"{what} cannot use an index or an open size: {advice}")
        return part

    return terms.rewrite(states, plain)


def check_laws(merge: Merge, term: Sequence[Term], reduced: Set[str]) -> None:
    """Refuse a merge that is plainly not commutative or associative, or has a wrong identity."""
    evaluator = StageEvaluator({}, {})

    def evaluate(values: Sequence[Term], parameters: _States) -> _States:
        return [np.broadcast_to(each, _SAMPLES) for each in evaluator.apply(values, parameters)]

    def merged(first: _States, second: _States) -> _States:
        return evaluate(merge.values, first + second)

    def check(law: str, spelling: str, got: _States, wanted: _States, **given: _States) -> None:
        failures = np.flatnonzero(np.any(list(map(_differ, got, wanted)), axis=0) & are_numbers)
        if len(failures) > _MAX_FAILURES:
            at = failures[0]
            example = "".join(f", {name} = {_show(each, at)}" for name, each in given.items())
            left, right = spelling.split(" = ")
            sides = f"{left} is {_show(got, at)}, but {right} is {_show(wanted, at)}"
            raise VerifyException(f"{law}: {sides}{example.replace(',', ' for', 1)}")

    values, inputs = _with_made_up_inputs(term, reduced)
    a, b, c = (evaluate(values, each) for each in inputs)
    are_numbers = np.all([state == state for state in (*a, *b, *c)], axis=0)
    start, wrong = evaluate(merge.identities, []), "the identity must change nothing"
    check(wrong, "merge(identity, a) = a", merged(start, a), a)
    check(wrong, "merge(a, identity) = a", merged(a, start), a)
    check(wrong, "merge(identity, identity) = the identity", merged(start, start), start)
    both = merged(a, b)
    check(
        "the merge must be commutative", "merge(a, b) = merge(b, a)", both, merged(b, a), a=a, b=b
    )
    grouped = merged(both, c), merged(a, merged(b, c))
    spelling = "merge(merge(a, b), c) = merge(a, merge(b, c))"
    check("the merge must be associative", spelling, *grouped, a=a, b=b, c=c)


def _with_made_up_inputs(
    term: Sequence[Term], reduced: Set[str]
) -> tuple[list[Term], list[list[Array]]]:
    """The term with a parameter for each load and index, and their values at three steps."""
    axes, random = terms.dependencies(term), np.random.default_rng(0)
    inputs = [part for part in axes if _is_input(part)]
    steps: list[list[Array]] = [[], [], []]
    for part in inputs:
        shape = (len(steps), _SAMPLES)
        if part.dtype.is_float:
            drawn = random.uniform(*_FLOATS, shape)
        else:
            drawn = random.integers(*((0, 2) if part.dtype is DType.BOOL else _INTEGERS), shape)
        for number, step in enumerate(steps):
            step.append(drawn[number if axes[part] & reduced else 0].astype(part.dtype.numpy))
    parameters = {part: terms.parameter(n, part.dtype) for n, part in enumerate(inputs)}
    return terms.replaced(term, parameters), steps


def _is_input(part: Term) -> bool:
    return isinstance(part, terms.Load | terms.Index | terms.Guard | terms.Checked)


def _differ(got: Array, wanted: Array) -> Array:
    if not (dtype := DType.of(got.dtype)).is_float:
        return got != wanted
    tolerance = _TOLERANCES[dtype.bits]
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    return ~np.isclose(got, wanted, tolerance, tolerance, equal_nan=True)


def _show(states: _States, at: int) -> str:
    text = ", ".join(f"{float(state[at]):.4g}" for state in states)
    return f"({text})" if len(states) > 1 else text
