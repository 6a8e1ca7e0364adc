"""Showing that a definition's reads stay in range. A slack is an expression that must be >= 0."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

from xdsl.utils.exceptions import VerifyException

from ..core.sizes import expr
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Size

# Following both sides of a min or a max doubles the work, and a size can have any number of them.
_MAX_SPLITS = 8


class Doubt(NamedTuple):
    """A slack that does not plainly hold over some axes, and what to say if it fails."""

    slack: Size
    extents: tuple[tuple[str, Size], ...]
    complaint: str

    def is_settled_by(self, facts: Iterable[Size], around: Mapping[str, Size]) -> bool:
        """Whether it holds at every point where one of `facts` does."""
        extents = {**around, **dict(self.extents)}
        return any(
            proves(extents, self.slack - fact) or proves(*_narrowed(extents, self.slack, fact))
            for fact in facts
        )

    def needed_of_sizes(self) -> Size:
        """A slack of open sizes alone that settles it. If none could, that is an error."""
        extents = dict(self.extents)
        if 0 in extents.values():
            return 0
        low = _lowest(Bounds(extents), self.slack)
        if low is None or expr.is_nonnegative(-low - 1):
            raise VerifyException(self.complaint)
        return low * expr.product(expr.minimum(extent, 1) for extent in extents.values())


def proves(extents: Mapping[str, Size], slack: Size) -> bool:
    """Whether it holds at every point. Where there is a point, no extent is 0."""
    if (low := _lowest(Bounds(extents), slack)) is None:
        return False
    atoms = [atom for atom in map(expr.as_atom, extents.values()) if atom and not atom.args]
    positive = {atom.name: expr.from_atom(atom) + 1 for atom in atoms}
    return expr.is_nonnegative(expr.substitute(low, positive, of_symbols=True))


def _lowest(bounds: Bounds, slack: Size, splits: int = _MAX_SPLITS) -> Size | None:
    """`Bounds.range` follows one side of a min or a max, and a clamp needs both."""
    for monomial, factor in expr.terms_of(slack).items():
        if splits and len(monomial) == 1 and (atom := monomial[0]).kind in ("min", "max"):
            rest = slack - factor * expr.from_atom(atom)
            sides = [_lowest(bounds, rest + factor * side, splits - 1) for side in atom.args]
            known = [side for side in sides if side is not None]
            if (atom.kind == "max") == (factor > 0):
                return reduce(expr.maximum, known) if known else None
            return reduce(expr.minimum, known) if len(known) == len(sides) else None
    return bounds.range(bounds.simplify(slack))[0]


def _narrowed(
    extents: Mapping[str, Size], slack: Size, fact: Size
) -> tuple[Mapping[str, Size], Size]:
    """The same question over a shorter axis, if the fact is a limit on one index."""
    for name in expr.variables(fact) & extents.keys():
        index = expr.variable(name)
        if not expr.variables(last := fact + index):
            return {**extents, name: last + 1}, slack
        if not expr.variables(first := index - fact):
            moved = expr.substitute(slack, {name: index + first})
            return {**extents, name: extents[name] - first}, moved
    return extents, slack
