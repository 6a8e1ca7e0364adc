"""State: inputs that an output feeds in the next call. These descriptions need no xDSL."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from ..sizes import expr
from ..sizes.expr import Shape, Size
from .spec import Spec


class Kind(StrEnum):
    """How a session keeps a state. IR and saved models hold these words."""

    REPLACE = "replace"
    """The call reads one buffer and writes another. They change places when it has succeeded."""
    APPEND = "append"
    """One buffer with spare capacity along an axis. The call writes only past the old end."""
    KEEP = "keep"
    """One buffer, which the call only reads."""
    UPDATE = "update"
    """Two buffers, of which the spare is one call behind. The call gets only the spare, in which
    it repeats the last call's writes and then makes its own. So a failure cannot hurt the other."""
    JOURNAL = "journal"
    """The last call's writes, for the above. It is replaced, and hidden from the user."""
    SIZES = "sizes"
    """An input without elements, whose shape gives the code the sizes that grow. It is hidden."""


class State(NamedTuple):
    name: str
    kind: Kind
    input: int
    """The number of its input."""
    output: int | None
    before: Spec
    """Its type when a call begins, without any spare capacity."""
    after: Shape
    axis: int = 0
    """The one that is appended to."""
    initial: bytes = b""
    """Its first elements, or nothing for zeros."""

    @property
    def has_spare(self) -> bool:
        return self.kind not in (Kind.APPEND, Kind.KEEP)

    @property
    def is_hidden(self) -> bool:
        return self.kind in (Kind.JOURNAL, Kind.SIZES)


def next_sizes(states: Iterable[State]) -> dict[str, Size]:
    """What each open size of the state is in the next call, in terms of this call's sizes.

    If `[@batch, @past]` becomes `[@batch, @past + 1]`, then `@past` becomes `@past + 1`.
    """
    axes = [axis for state in states for axis in _axes(state)]
    found: dict[str, Size] = {}
    for before, after in axes:
        if (name := expr.as_symbol(before)) is not None:
            found.setdefault(name, after)
    others = sorted(expr.symbols(*(before for before, _ in axes)) - found.keys())
    return found | {name: expr.symbol(name) for name in others}


def misfits(states: Iterable[State], following: dict[str, Size]) -> dict[Size, State]:
    """Sizes that must be 0 for each output to fit its input, given the `next_sizes`."""
    found: dict[Size, State] = {}
    for state in states:
        for before, after in _axes(state):
            found.setdefault(after - expr.substitute(before, following, of_symbols=True), state)
    found.pop(0, None)
    return found


def _axes(state: State) -> Iterable[tuple[Size, Size]]:
    return () if state.output is None else zip(state.before.shape, state.after, strict=True)
