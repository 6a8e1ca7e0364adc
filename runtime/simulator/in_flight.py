"""Accesses to shared memory that have begun, and that their thread has not yet waited for.

`cp.async` stores and `wgmma` loads. The simulator moves the bytes at once, and then keeps them busy
until the wait. Whatever would race with the access in that time is a fault. At the wait the access
is recorded again, so another thread needs a barrier after the wait, not merely after the start.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .types import BITS, Array

_WORD = 4


class Transfer(NamedTuple):
    """Each array has an element for each access of `size` bytes."""

    units: Array
    """Where they are, in units of that size."""
    size: int
    owners: Array
    """The threads, by their numbers in the batch."""
    groups: Array
    """How many groups the owner had committed before."""

    def where(self, condition: Array) -> Transfer:
        units, size, owners, groups = self
        return Transfer(units[condition], size, owners[condition], groups[condition])


class InFlight:
    """The unfinished accesses of one kind to one buffer."""

    def __init__(self, nbytes: int):
        self._transfers: list[Transfer] = []
        self._users = np.zeros(nbytes // _WORD, np.uint16)
        """How many of them have each word."""

    def start(self, transfer: Transfer) -> None:
        self._transfers.append(transfer)
        self._count(np.add, transfer)

    def finish(self, groups: Array) -> list[Transfer]:
        """End so many of the first groups of each thread of the batch. Gives what has ended."""
        ended: list[Transfer] = []
        left: list[Transfer] = []
        for transfer in self._transfers:
            is_over = transfer.groups < groups.take(transfer.owners)
            if is_over.all():
                ended.append(transfer)
            elif not is_over.any():
                left.append(transfer)
            else:
                ended.append(transfer.where(is_over))
                left.append(transfer.where(~is_over))
        for transfer in ended:
            self._count(np.subtract, transfer)
        self._transfers = left
        return ended

    def busy(self, index: Array, size: int) -> Array | None:
        """Which accesses, in units of `size` bytes, meet an unfinished one, if any does."""
        if not self._transfers:
            return None
        if size < _WORD:
            index, size = index // (_WORD // size), _WORD
        users = self._by_unit(size).take(index)
        return users != 0 if users.any() else None

    def owner(self, index: int, size: int) -> int:
        """A thread that keeps this unit busy."""
        start, end = index * size, (index + 1) * size
        return next(
            int(owner)
            for others, width, owners, _ in self._transfers
            for owner in owners[(others * width < end) & ((others + 1) * width > start)]
        )

    def _by_unit(self, size: int) -> Array:
        """The counts of all the words of a unit, side by side in one integer."""
        return self._users.view(BITS[16 * size // _WORD])

    def _count(self, change: np.ufunc, transfer: Transfer) -> None:
        users = self._by_unit(transfer.size)
        (ones,) = np.ones(transfer.size // _WORD, np.uint16).view(users.dtype)
        change.at(users, transfer.units, ones)
