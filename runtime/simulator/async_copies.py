"""`cp.async`, and the groups in which a thread waits for such copies or for `wgmma`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .access import Kind, ThreadsAccess, finish_transfers
from .counts import ABSENT, transactions
from .faults import Fault, unknown_instruction
from .locating import each_buffer
from .operands import Instruction, Operand, Step, address_reader, constant, reader, registers
from .threads import COPY_GROUPS, Register, Threads
from .types import BITS, Array


def decode(instruction: Instruction) -> Step:
    words = [w.removesuffix("::cta") for w in instruction.modifiers if not w.startswith("L2::")]
    match words:
        case ["async", "ca", "shared", "global"]:
            return _copy(instruction, (4, 8, 16))
        case ["async", "cg", "shared", "global"]:
            return _copy(instruction, (16,))
        case ["async", "commit_group"]:
            return commit(instruction, COPY_GROUPS)
        case ["async", "wait_group"]:
            return wait(instruction, "store", COPY_GROUPS)
        case ["async", "wait_all"]:
            return _wait_all(instruction)
        case _:
            raise unknown_instruction()


def commit(instruction: Instruction, committed: Register) -> Step:
    instruction.expect(0)

    def run(threads: Threads) -> None:
        threads[committed] = threads[committed] + 1

    return Step(instruction, run, [committed], [committed])


def wait(
    instruction: Instruction, kind: Kind, committed: Register, finished: Register | None = None
) -> Step:
    """Ends all but the newest groups. `finished` counts those that have ended."""
    newest = constant(instruction.expect(1)[0])
    counters = [finished] if finished else []

    def run(threads: Threads) -> None:
        groups = np.maximum(threads[committed], newest) - newest
        finish_transfers(threads, kind, groups)
        for counter in counters:
            threads[counter] = np.maximum(threads[counter], groups)

    return Step(instruction, run, [committed, *counters], counters)


def _wait_all(instruction: Instruction) -> Step:
    committing = commit(instruction, COPY_GROUPS)

    def run(threads: Threads) -> None:
        committing.run(threads)
        finish_transfers(threads, "store", threads[COPY_GROUPS])

    return Step(instruction, run, committing.reads, committing.writes)


def _copy(instruction: Instruction, sizes: Sequence[int]) -> Step:
    to, source, written, *rest = instruction.expect(3, 4)
    if (size := constant(written)) not in sizes:
        raise Fault(f"expected a size of {' or '.join(map(str, sizes))} bytes")
    read_to, read_source = address_reader(to), address_reader(source)
    read_length = _length_reader(rest[0] if rest else written, size)

    def store(access: ThreadsAccess, values: Sequence[Array]) -> Sequence[Array]:
        groups, *words = values
        access.count()
        access.store(words)
        access.stay_in_flight(groups)
        return ()

    def run(threads: Threads) -> None:
        words = _fetch(threads, read_source(threads), read_length(threads), size)
        values = [threads[COPY_GROUPS], *words]
        each_buffer(threads, "shared", "store", read_to(threads), size, store, values)

    return Step(instruction, run, [*registers(instruction.operands), COPY_GROUPS], ())


def _length_reader(operand: Operand, size: int) -> Callable[[Threads], Array]:
    """The bytes to read. A predicate in this place says whether to read none."""
    if any(register.bits == 1 for register in registers([operand])):
        is_ignored = reader(operand, "pred")
        return lambda threads: ~is_ignored(threads) * size
    return reader(operand, "u32")


def _fetch(threads: Threads, address: Array, length: Array, size: int) -> Sequence[Array]:
    """The words that each thread copies: `length` bytes of global memory, and then zeros."""
    if (too_long := length > size).any():
        raise threads.fault(f"the source size is more than the {size} bytes to copy", too_long)
    if (length == size).all():
        return each_buffer(threads, "global", "load", address, size, _counted_words)
    address, length = threads.flat(address), threads.flat(length)
    if (misaligned := (length > 0) & (address % size != 0)).any():
        message = f"misaligned source for a copy of {size} bytes"
        raise threads.fault(message, misaligned.reshape(threads.shape))
    wanted = np.where(length > 0, address, ABSENT).reshape(threads.shape)
    threads.batch.counts.load_transactions += transactions(threads.by_warp(wanted, ABSENT))
    threads.batch.counts.load_bytes += int(length.sum())

    fetched = np.zeros((len(address), size), np.uint8)
    if (is_whole := length == size).any():
        some, places = threads.picked(is_whole), address[None, is_whole]
        words = each_buffer(some, "global", "load", places, size, lambda a, _: a.load(BITS[32]))
        fetched.view(np.uint32)[is_whole] = np.concatenate(words).T
    if len(partial := np.flatnonzero(~is_whole & (length > 0))):
        rows, columns = np.nonzero(np.arange(size) < length[partial, None])
        some, places = threads.picked(partial[rows]), (address[partial[rows]] + columns)[None]
        (bytes_,) = each_buffer(some, "global", "load", places, 1, lambda a, _: a.load(BITS[8]))
        fetched[partial[rows], columns] = bytes_[0]
    return list(fetched.view(np.uint32).T.reshape(-1, *threads.shape))


def _counted_words(access: ThreadsAccess, _: Sequence[Array]) -> Sequence[Array]:
    access.count()
    return access.load(BITS[32])
