"""Buffers and their addresses.

Every allocation and every variable is alone in the middle of a wide region of addresses, so an
access that overruns one cannot land in another. The low bits of a shared variable's address are its
place in the block's shared memory, since that is all that a `wgmma` descriptor keeps of it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .in_flight import InFlight
from .proxy import ProxyFences
from .races import History
from .releases import Releases
from .types import Array

ALLOCATION_BITS = 36
VARIABLE_BITS = 22
SHARED_REGIONS = 1 << 32 - VARIABLE_BITS
"""Shared variables take the regions below this one, so that their addresses fit in 32 bits."""
WINDOW = 1 << ALLOCATION_BITS - 1
"""What `cvta` adds to a variable's address. It stays in region 0, which no allocation has."""
WIDEST_ACCESS = 16

Owner = Literal["launch", "block", "thread"]


def region_start(region: int, bits: int) -> int:
    return (region << bits) + (1 << bits - 1)


@dataclass(frozen=True)
class Layout:
    name: str
    space: str
    address: int
    nbytes: int
    owner: Owner = "launch"
    """Whether there is one copy for the launch, one for each block, or one for each thread."""


class Buffer:
    """All the copies of an allocation or a variable, and which of their bytes were written."""

    def __init__(self, layout: Layout, copies: int = 1):
        self.layout = layout
        self.stride = -(-layout.nbytes // WIDEST_ACCESS) * WIDEST_ACCESS
        self.bytes = np.zeros(copies * self.stride, np.uint8)
        self.written = np.zeros(copies * self.stride, bool)
        self.written.reshape(copies, self.stride)[:, layout.nbytes :] = True
        self._is_full: bool | None = None

    def fill(self, offset: int, data: Array, written: Array | bool = True) -> None:
        self.bytes[offset : offset + len(data)] = data
        self.written[offset : offset + len(data)] = written
        self._is_full = None

    def mark_written(self, index: Array, size: int) -> None:
        if not self._is_full:
            unit = np.dtype((np.void, size))
            self.written.view(unit)[index] = np.ones(size, bool).view(unit)
            self._is_full = None

    def unwritten(self, index: Array, size: int) -> Array | None:
        """Which accesses, in units of `size` bytes, have a byte that is not written, if any has."""
        if self._is_full is None:
            self._is_full = bool(self.written.all())
        if self._is_full:
            return None
        flags = self.written.reshape(-1, size).take(index, axis=0)
        return None if flags.all() else np.asarray(~flags.all(axis=-1))


Histories = dict[Buffer, dict[str, History]]
"""The accesses to each buffer, by their kind."""


@dataclass
class Memory:
    """What a batch of blocks can reach. Buffers are found by their region."""

    allocations: Mapping[int, Buffer]
    layouts: Mapping[int, Layout]
    shape: tuple[int, int]
    variables: dict[int, Buffer]
    global_histories: Histories
    proxy_fences: ProxyFences | None = None
    """Only for a kernel that has a `wgmma`."""
    releases: Releases | None = None
    """Only for a cooperative launch."""
    changes: int = 0
    """It grows whenever a load might see something new."""
    shared_histories: Histories = field(default_factory=dict)
    in_flight: dict[Buffer, dict[str, InFlight]] = field(default_factory=dict)
    """The unfinished accesses to each buffer, by their kind."""

    def shared_addresses(self, offsets: Array) -> Array:
        """For places in a block's shared memory, all in the variable that holds the first."""
        below = [
            (offset, start)
            for region, layout in self.layouts.items()
            for start in [region_start(region, VARIABLE_BITS)]
            if layout.space == "shared" and (offset := layout.address - start) <= offsets[0]
        ]
        return offsets + max(below, default=(0, 0))[1]

    def variable(self, region: int) -> Buffer | None:
        if region not in self.variables and (layout := self.layouts.get(region)):
            blocks, size = self.shape
            copies = blocks if layout.owner == "block" else blocks * size
            self.variables[region] = Buffer(layout, copies)
        return self.variables.get(region)
