"""Stages that only copy, which a GPU can do without passing the elements through registers.

Padding makes terms such as `select(k < 100, x[i, min(k, 99)], 0)`. Such a copy reads nothing where
its guard fails, so it needs no clamp: it is `x[i, k]`, with the slack `99 - k`.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

from ..core.sizes import expr
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Atom, Size
from ..scalar import terms
from ..scalar.terms import Load, Term


class Copy(NamedTuple):
    """The load, or 0 where a slack is negative."""

    load: Load
    slacks: tuple[Size, ...]

    @staticmethod
    def of(value: Term, bounds: Bounds) -> Copy | None:
        slacks: list[Size] = []
        while isinstance(value, terms.Apply | terms.Assumed):
            if isinstance(value, terms.Assumed):
                (value,) = value.operands
                continue
            guard, *choices = value.operands
            if value.function != "select" or not isinstance(guard, terms.Guard):
                return None
            if not any(is_zero := [each is terms.constant(0, value.dtype) for each in choices]):
                return None
            slacks.append(guard.data if is_zero[1] else -guard.data - 1)
            value = choices[0 if is_zero[1] else 1]
        if not isinstance(value, Load) or value.operands:
            return None
        index = tuple(_unclamped(each, slacks, bounds) for each in value.index)
        return Copy(terms.load(value.source, index), tuple(slacks))

    def slack(self, at: Mapping[str, Size], bounds: Bounds, lanes: int) -> Size:
        """One for all the guards, at an index. Where it can, it is the same for so many lanes."""
        placed = [bounds.simplify(expr.substitute(slack, at) // lanes) for slack in self.slacks]
        return reduce(expr.minimum, [each for each in placed if not bounds.proves(each)] or [0])


def _unclamped(index: Size, slacks: list[Size], bounds: Bounds) -> Size:
    def holds(value: Size) -> bool:
        return any(bounds.proves(value - slack) for slack in slacks)

    def plain(atom: Atom) -> Size:
        if not atom.args:
            return expr.from_atom(atom)
        a, b = (expr.rebuild(each, plain) for each in atom.args)
        for lesser, greater in ((a, b), (b, a)) if atom.kind in ("min", "max") else ():
            if holds(greater - lesser):
                return lesser if atom.kind == "min" else greater
        return expr.FUNCTIONS[atom.kind](a, b)

    return expr.rebuild(index, plain) if slacks else index
