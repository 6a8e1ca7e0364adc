"""Turning a broken condition on open sizes into a message.

Conditions are stored as slacks, expressions that must be at least 0. This recognises the common
forms, so that `-(@n mod 4)` reads "the model needs @n to be a multiple of 4".
"""

from __future__ import annotations

from . import expr
from .expr import Size


def requirement(slack: Size, reason: str | None = None) -> str:
    """The message for a slack that is negative. `reason` is a plug-in's own explanation."""
    needs = f"the model needs {condition(slack)}"
    return f"{reason}; {needs}" if reason else needs


def condition(slack: Size) -> str:
    """`slack >= 0`, in the words of the check that it most likely came from."""
    for atom in expr.atoms_of(slack):
        if atom.kind in ("floordiv", "mod"):
            value, divisor = atom.args
            part = expr.from_atom(atom)
            if slack == (-part if atom.kind == "mod" else part * divisor - value):
                return f"{value} to be a multiple of {divisor}"
        elif atom.kind in ("min", "max") and expr.total(atom.args) == 0:
            left, right = _sides(atom.args[0])
            if slack == expr.minimum(*atom.args):
                return f"{left} == {right}"
            if slack == expr.maximum(*atom.args) - 1:
                return f"{left} != {right}"
    left, right = _sides(slack)
    return f"{slack} >= 0" if left - right == slack else f"{left} <= {right}"


def guards_division(slack: Size) -> bool:
    """Whether it says that a size is not 0, as an importer requires of a divisor."""
    atom = expr.as_atom(slack + 1)
    return atom is not None and atom.kind == "max" and expr.total(atom.args) == 0


def _sides(difference: Size) -> tuple[Size, Size]:
    """Write `a - b` as two sides to compare: the open sizes on the left, a number on the right."""
    terms = dict(expr.terms_of(difference))
    number = terms.pop((), 0)
    sign = -1 if terms and max(terms.values()) < 0 else 1
    return sign * (difference - number), -sign * number
