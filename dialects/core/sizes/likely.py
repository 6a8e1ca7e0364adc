"""What estimates take open sizes for.

An open size has a range of likely values: the one that a pass has recorded in the module, or
else 1 to 512. `expr.hint` gives one number from that range. A choice that could be far off at
another is judged at each of `likely_sizes` instead. Neither limits what a call may bring.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from . import expr
from .expr import Size

Ranges: TypeAlias = Mapping[str, tuple[int, int]]
"""The least and the greatest likely value of some open sizes, by name."""

# Without a typical size: a batch is often 1, and a sequence some hundreds.
LIKELY_EXTENTS = (1, 16, expr.OPEN_SIZE_HINT, 512)
_USUAL = LIKELY_EXTENTS.index(expr.OPEN_SIZE_HINT)
# An image or a signal may be this long, which caches and threads should be ready for.
LONG_EXTENT = 4096

_typical = ContextVar[Ranges]("typical")


@contextmanager
def assuming(ranges: Ranges) -> Generator[None]:
    """Estimate with these typical sizes, in this thread. Each pass runs with its module's."""
    token = _typical.set(ranges)
    try:
        with expr.hinting({name: likely_extents(name)[_USUAL] for name in ranges}):
            yield
    finally:
        _typical.reset(token)


def assumed() -> Ranges:
    return _typical.get({})


def is_typical(size: Size) -> bool:
    """Whether it is fixed, or all its symbols have a typical range."""
    return expr.symbols(size) <= assumed().keys()


def likely_extents(name: str) -> tuple[int, ...]:
    """Four values of an open size, rising. The third is its hint."""
    if (typical := assumed().get(name)) is None:
        return LIKELY_EXTENTS
    low, high = typical
    middle = round(math.sqrt(max(low, 1) * high))
    return low, round(math.sqrt(max(low, 1) * middle)), middle, high


def likely_sizes(names: Iterable[str]) -> list[dict[str, int]]:
    """The open sizes all rising together, and then each alone at its least, as a batch would be."""
    extents = {name: likely_extents(name) for name in sorted(names)}
    steps = range(len(LIKELY_EXTENTS) if extents else 1)
    alike = [{name: each[step] for name, each in extents.items()} for step in steps]
    return alike + [alike[_USUAL] | {name: alike[0][name]} for name in extents if len(extents) > 1]


def longest(size: Size) -> int:
    """The most that a size is likely to be: one open size is long, and the others are short."""
    extents = {name: likely_extents(name) for name in expr.symbols(size)}
    least, typical = {name: each[0] for name, each in extents.items()}, assumed()
    ends = {name: each[-1] if name in typical else LONG_EXTENT for name, each in extents.items()}
    return max([expr.hint(size), *(value_at(size, least | {name: ends[name]}) for name in ends)])


def value_at(size: Size, sizes: Mapping[str, int]) -> int:
    """A size in one of the `likely_sizes`. It is at least 1, so that it can divide."""
    # Unlike `evaluate`, this remembers the atoms that long sizes have in common.
    return max(expr.hint(expr.substitute(size, sizes, of_symbols=True)), 1)
