"""What the steps of a routine know in one run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size


@dataclass(slots=True)
class Frame:
    key: Hashable
    """Runs with the same key share their graphs. Any key is right, and a good one is fast."""
    ports: list[int]
    """The address of each input and output."""
    others: Sequence[int]
    """The address of each other buffer, then of the error word and of the scratch memory."""
    read: Callable[[int, int], int]
    """The integer at an address, of so many bytes. It raises an error that a kernel flagged."""
    sizes: dict[str, int]
    variables: dict[str, int]

    @property
    def addresses(self) -> list[int]:
        return [*self.ports, *self.others]

    def value(self, size: Size) -> int:
        return expr.evaluate(size, self.sizes, self.variables)
