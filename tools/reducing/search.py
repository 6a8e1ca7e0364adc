"""Trying the moves until none gives a smaller case that still fails.

This is greedy, as in delta debugging. A move, such as cutting out half of the operations, gives
candidates. The first that is valid, smaller and still failing replaces the case.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...dialects.core.text import print_ir
from ...dialects.core.verification.verify import verify_module
from ...errors import BrazeError
from .case import Case
from .moves import MOVES


def smaller_cases(case: Case, still_fails: Callable[[Case], bool]) -> Iterator[Case]:
    """Yields smaller and smaller failing cases, until no move improves on the last."""
    tried: set[int] = set()

    def improved(candidates: Iterator[Callable[[], Case]]) -> Case | None:
        weight = case.weight
        for make in candidates:
            try:
                candidate = make()
                verify_module(candidate.module)
            except BrazeError:
                continue
            key = hash((print_ir(candidate.module), candidate.inputs is None))
            if key not in tried and candidate.weight < weight:
                tried.add(key)
                if still_fails(candidate):
                    return candidate
        return None

    before = None
    while case is not before:
        before = case
        for move in MOVES:
            while smaller := improved(move(case)):
                yield (case := smaller)
