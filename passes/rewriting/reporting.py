"""How a pass tells its user what it did: remarks, warnings and statistics."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from xdsl.dialects.builtin import LocationAttr

from ...dialects.core.locations import describe, first_place
from ...errors import BrazeError


class Located(Protocol):
    """An operation, or a te kernel, stage or loop."""

    location: LocationAttr


class Diagnostic(NamedTuple):
    severity: str
    location: LocationAttr
    text: str

    def __str__(self) -> str:
        return f"{describe(self.location) or '<unknown>'}: {self.severity}: {self.text}"


def show(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)


_listener = ContextVar[Callable[[Diagnostic], None]]("listener", default=show)
_statistics = ContextVar[Counter[str] | None]("statistics", default=None)


def remark(op: Located, text: str, *notes: tuple[Located, str]) -> None:
    """Say something about an operation. Each note points at another one that has a part in it."""
    _emit("remark", op, text, notes)


def warning(op: Located, text: str, *notes: tuple[Located, str]) -> None:
    """A remark about something that the user may want to change. The pass goes on."""
    _emit("warning", op, text, notes)


def count(statistic: str, amount: int = 1) -> None:
    """Add to a number that `opt-tool --pass-statistics` lists under the running pass."""
    if (statistics := _statistics.get()) is not None:
        statistics[statistic] += amount


@contextmanager
def listening(listener: Callable[[Diagnostic], None]) -> Iterator[Counter[str]]:
    """Take what passes say in the place of standard error, and collect what they count."""
    statistics = Counter[str]()
    tokens = _listener.set(listener), _statistics.set(statistics)
    try:
        yield statistics
    finally:
        _listener.reset(tokens[0])
        _statistics.reset(tokens[1])


def _emit(severity: str, op: Located, text: str, notes: tuple[tuple[Located, str], ...]) -> None:
    listener = _listener.get()
    listener(Diagnostic(severity, _location(op), text))
    for other, note in notes:
        listener(Diagnostic("note", _location(other), note))


def _location(op: Located) -> LocationAttr:
    if not hasattr(op, "location"):
        raise BrazeError(f"{op!r} has no location: give an operation, or in a te rule b.stage")
    return first_place(op.location)
