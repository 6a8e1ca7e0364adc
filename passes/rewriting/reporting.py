"""How a pass tells its user what it did: remarks, warnings and statistics."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Operation

from ...dialects.core.locations import describe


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


def remark(op: Operation, text: str, *notes: tuple[Operation, str]) -> None:
    """Say something about an operation. Each note points at another one that has a part in it."""
    _emit("remark", op, text, notes)


def warning(op: Operation, text: str, *notes: tuple[Operation, str]) -> None:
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


def _emit(
    severity: str, op: Operation, text: str, notes: tuple[tuple[Operation, str], ...]
) -> None:
    listener = _listener.get()
    listener(Diagnostic(severity, op.location, text))
    for other, note in notes:
        listener(Diagnostic("note", other.location, note))
