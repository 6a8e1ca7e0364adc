"""A reduction's merge.

A reduction has a tuple of states. Each term is such a tuple, and merging two tuples gives a third.
An argmax has the states (value, position), and merges them by keeping the pair with the greater
value. `add`, `mul`, `min` and `max` are short for the merges that treat each state on its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from . import terms
from .terms import Term


@dataclass(frozen=True)
class Merge:
    """It must be associative and commutative, since a schedule merges in any order."""

    identities: tuple[Term, ...]
    """The states of a reduction over nothing. Merging with them must change no state."""
    values: tuple[Term, ...]
    """The merged states, as terms of parameters: those of one tuple, and then of the other."""

    @staticmethod
    def of(
        identities: Sequence[Term], merge: Callable[[list[Term], list[Term]], Sequence[Term]]
    ) -> Merge:
        count = len(identities)
        both = [terms.parameter(n, identities[n % count].dtype) for n in range(2 * count)]
        return Merge(tuple(identities), tuple(merge(both[:count], both[count:])))

    @property
    def parameters(self) -> list[Term]:
        return [terms.parameter(n, each.dtype) for n, each in enumerate(self.identities * 2)]

    def __call__(self, first: Sequence[Term], second: Sequence[Term]) -> list[Term]:
        given = dict(zip(self.parameters, (*first, *second), strict=True))
        return terms.replaced(self.values, given)

    def __str__(self) -> str:
        return "merge"


Combiner: TypeAlias = str | Merge
