"""The device memory that a routine needs for one run."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...dialects.core.sizes.capacity import upper_bound
from ...errors import BrazeError
from ..formulas import formulas
from .device import Allocation, Device
from .plan import Routine


@dataclass(eq=False)
class Layout:
    """A routine's temporaries at certain sizes, in bytes and in the order of their numbers."""

    offsets: Sequence[int]
    sizes: Sequence[int]
    scratch_bytes: int

    @property
    def arena_bytes(self) -> int:
        return max(map(sum, zip(self.offsets, self.sizes, strict=True)), default=0)


class Layouts:
    """Gives the layout at any sizes."""

    def __init__(self, routine: Routine, data_sizes: Sequence[str]) -> None:
        temporaries = [each for _, each in sorted(routine.temporaries.items())]
        scratch = {upper_bound(each.scratch_bytes, data_sizes) for each in routine.launches}
        sizes = [*(t.offset for t in temporaries), *(t.nbytes for t in temporaries), *scratch]
        self._count, self._numbers = len(temporaries), formulas(sizes)

    def at(self, sizes: Mapping[str, int]) -> Layout:
        numbers, count = [max(each, 0) for each in self._numbers(sizes)], self._count
        scratch_bytes = max(numbers[2 * count :], default=0)
        return Layout(numbers[:count], numbers[count : 2 * count], scratch_bytes)


class Workspace:
    """Allocations that last from call to call, as allocating waits for the GPU.

    A device that checks bounds gets a new one of the exact size for each buffer in each run, so
    that neither an overrun nor what an earlier run left can hide a fault.
    """

    def __init__(self, device: Device) -> None:
        self.generation = 0
        """Addresses from here are good for as long as this stays the same."""
        self._device = device
        self._kept: dict[Hashable, tuple[Allocation, int]] = {}

    def address(self, purpose: Hashable, nbytes: int) -> int:
        capacity = self._kept[purpose][1] if purpose in self._kept else -1
        if capacity < nbytes or self._device.checks_bounds:
            self.generation += 1
            self._kept.pop(purpose, None)  # The old one goes first: both may not fit.
            if capacity >= 0 and not self._device.checks_bounds:
                # Sizes often grow a little with every call, as a session's do.
                ample = max(nbytes, capacity * 3 // 2)
                with suppress(BrazeError):
                    self._kept[purpose] = self._device.allocate(ample), ample
            if purpose not in self._kept:
                self._kept[purpose] = self._device.allocate(nbytes), nbytes
        return self._kept[purpose][0].address

    def temporaries(self, layout: Layout) -> list[int]:
        """The address of each."""
        if self._device.checks_bounds:
            return [self.address(number, nbytes) for number, nbytes in enumerate(layout.sizes)]
        arena = self.address("arena", layout.arena_bytes)
        return [arena + offset for offset in layout.offsets]
