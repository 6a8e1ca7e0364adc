"""The device memory that a routine needs for one run."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.capacity import upper_bound
from ...dialects.core.sizes.expr import Size
from ...errors import BrazeError
from .device import Allocation, Device
from .plan import Routine


class Layout(NamedTuple):
    """A routine's temporaries at certain sizes, in bytes."""

    places: dict[int, tuple[int, int]]
    """The offset and the size of each, by its number."""
    scratch_bytes: int

    @staticmethod
    def of(routine: Routine, data_sizes: Sequence[str], sizes: Mapping[str, int]) -> Layout:
        def number(size: Size) -> int:
            return max(expr.evaluate(size, sizes), 0)

        places = {n: (number(t.offset), number(t.nbytes)) for n, t in routine.temporaries.items()}
        scratch = [upper_bound(each.scratch_bytes, data_sizes) for each in routine.launches]
        return Layout(places, max(map(number, scratch), default=0))

    @property
    def arena_bytes(self) -> int:
        return max(map(sum, self.places.values()), default=0)


class Workspace:
    """Allocations that last from call to call, as allocating waits for the GPU.

    A device that checks bounds gets a new one of the exact size for each buffer in each run, so
    that neither an overrun nor what an earlier run left can hide a fault.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._kept: dict[Hashable, tuple[Allocation, int]] = {}

    def memory(self, purpose: Hashable, nbytes: int) -> Allocation:
        capacity = self._kept[purpose][1] if purpose in self._kept else -1
        if capacity < nbytes or self._device.checks_bounds:
            self._kept.pop(purpose, None)  # The old one goes first: both may not fit.
            if capacity >= 0 and not self._device.checks_bounds:
                # Sizes often grow a little with every call, as a session's do.
                ample = max(nbytes, capacity * 3 // 2)
                with suppress(BrazeError):
                    self._kept[purpose] = self._device.allocate(ample), ample
            if purpose not in self._kept:
                self._kept[purpose] = self._device.allocate(nbytes), nbytes
        return self._kept[purpose][0]

    def temporaries(self, layout: Layout) -> dict[int, int]:
        """The address of each."""
        if self._device.checks_bounds:
            return {n: self.memory(n, nbytes).address for n, (_, nbytes) in layout.places.items()}
        arena = self.memory("arena", layout.arena_bytes).address
        return {number: arena + offset for number, (offset, _) in layout.places.items()}
