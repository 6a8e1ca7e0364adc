"""`wgmma`: four warps multiply matrices that lie in shared memory, or A in their registers.

A descriptor of 64 bits says where an operand lies. The operand is read in chunks of 16 bytes, and
eight chunks make a core matrix. With a swizzle of 128 bytes, for example, a row takes 128 bytes,
chunk c of row r lies at `128 * r + 16 * (c ^ r % 8)`, and the descriptor's stride is 1,024.

The results appear at once. `in_flight` and `accumulators` report whatever looks at them too soon.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from .access import ThreadsAccess
from .async_copies import commit, wait
from .counts import WARP
from .faults import Fault, unknown_instruction
from .locating import each_buffer
from .matrices import ROW_BYTES, fragment_reader, fragment_writer
from .operands import Instruction, Operand, Step, constant, reader, registers
from .tensor_cores import (
    DEPTH_BITS,
    accumulators_from,
    accumulators_to,
    multiply_add,
    numbers,
    operand_from,
)
from .threads import WGMMA_FENCES, WGMMA_FINISHED, WGMMA_GROUPS, Threads
from .types import BITS, Array, width

WARPGROUP = 4 * WARP
_ROWS, _MOST_COLUMNS = 64, 256
_SWIZZLES = (0, 128, 64, 32)
"""In bytes, by a descriptor's top two bits."""
_BASE_OFFSET = 7 << 49
"""A field of a descriptor that is not simulated."""


def decode(instruction: Instruction) -> Step:
    match instruction.modifiers:
        case ("fence", "sync", "aligned"):
            step = commit(instruction, WGMMA_FENCES)
        case ("commit_group", "sync", "aligned"):
            step = commit(instruction, WGMMA_GROUPS)
        case ("wait_group", "sync", "aligned"):
            step = wait(instruction, "load", WGMMA_GROUPS, WGMMA_FINISHED)
        case ("mma_async", "sync", "aligned", shape, "f32", "f16" | "bf16" | "tf32" as of_a, of_b):
            columns = re.fullmatch(rf"m{_ROWS}n(\d+)k{DEPTH_BITS // width(of_a)}", shape)
            if of_a != of_b or not columns or int(columns[1]) not in range(8, _MOST_COLUMNS + 1, 8):
                raise unknown_instruction()
            step = _multiply(instruction, int(columns[1]), of_a)
        case _:
            raise unknown_instruction()
    run = step.run

    def together(threads: Threads) -> None:
        threads.require_whole(WARPGROUP, "warpgroup")
        run(threads)

    step.run = together
    return step


def _multiply(instruction: Instruction, columns: int, type_: str) -> Step:
    in_registers = any(isinstance(operand, list) for operand in instruction.operands[1:2])
    transposable = 0 if type_ == "tf32" else 1 if in_registers else 2
    d, a, b, keeps, *flags = instruction.expect(6 + transposable)
    signs, transposed = [constant(flag, "s32") for flag in flags[:2]], map(constant, flags[2:])
    *_, transposes_a, transposes_b = 0, 0, *transposed
    if not ({*signs} <= {1, -1} and {transposes_a, transposes_b} <= {0, 1}):
        raise Fault("expected 1 or -1 as each scale, and 0 or 1 as each transposition")
    read_a = (
        _register_reader(a, type_)
        if in_registers
        else _shared_reader(a, _ROWS, bool(transposes_a), type_)
    )
    read_b = _shared_reader(b, columns, bool(transposes_b), type_)
    read_c, read_keeps = fragment_reader(d, columns // 2), reader(keeps, "pred")
    write = fragment_writer(d, columns // 2)

    def run(threads: Threads) -> None:
        left = numbers(read_a(threads), type_) * (signs[0] * signs[1])
        right = numbers(read_b(threads), type_)
        kept = read_c(threads) * threads.flat(read_keeps(threads)).reshape(-1, WARP)
        c = accumulators_from(kept).reshape(-1, _ROWS, columns)
        result = multiply_add(left[..., None], right[:, :, None], c, type_)
        write(threads, accumulators_to(result, threads.shape))

    return Step(instruction, run, [*registers([d, a, b, keeps]), WGMMA_GROUPS], registers([d]))


def _register_reader(operand: Operand, type_: str) -> Callable[[Threads], Array]:
    """Reads A as [k][warpgroup][m]."""
    read, depth = fragment_reader(operand, 4), DEPTH_BITS // width(type_)
    return lambda threads: (
        operand_from(read(threads), 2, type_).reshape(-1, _ROWS, depth).transpose(2, 0, 1)
    )


def _shared_reader(
    operand: Operand, rows: int, is_transposed: bool, type_: str
) -> Callable[[Threads], Array]:
    """Reads A or B as [k][warpgroup][m or n]."""
    read_descriptors, depth = reader(operand, "u64"), DEPTH_BITS // width(type_)

    def load(access: ThreadsAccess, groups: Sequence[Array]) -> Sequence[Array]:
        halves = access.load(BITS[64])
        access.check_proxy_fence()
        access.stay_in_flight(*groups)
        return halves

    def read(threads: Threads) -> Array:
        descriptors = threads.flat(read_descriptors(threads)).reshape(-1, WARPGROUP)
        if (differs := descriptors != descriptors[:, :1]).any():
            message = "divergent warpgroup: its threads have different descriptors"
            raise threads.fault(message, differs.reshape(threads.shape))
        distinct, choice = np.unique(descriptors[:, 0], return_inverse=True)
        places = [_chunks(int(each), rows, is_transposed) for each in distinct]
        places = np.stack([threads.batch.memory.shared_addresses(each) for each in places])[choice]
        # Any warp may read any chunk. For the race checker, the first and the last thread read all.
        ends = np.arange(len(places)) * WARPGROUP + np.array([[0], [WARPGROUP - 1]])
        positions, addresses = ends.repeat(places.shape[1]), np.tile(places.ravel(), (1, 2))
        groups = [threads.flat(threads[WGMMA_GROUPS])[None, positions]]
        readers = threads.picked(positions)
        halves = each_buffer(readers, "shared", "load", addresses, ROW_BYTES, load, groups)
        values = np.stack(halves, axis=-1)[0, : places.size].view(BITS[width(type_)])
        if is_transposed:
            return values.reshape(-1, depth, rows).transpose(1, 0, 2)
        return values.reshape(-1, rows, depth).transpose(2, 0, 1)

    return read


@lru_cache(maxsize=1024)
def _chunks(descriptor: int, rows: int, is_transposed: bool) -> Array:
    """Where the chunks of an operand lie in the block's shared memory, line after line.

    A line is a row, which runs along k. In a transposed operand it is all the rows at one k.
    """
    if descriptor & _BASE_OFFSET:
        raise Fault("unknown descriptor: a base offset is not simulated")
    start, leading, stride = ((descriptor >> shift) % (1 << 14) * 16 for shift in (0, 16, 32))
    swizzle = _SWIZZLES[descriptor >> 62]
    lines, chunks = (16, rows // 8) if is_transposed else (rows, 2)
    line, chunk = np.arange(lines)[:, None], np.arange(chunks)
    # Eight lines of `abreast` chunks lie together. The two offsets lead from one such panel to the
    # next: down the lines, and along them.
    abreast = max(swizzle // ROW_BYTES, 1)
    down, along = (leading, stride) if is_transposed and not swizzle else (stride, leading)
    within = (line % 8 * abreast + chunk % abreast) * ROW_BYTES
    places = start + line // 8 * down + chunk // abreast * along + within
    return (places ^ places // 128 % abreast * ROW_BYTES).ravel()
