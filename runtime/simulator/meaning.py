"""What an instruction that only computes does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from .faults import unknown_instruction
from .types import Array


class Meaning(NamedTuple):
    result: str
    sources: Sequence[str]
    """The types of the operands."""
    function: Callable[..., Array]


def allow(flags: Collection[str], *known: str) -> None:
    """A modifier that would be ignored could give a wrong number."""
    if not set(flags) <= set(known):
        raise unknown_instruction()
