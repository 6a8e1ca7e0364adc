"""Running a model in which the data gives sizes: guess how much room they need, and learn."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from ..dialects.core.sizes.capacity import capacity_name
from ..errors import BrazeError

T = TypeVar("T")

# Each size that outgrows it costs one more partial run. Much more, and a tensor with a few such
# axes would be planned at gigabytes.
FIRST_CAPACITY = 64


class OutOfMemory(BrazeError):
    """A run could not get the memory that it was planned for."""


class Outgrown(Exception):
    """A run stopped, because these sizes exceed their capacities."""

    def __init__(self, needs: Mapping[str, int]) -> None:
        self.needs = needs


def check_fit(found: Mapping[str, int], sizes: Mapping[str, int]) -> None:
    """Raise `Outgrown` unless the sizes that a run found are within the capacities in `sizes`."""
    if needs := {name: need for name, need in found.items() if need > sizes[capacity_name(name)]}:
        raise Outgrown(needs)


class Capacities:
    """Those that the latest run needed. Any number of threads may share them."""

    def __init__(self, data_sizes: Sequence[str]) -> None:
        self._latest = dict.fromkeys(map(capacity_name, data_sizes), FIRST_CAPACITY)

    def run(self, attempt: Callable[[Mapping[str, int]], T]) -> T:
        """Call `attempt` with the capacities, as open sizes, until it does not raise `Outgrown`."""
        try:
            return self._grow_from(self._latest, attempt)
        except OutOfMemory:
            # The greatest of each size, from different calls, may be too much when taken together.
            return self._grow_from(dict.fromkeys(self._latest, 0), attempt)

    def _grow_from(self, start: Mapping[str, int], attempt: Callable[[Mapping[str, int]], T]) -> T:
        capacities = dict(start)
        while True:
            try:
                result = attempt(capacities)
            except Outgrown as stop:
                for name, need in stop.needs.items():
                    doubled = min(2 * capacities[capacity_name(name)], sys.maxsize)
                    capacities[capacity_name(name)] = max(need, doubled)
            else:
                self._latest = capacities
                return result
