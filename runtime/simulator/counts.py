"""What a kernel's accesses would cost a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .types import Array

WARP = 32
SECTOR_BYTES = 32
BANKS, BANK_BYTES = 32, 4
ABSENT = -1
"""The address of a lane that takes no part in an access."""


@dataclass
class Counts:
    """The totals of one kernel, over its launches. An atomic is both a load and a store."""

    launches: int = 0
    load_transactions: int = 0
    """The 32-byte sectors of global memory that each load of each warp touches."""
    store_transactions: int = 0
    load_bytes: int = 0
    """What the threads asked of global memory."""
    store_bytes: int = 0
    bank_conflicts: int = 0
    """The extra turns that shared memory takes because lanes want different words of one bank."""


def transactions(addresses: Array) -> int:
    """`addresses` has a row for each warp. An aligned access never spans two sectors."""
    return int(np.count_nonzero(_distinct(addresses // SECTOR_BYTES)[1]))


def bank_conflicts(addresses: Array, size: int, may_pair: bool) -> int:
    """`addresses` has a row for each warp."""
    # Shifting all addresses alike changes no conflict. Making them relative lets the iterations of
    # a loop share one remembered answer.
    units = addresses // max(size, BANK_BYTES)
    units = np.where(addresses == ABSENT, ABSENT, units.max() - units)
    count = _remembered if units.size <= _LARGEST_REMEMBERED else _conflicts
    return count(units.astype(np.int32).tobytes(), max(size // BANK_BYTES, 1), may_pair)


def _conflicts(pattern: bytes, words: int, may_pair: bool) -> int:
    """A warp is served 128 bytes at a time: by halves for 64 bits, and by quarters for 128.

    A load serves twice as many lanes at a time if they go in pairs that want the same address.
    """
    units = np.frombuffer(pattern, np.int32).reshape(-1, WARP)
    served = BANKS // words
    if words == 1 or not may_pair:
        return _extra_turns(units.reshape(-1, served), served)
    paired = _in_pairs(units, 1) | _in_pairs(units, 2)
    return _extra_turns(units[paired].reshape(-1, 2 * served), served) + _extra_turns(
        units[~paired].reshape(-1, served), served
    )


_LARGEST_REMEMBERED = 1024
"""The lanes of one block. Longer patterns seldom come again."""
_remembered = lru_cache(maxsize=1024)(_conflicts)


def _in_pairs(units: Array, distance: int) -> Array:
    partner = units[:, np.arange(WARP) ^ distance]
    return ((units == partner) | (units == ABSENT) | (partner == ABSENT)).all(axis=1)


def _extra_turns(units: Array, banks: int) -> int:
    """The turns beyond the first, for rows of lanes that are served together.

    Lanes that want the same address share a turn.
    """
    units, is_new = _distinct(units)
    places = np.arange(len(units))[:, None] * banks + units % banks
    turns = np.bincount(places[is_new], minlength=len(units) * banks).reshape(-1, banks).max(axis=1)
    return int(np.maximum(turns - 1, 0).sum())


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The rows sorted, and where each value other than `ABSENT` first occurs in its row."""
    rows = np.sort(rows, axis=1)
    is_new = rows != ABSENT
    is_new[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    return rows, is_new
