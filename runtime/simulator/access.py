"""One access to memory by many threads: what it does, whether it may, and what it costs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from .counts import ABSENT, WARP, bank_conflicts, transactions
from .faults import Fault
from .in_flight import InFlight, Transfer
from .memory import Buffer
from .races import History, who
from .releases import Releases
from .threads import STAMP, Threads
from .types import BITS, Array, raw

Kind = Literal["load", "store", "atomic"]
_RACES_WITH = {
    "load": ("store", "atomic"),
    "store": ("load", "atomic", "atomic load"),
    "atomic": ("load", "store"),
    "atomic load": ("store",),
}
"""Whether two stores race depends on their values."""
_AS_ATOMIC = {"load": "atomic load", "store": "atomic", "atomic": "atomic"}
_NON_COHERENT = "ld.global.nc"
_ASYNCHRONOUS = {"store": "cp.async", "load": "wgmma"}


class ThreadsAccess:
    """To one buffer, `size` bytes for each thread."""

    def __init__(self, threads: Threads, buffer: Buffer, kind: Kind, offset: Array, size: int):
        self.threads, self.buffer, self.kind = threads, buffer, kind
        self.offset, self.size = offset, size
        self.is_atomic = False
        """Whether a load or a store is one, as with `.relaxed`, `.acquire` or `.release`."""
        self.index = offset >> size.bit_length() - 1
        """In units of `size`, over all the buffer's copies."""
        if buffer.layout.owner == "block":
            self.index = self.index + threads.block * (buffer.stride // size)
        elif buffer.layout.owner == "thread":
            self.index = self.index + threads.members.reshape(threads.shape) * (
                buffer.stride // size
            )

    def load(self, dtype: np.dtype[Any], is_coherent: bool = True) -> list[Array]:
        self._check_in_flight("store")
        self._check_order()
        if not is_coherent:
            self._check_coherence("store", "atomic")
            self._record(_NON_COHERENT)
        self._check_written()
        loaded = self._units(dtype).take(self.index, axis=0)
        return [np.ascontiguousarray(loaded[..., part]) for part in range(loaded.shape[-1])]

    def store(self, parts: Sequence[Array]) -> None:
        values = np.empty((*self.threads.shape, len(parts)), parts[0].dtype)
        for position, part in enumerate(parts):
            values[..., position] = part
        units = self._units(values.dtype)
        # Stores of equal values do not race with each other: any order gives the same result.
        self._check_in_flight("store", lambda: (units[self.index] != values).any(axis=-1))
        self._check_in_flight("load")
        rivals = None if self.is_atomic else self._unordered("store")
        if rivals is not None:
            self._report_race("store", rivals * (units[self.index] != values).any(axis=-1))
        self._check_order()

        index = self.threads.flat(self.index)
        whole = np.dtype((np.void, self.size))
        self.buffer.bytes.view(whole)[index] = values.reshape(-1).view(whole)
        self.buffer.mark_written(index, self.size)
        self._await_proxy_fence()
        self.threads.batch.memory.changes += 1
        lost = units.take(index, axis=0).reshape(values.shape) != values
        if lost.any() and not self.is_atomic:
            lost = lost.any(axis=-1)
            here = self.index == self.threads.first(lost, self.index)
            self._report_race("store", lost * self._first_stamp(here & ~lost))

    def update(self, function: Callable[..., Array], operands: Sequence[Array]) -> Array:
        """Replace each value by a function of it, one thread after another. Gives the old ones."""
        self._check_in_flight("store")
        self._check_in_flight("load")
        self._check_order()
        self._check_written()
        self._await_proxy_fence()
        units = self.buffer.bytes.view(operands[0].dtype)
        index = self.threads.flat(self.index)
        operands = [self.threads.flat(operand) for operand in operands]
        order = np.argsort(index, kind="stable")
        turn = np.arange(len(index)) - np.searchsorted(index[order], index[order])
        old = np.empty(len(index), units.dtype)
        for now in np.split(order[np.argsort(turn)], np.cumsum(np.bincount(turn))[:-1]):
            old[now] = units[index[now]]
            new = function(old[now], *(operand[now] for operand in operands))
            units[index[now]] = new.view(units.dtype)
        self.threads.batch.memory.changes += int((raw(units[index]) != raw(old)).any())
        return old.reshape(self.threads.shape)

    def bits(self) -> Array:
        """What each thread's place holds, flat and unchecked."""
        return self.buffer.bytes.view(BITS[8 * self.size]).take(self.threads.flat(self.index))

    def observe(self, values: Array, acquires: bool) -> Array:
        """What an atomic load sees, which may be older than the values that it loaded."""
        if (releases := self._releases()) is None:
            return values
        threads, newest = self.threads, self.threads.flat(values)
        seen = releases.read(threads.members, self._addresses(), newest, acquires)
        threads.batch.memory.changes += int((seen != newest).any())
        return seen.reshape(threads.shape)

    def publish(self, old: Array, acquires: bool | None, releases: bool) -> None:
        """Notes an atomic write, which replaced these values: see `Releases.write`."""
        if order := self._releases():
            threads = self.threads
            stamps, values = threads.flat(threads[STAMP]), (raw(old).ravel(), self.bits())
            order.write(threads.members, stamps, self._addresses(), values, acquires, releases)

    def stay_in_flight(self, groups: Array) -> None:
        """The access lasts until each thread waits for its group: see `finish_transfers`."""
        threads = self.threads
        kinds = threads.batch.memory.in_flight.setdefault(self.buffer, {})
        if self.kind not in kinds:
            kinds[self.kind] = InFlight(len(self.buffer.bytes))
        index, groups = threads.flat(self.index), threads.flat(groups)
        kinds[self.kind].start(Transfer(index, self.size, threads.members, groups))

    def check_proxy_fence(self) -> None:
        threads = self.threads
        if fences := threads.batch.memory.proxy_fences:
            index = threads.flat(self.index)
            writers = fences.unfenced(self.buffer, index, self.size, threads.members)[None]
            if (unfenced := writers >= 0).any():
                writer = threads.batch.who(threads.first(unfenced, writers))
                detail = f", with no fence.proxy.async on the way from the store by {writer}"
                raise self.fault("missing proxy fence:", unfenced, detail)

    def count(self, may_pair: bool = True) -> None:
        """`may_pair` says whether lanes that load one address can be served as one."""
        threads, counts = self.threads, self.threads.batch.counts
        space = self.buffer.layout.space
        if space not in ("global", "shared"):
            return
        blocks, size = threads.shape
        if len(self.offset) == 1 and threads.is_everyone and size % WARP == 0:
            warps = np.broadcast_to(self.offset, (1, size)).reshape(-1, WARP)
        else:
            blocks, warps = 1, threads.by_warp(self.offset, ABSENT)
        if space == "shared":
            may_pair &= self.kind == "load"
            counts.bank_conflicts += blocks * bank_conflicts(warps, self.size, may_pair)
            return
        sectors, nbytes = blocks * transactions(warps), len(threads.members) * self.size
        if self.kind != "store":
            counts.load_transactions += sectors
            counts.load_bytes += nbytes
        if self.kind != "load":
            counts.store_transactions += sectors
            counts.store_bytes += nbytes

    def fault(self, problem: str, condition: Array, detail: str = "") -> Fault:
        layout = self.buffer.layout
        return self.threads.fault(
            f"{problem} {self.kind} of {self.size} bytes at offset "
            f"{self.threads.first(condition, self.offset)} of {layout.name} "
            f"({layout.nbytes} bytes of {layout.space} memory){detail}",
            condition,
        )

    def _units(self, dtype: np.dtype[Any]) -> Array:
        return self.buffer.bytes.view(dtype).reshape(-1, self.size // dtype.itemsize)

    def _check_written(self) -> None:
        # A function's parameters have padding, which is copied with them.
        if self.buffer.layout.space != "param":
            unwritten = self.buffer.unwritten(self.index, self.size)
            if unwritten is not None:
                raise self.fault("uninitialised", unwritten)

    def _check_in_flight(self, kind: str, matters: Callable[[], Array] | None = None) -> None:
        batch = self.threads.batch
        unfinished = batch.memory.in_flight.get(self.buffer, {}).get(kind)
        if unfinished is None or (busy := unfinished.busy(self.index, self.size)) is None:
            return
        if (busy := busy & matters() if matters else busy).any():
            owner = batch.who(unfinished.owner(self.threads.first(busy, self.index), self.size))
            name = _ASYNCHRONOUS[kind]
            detail = f", before the {name}.wait_group for the {name} by {owner}"
            raise self.fault("race:", busy, detail)

    def _await_proxy_fence(self) -> None:
        threads, buffer = self.threads, self.buffer
        if (fences := threads.batch.memory.proxy_fences) and buffer.layout.space == "shared":
            index = threads.flat(self.index)
            fences.write(buffer, len(buffer.bytes), index, self.size, threads.members)

    def _histories(self) -> dict[str, History]:
        memory, space = self.threads.batch.memory, self.buffer.layout.space
        histories = memory.shared_histories if space == "shared" else memory.global_histories
        return histories.setdefault(self.buffer, {}) if space in ("shared", "global") else {}

    def _releases(self) -> Releases | None:
        return self.threads.batch.memory.releases if self.buffer.layout.space == "global" else None

    def _addresses(self) -> Array:
        return self.threads.flat(self.offset) + self.buffer.layout.address

    def _unordered(self, kind: str) -> Array | None:
        if (history := self._histories().get(kind)) is None:
            return None
        threads, releases = self.threads, self._releases()
        is_after = releases and partial(releases.is_after, threads.members.reshape(threads.shape))
        return history.unordered(self.index, self.size, threads[STAMP], is_after)

    def _check_order(self) -> None:
        own = _AS_ATOMIC[self.kind] if self.is_atomic else self.kind
        for kind in _RACES_WITH[own]:
            if (rivals := self._unordered(kind)) is not None:
                self._report_race(kind, rivals)
        if self.kind != "load":
            self._check_coherence(_NON_COHERENT)
        self._record(own)

    def _check_coherence(self, *kinds: str) -> None:
        """The read-only cache may miss a write of the same launch, and nothing orders the two."""
        histories = self._histories()
        for kind in [kind for kind in kinds if kind in histories]:
            if (clashes := histories[kind].touched(self.index, self.size)).any():
                detail = f", which the launch both writes and reads with {_NON_COHERENT}"
                raise self.fault("non-coherent:", clashes, detail)

    def _record(self, kind: str) -> None:
        round_ = releases.round if (releases := self._releases()) else 0
        history = _history(self._histories(), self.buffer, kind, has_rounds=round_ > 0)
        history.add(self.index, self.size, self.threads[STAMP], round_)

    def _first_stamp(self, condition: Array) -> np.uint64:
        return np.uint64(self.threads.first(condition, self.threads[STAMP]))

    def _report_race(self, kind: str, rivals: Array) -> None:
        if rivals.any():
            rival = who(self.threads.first(rivals != 0, rivals))
            raise self.fault("race:", rivals != 0, f", unordered with the {kind} by {rival}")


def _history(
    histories: dict[str, History], buffer: Buffer, kind: str, has_rounds: bool = False
) -> History:
    if kind not in histories:
        histories[kind] = History(len(buffer.bytes), has_rounds)
    return histories[kind]


def finish_transfers(threads: Threads, kind: Kind, groups: Array) -> None:
    """End the accesses in so many of each thread's first groups. They count as made here."""
    memory = threads.batch.memory
    finished, stamps = np.zeros((2, threads.batch.exited.size), np.uint64)
    finished[threads.members] = threads.flat(groups)
    stamps[threads.members] = threads.flat(threads[STAMP])
    for buffer, kinds in memory.in_flight.items():
        for index, size, owners, _ in kinds[kind].finish(finished) if kind in kinds else ():
            histories = memory.shared_histories.setdefault(buffer, {})
            _history(histories, buffer, kind).add(index[None], size, stamps[None, owners])
            if memory.proxy_fences and kind == "store":
                memory.proxy_fences.write(buffer, len(buffer.bytes), index, size, owners)
