"""What an offset is always a multiple of, which decides whether a GPU can move vectors there."""

from __future__ import annotations

import math

from . import expr
from .expr import Atom, Size


def known_divisor(value: Size) -> int:
    """A number that divides `value` whatever its variables and symbols are; 0 if `value` is 0."""

    def of_size(size: Size) -> int:
        terms = expr.terms_of(size).items()
        return math.gcd(*[math.prod([table[a] for a in atoms], start=n) for atoms, n in terms])

    def of_atom(atom: Atom) -> int:
        return math.gcd(*map(of_size, atom.args)) if atom.kind in ("min", "max", "mod") else 1

    table = expr.AtomTable(of_atom)
    return of_size(value)
