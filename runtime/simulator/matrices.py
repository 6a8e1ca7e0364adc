"""The matrix instructions of a warp: `ldmatrix`, `stmatrix` and `mma.sync`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .access import ThreadsAccess
from .counts import WARP
from .faults import Fault, unknown_instruction
from .locating import each_buffer
from .operands import (
    Instruction,
    Operand,
    Step,
    address_reader,
    elements,
    reader,
    registers,
    writer,
)
from .tensor_cores import (
    DEPTH_BITS,
    accumulators_from,
    accumulators_to,
    multiply_add,
    numbers,
    operand_from,
)
from .threads import Threads
from .types import BITS, FLOATS, Array, width

ROW_BYTES = 16
"""Of a matrix of 8 x 8 in shared memory."""


def fragment_reader(operand: Operand, count: int) -> Callable[[Threads], Array]:
    """Reads a vector of registers as [register][warp][lane]."""
    readers = [reader(part, "b32") for part in _vector(operand, count)]

    def read(threads: Threads) -> Array:
        values = np.empty((count, *threads.shape), np.uint32)
        for position, each in enumerate(readers):
            values[position] = each(threads)
        return values.reshape(count, -1, WARP)

    return read


def fragment_writer(operand: Operand, count: int) -> Callable[[Threads, Sequence[Array]], None]:
    writers = [writer(part, "b32") for part in _vector(operand, count)]

    def write(threads: Threads, values: Sequence[Array]) -> None:
        for each, value in zip(writers, values, strict=True):
            each(threads, value)

    return write


def _vector(operand: Operand, count: int) -> list[Operand]:
    if len(elements(operand)) != count:
        raise Fault(f"expected {count} registers, not {len(elements(operand))}")
    return elements(operand)


class _Rows:
    """The rows that `ldmatrix` or `stmatrix` moves. Lane 8i + r points to row r of matrix i."""

    def __init__(self, instruction: Instruction, address: Operand):
        words = {word.removesuffix("::cta") for word in instruction.modifiers}
        self.space = "shared" if "shared" in words else None
        self.is_transposed = "trans" in words
        self.count = next((count for count in (1, 2, 4) if f"x{count}" in words), 0)
        if words - {"shared", "trans"} != {"sync", "aligned", "m8n8", f"x{self.count}", "b16"}:
            raise unknown_instruction()
        self._address = address_reader(address)

    def pointers(self, threads: Threads) -> tuple[Threads, Array]:
        """The lanes that point to a row, and their addresses."""
        threads.require_whole(WARP, "warp")
        address = self._address(threads)
        if self.count == 4:
            return threads, address
        points = threads.flat(threads.tid % WARP < 8 * self.count)
        return threads.picked(points), threads.flat(address)[None, points]

    def oriented(self, matrices: Array) -> Array:
        """Takes and gives [warp][matrix][lane], with a pair of elements in each word."""
        if not self.is_transposed:
            return matrices
        halves = np.ascontiguousarray(matrices).view(np.uint16).reshape(-1, 8, 8)
        return halves.transpose(0, 2, 1).copy().view(np.uint32).reshape(matrices.shape)


def _count_rows(access: ThreadsAccess) -> None:
    if access.buffer.layout.space != "shared":
        raise access.fault("not in shared memory:", np.ones((1, 1), bool))
    access.count(may_pair=False)


def load_matrices(instruction: Instruction) -> Step:
    results, address = instruction.expect(2)
    rows = _Rows(instruction, address)
    write = fragment_writer(results, rows.count)

    def load(access: ThreadsAccess, _: Sequence[Array]) -> Sequence[Array]:
        _count_rows(access)
        return access.load(BITS[32])

    def run(threads: Threads) -> None:
        lanes, addresses = rows.pointers(threads)
        words = each_buffer(lanes, rows.space, "load", addresses, ROW_BYTES, load)
        matrices = rows.oriented(np.stack(words, axis=-1).reshape(-1, rows.count, WARP))
        write(threads, list(matrices.transpose(1, 0, 2).copy().reshape(-1, *threads.shape)))

    return Step(instruction, run, registers([address]), registers([results]))


def store_matrices(instruction: Instruction) -> Step:
    address, sources = instruction.expect(2)
    rows = _Rows(instruction, address)
    read = fragment_reader(sources, rows.count)

    def store(access: ThreadsAccess, words: Sequence[Array]) -> Sequence[Array]:
        _count_rows(access)
        access.store(words)
        return ()

    def run(threads: Threads) -> None:
        lanes, addresses = rows.pointers(threads)
        matrices = rows.oriented(read(threads).transpose(1, 0, 2)).reshape(*lanes.shape, 4)
        words = list(np.moveaxis(matrices, -1, 0))
        each_buffer(lanes, rows.space, "store", addresses, ROW_BYTES, store, words)

    return Step(instruction, run, registers([address, sources]), ())


def multiply(instruction: Instruction) -> Step:
    """`mma.sync`: 16 x 8 results for each warp."""
    match instruction.modifiers:
        case ("sync", "aligned", shape, "row", "col", "f32", of_a, of_b, "f32") if of_a == of_b:
            known = ("f16", "bf16", "tf32")
        case ("sync", "aligned", shape, "row", "col", "s32", of_a, of_b, "s32"):
            known = ("s8", "u8")
        case _:
            raise unknown_instruction()
    if of_a not in known or of_b not in known or shape != f"m16n8k{DEPTH_BITS // width(of_a)}":
        raise unknown_instruction()
    results, *sources = instruction.expect(4)
    read_a, read_b, read_c = map(fragment_reader, sources, (4, 2, 4))
    write = fragment_writer(results, 4)

    def run(threads: Threads) -> None:
        threads.require_whole(WARP, "warp")
        a, b = operand_from(read_a(threads), 2, of_a), operand_from(read_b(threads), 1, of_b)
        c = accumulators_from(read_c(threads))
        if of_a in FLOATS:  # With the warps as the last axis, numpy's inner loops are long.
            a, b = numbers(a.T, of_a)[:, None], numbers(b.T, of_b)[:, :, None]
            d = multiply_add(a, b, c.T, of_a).T
        else:
            products = numbers(a, of_a) @ numbers(b, of_b).transpose(0, 2, 1)
            d = c + products.astype(np.int32).view(np.uint32)
        write(threads, accumulators_to(d, threads.shape))

    return Step(instruction, run, registers(sources), registers([results]))
