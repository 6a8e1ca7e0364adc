"""The instructions that threads do together: barriers, fences, shuffles and votes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .counts import WARP
from .faults import unknown_instruction
from .operands import Instruction, Step, elements, reader, registers, writer
from .races import after_barrier, after_warp_barrier
from .threads import STAMP, Threads
from .types import Array

_LANE_BITS = np.uint32(1) << np.arange(WARP, dtype=np.uint32)


def barrier(instruction: Instruction) -> Step:
    """Of a warp, or of a whole block. Every thread must reach it at the same instruction."""
    if instruction.modifiers == ("warp", "sync"):
        return _warp_barrier(instruction)
    words = [word for word in instruction.modifiers if word not in ("cta", "aligned")]
    if words != ["sync"] or len(instruction.operands) != 1:
        raise unknown_instruction()

    def gate(threads: Threads) -> Array:
        if threads.is_everyone:
            return np.ones((1, 1), bool)
        return (np.bincount(threads.block[0]) == threads.batch.shape[1])[threads.block]

    def run(threads: Threads) -> None:
        memory = threads.batch.memory
        threads[STAMP] = after_barrier(threads[STAMP])
        if threads.is_everyone:
            memory.shared_histories.clear()
        for order in filter(None, (memory.proxy_fences, memory.releases)):
            order.barrier(np.unique(threads.block))

    return Step(instruction, run, [STAMP], [STAMP], gate)


def _warp_barrier(instruction: Instruction) -> Step:
    """It orders accesses only if it names the whole warp."""
    (mask,) = instruction.expect(1)
    members = reader(mask, "b32")

    def run(threads: Threads) -> None:
        is_whole = members(threads) == ~np.uint32(0)
        threads[STAMP] = np.where(is_whole, after_warp_barrier(threads[STAMP]), threads[STAMP])

    return Step(instruction, run, [*registers([mask]), STAMP], [STAMP], _warp_gate(members))


def fence(instruction: Instruction) -> Step:
    """Only two kinds order anything here: those for `wgmma`, and those between blocks."""
    words = instruction.modifiers
    is_for_wgmma = words[:2] == ("proxy", "async") and "global" not in words
    is_for_blocks = "proxy" not in words and not {"gpu", "gl", "sys"}.isdisjoint(words)

    def run(threads: Threads) -> None:
        memory = threads.batch.memory
        if is_for_wgmma and memory.proxy_fences:
            memory.proxy_fences.fence(threads.members)
        if is_for_blocks and memory.releases:
            memory.releases.fence(threads.members, "release" not in words, "acquire" not in words)

    return Step(instruction, run, (), ())


def shuffle(instruction: Instruction) -> Step:
    match instruction.modifiers:
        case ("sync", "up" | "down" | "bfly" | "idx" as mode, "b32"):
            results, *sources = instruction.expect(5)
        case _:
            raise unknown_instruction()
    value, distance, bounds, members = (reader(source, "b32") for source in sources)
    writers = [writer(*pair) for pair in zip(elements(results), ("b32", "pred"), strict=False)]

    def run(threads: Threads) -> None:
        lane = threads.tid % WARP
        b, c = (read(threads).astype(np.int64) for read in (distance, bounds))
        b, clamp, segment = b % WARP, c % WARP, (c >> 8) % WARP
        last = lane & segment | clamp & ~segment
        other = {"up": lane - b, "down": lane + b, "bfly": lane ^ b}.get(mode)
        if other is None:
            other = lane & segment | b & ~segment
        inside = other >= last if mode == "up" else other <= last
        other = np.where(inside, other, lane)
        absent = (members(threads) & _ballot(threads, np.ones((1, 1), bool))) >> other & 1 == 0
        if absent.any():
            source = threads.first(absent, other)
            raise threads.fault(f"divergent shuffle: lane {source} takes no part in it", absent)
        slots = threads.slots.reshape(threads.shape) + (other - lane)
        shuffled = threads.by_warp(value(threads), 0).take(slots)
        for write, result in zip(writers, (shuffled, inside), strict=False):
            write(threads, result)

    reads, writes = registers(sources), registers([results])
    return Step(instruction, run, reads, writes, _warp_gate(members))


def vote(instruction: Instruction) -> Step:
    match instruction.modifiers:
        case ("sync", "all" | "any" | "uni" as mode, "pred" as type_):
            pass
        case ("sync", "ballot" as mode, "b32" as type_):
            pass
        case _:
            raise unknown_instruction()
    result, *sources = instruction.expect(3)
    choice, members = reader(sources[0], "pred"), reader(sources[1], "b32")
    write = writer(result, type_)

    def run(threads: Threads) -> None:
        ayes = _ballot(threads, choice(threads)) & members(threads)
        noes = _ballot(threads, ~choice(threads)) & members(threads)
        outcomes = {"all": noes == 0, "any": ayes != 0, "uni": (ayes == 0) | (noes == 0)}
        write(threads, outcomes.get(mode, ayes))

    reads, writes = registers(sources), registers([result])
    return Step(instruction, run, reads, writes, _warp_gate(members))


def active_mask(instruction: Instruction) -> Step:
    (result,) = instruction.expect(1)
    write = writer(result, "b32")

    def run(threads: Threads) -> None:
        write(threads, _ballot(threads, np.ones((1, 1), bool)))

    return Step(instruction, run, (), registers([result]))


def _ballot(threads: Threads, choice: Array) -> Array:
    """For each thread, a bit for every lane of its warp that is here and chooses True."""
    if choice.size == 1 and threads.is_everyone and threads.shape[1] % WARP == 0:
        return choice * ~np.uint32(0)
    return _packed(threads.by_warp(choice, False))[threads.slots // WARP].reshape(threads.shape)


def _packed(lanes: Array) -> Array:
    return np.packbits(lanes, axis=-1, bitorder="little").view("<u4")[..., 0]


def _warp_gate(members: Callable[[Threads], Array]) -> Callable[[Threads], Array]:
    """A thread waits for the lanes that it names, except those that have exited."""

    def gate(threads: Threads) -> Array:
        named = members(threads)
        outside = named & _LANE_BITS[threads.tid % WARP] == 0
        if outside.any():
            raise threads.fault("divergent warp: the thread is not in its own mask", outside)
        if threads.is_everyone:
            return np.ones((1, 1), bool)
        running = ~threads.batch.exited
        running = np.pad(running, [(0, 0), (0, -running.shape[1] % WARP)])
        awaited = _packed(running.reshape(len(running), -1, WARP))[
            threads.block, threads.tid // WARP
        ]
        return named & awaited & ~_ballot(threads, np.ones((1, 1), bool)) == 0

    return gate
