"""How long a GPU takes for a contraction, and which tiles make that shortest.

A contraction of [m][k] by [k][n] is cut into tiles of the result, and perhaps into parts of k.
A block computes one part of one tile, in steps. In each step it multiplies one stage of shared
memory, while the copies into the later stages are on their way. The estimate follows the busiest
multiprocessor, which runs its blocks in waves of as many as are resident together. A step of a
wave has three bounds:

    latency     a copy's trip from memory, divided by the stages that are in flight
    one warp    its barrier and its own instructions, which no other block can shorten
    throughput  the arithmetic of all resident blocks, and their bytes through shared memory

They overlap only in part, so the time is a p-norm of them, which lies between their maximum and
their sum. For example, 128x3072x768 in bf16 has only 48 tiles of 64x32, each with 48 steps that
mostly wait. Four parts make 192 blocks of 12 steps, which saves more than the launch that adds the
parts costs.

`benchmarks/fit_gpu_tiles.py` fits the constants to timings on an H200.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from ....dialects.loop.threads import shared_memory_bytes
from ....dialects.targets.target import KIB, WARP_THREADS, Target
from ....dialects.targets.tensor_cores import SWIZZLE_ROW_BYTES, WARPGROUP_THREADS
from ....errors import BrazeError

Family = Literal["fma", "mma", "wgmma"]
Operand = Literal["f32", "tf32", "tf32x3", "bf16", "f16", "i8"]

OPERAND_BYTES = {"f32": 4, "tf32": 4, "tf32x3": 4, "bf16": 2, "f16": 2, "i8": 1}
# The threads that hold one `warp_rows` by `warp_columns` tile of results.
TILE_THREADS = {"fma": 1, "mma": WARP_THREADS, "wgmma": WARPGROUP_THREADS}
# A stage for "fma" has no swizzle. This much after each row of A avoids bank conflicts.
FMA_PADDING_BYTES = 16

# What a multiprocessor has. Each of its schedulers has a quarter of the arithmetic units.
SCHEDULERS, MAX_THREADS, MAX_BLOCKS, REGISTERS = 4, 2048, 32, 65536
RESERVED_SHARED_BYTES = KIB  # The driver takes this for each block.

# Splits stay within what was timed: no shorter parts, and no more blocks for each multiprocessor.
MIN_PART_TERMS, MAX_SPLIT_BLOCKS = 96, 4.5
PARTS = (2, 3, 4, 6, 8, 12, 24)
# These were not timed. They are only for so few tiles that multiprocessors would else be idle.
MANY_PARTS = (48, 96, 128, 256)
NEARBY = 1.5  # The ratio of most neighbours among PARTS.


class Tiling(NamedTuple):
    """How a contraction is shared among blocks and threads."""

    rows: int
    columns: int
    """The results of a block."""
    depth: int
    """The elements of k in a stage."""
    warp_rows: int
    warp_columns: int
    """The results of a thread for "fma", of a warp for "mma" and of a warpgroup for "wgmma"."""
    stages: int
    parts: int = 1
    """Each has `ceil(steps / parts)` steps. The last may have fewer, but never none."""
    family: Family = "fma"

    @property
    def threads(self) -> int:
        tiles = self.rows // self.warp_rows * (self.columns // self.warp_columns)
        return tiles * TILE_THREADS[self.family]

    @property
    def row_bytes(self) -> int:
        """The bytes of k that a stage has for each row and each column."""
        return self.depth * OPERAND_BYTES["f32"] if self.family == "fma" else SWIZZLE_ROW_BYTES

    @property
    def shared_bytes(self) -> int:
        padding = self.rows * FMA_PADDING_BYTES if self.family == "fma" else 0
        return self.stages * ((self.rows + self.columns) * self.row_bytes + padding)


# Each is (rows, columns, warp_rows, warp_columns) with its numbers of stages. All were timed, have
# a power of two threads, and give every thread the same number of 16-byte copies.
_Tiles = dict[tuple[int, int, int, int], tuple[int, ...]]
_FMA_TILES: _Tiles = {
    (16, 32, 2, 4): (2, 4),
    (16, 64, 2, 4): (2, 4),
    (32, 32, 4, 4): (2, 4),
    (32, 64, 4, 4): (2, 4),
    (64, 64, 8, 4): (2, 4),
    (64, 128, 8, 8): (2, 4),
    (128, 64, 8, 8): (2, 4),
}
_MMA_TILES: _Tiles = {
    (16, 32, 16, 16): (3, 4, 8),
    (16, 64, 16, 16): (3, 4, 8),
    (32, 32, 16, 16): (3, 4, 8),
    (32, 64, 16, 32): (3, 4, 8),
    (64, 32, 32, 16): (3, 4, 8),
    (64, 64, 32, 32): (3, 4, 8),
    (128, 64, 64, 32): (2, 3, 4),
    (128, 128, 64, 64): (2, 3),
    (128, 256, 64, 64): (3, 4),
}
# Three products for each term need a second set of sums, so the largest tiles would spill.
_TF32X3_TILES: _Tiles = {
    (16, 32, 16, 16): (4,),
    (32, 32, 16, 16): (4,),
    (32, 64, 16, 32): (4,),
    (64, 64, 32, 32): (3,),
    (128, 64, 64, 32): (3,),
}
_WGMMA_TILES: _Tiles = {
    (64, 16, 64, 16): (4, 6, 8),
    (64, 32, 64, 32): (4, 6, 8),
    (64, 64, 64, 64): (4, 6, 8),
    (64, 128, 64, 128): (4, 6, 8),
    (128, 32, 64, 32): (4, 6, 8),
    (128, 64, 64, 64): (4, 6, 8),
    (128, 96, 64, 96): (4,),
    (128, 128, 64, 128): (4,),
    (128, 192, 64, 192): (4,),
    (256, 128, 64, 128): (4,),
}
_TILES = {"fma": _FMA_TILES, "mma": _MMA_TILES, "wgmma": _WGMMA_TILES}


class Chip(NamedTuple):
    """The GPU that stands for a target."""

    multiprocessors: int
    shared_bytes: int
    """Of a multiprocessor."""
    cache_bytes: int
    memory_rate: float
    """In bytes for each microsecond."""
    slowness: float
    """The length of its cycle, over an H200's."""
    teraflops: dict[tuple[Family, Operand], float]


# The rates were measured on an H200, but for f16 and i8, which follow from bf16 by the data sheet.
HOPPER = Chip(
    multiprocessors=132,
    shared_bytes=228 * KIB,
    cache_bytes=50 * KIB * KIB,
    memory_rate=4.26e6,
    slowness=1.0,
    teraflops={
        ("fma", "f32"): 63,
        ("mma", "tf32x3"): 281 / 3,
        ("mma", "tf32"): 281,
        ("mma", "bf16"): 561,
        ("mma", "f16"): 561,
        ("mma", "i8"): 1122,
        ("wgmma", "tf32"): 464,
        ("wgmma", "bf16"): 940,
        ("wgmma", "f16"): 940,
    },
)
# An A100 by its data sheet.
AMPERE = Chip(
    multiprocessors=108,
    shared_bytes=164 * KIB,
    cache_bytes=40 * KIB * KIB,
    memory_rate=1.55e6,
    slowness=1.4,
    teraflops={
        ("fma", "f32"): 19.5,
        ("mma", "tf32x3"): 156 / 3,
        ("mma", "tf32"): 156,
        ("mma", "bf16"): 312,
        ("mma", "f16"): 312,
        ("mma", "i8"): 624,
    },
)

LAUNCH_TIME = 0.5  # Microseconds for an empty kernel in a graph, as measured.
SHARED_RATE = 128 * 1800  # Shared memory moves 128 bytes in each of a microsecond's cycles.


class Loop(NamedTuple):
    """What was fitted for one family's main loop. Times are in microseconds."""

    start: float
    """For a block to begin, fill its first stage and end."""
    barrier: float
    """For a step with no arithmetic."""
    alone: float
    """The weight of a warp's own arithmetic in the bound of one warp."""
    arithmetic: float
    traffic: float
    """The weights of arithmetic and of shared memory, each at its peak, in the throughput."""
    overlap: float
    """The p of the norm: 1 adds the bounds, and infinity takes the largest."""


class Fit(NamedTuple):
    """All that was fitted. Times are in microseconds, and rates in bytes for each."""

    latency: float
    """Of a copy from global to shared memory."""
    store_rate: float
    """Of one multiprocessor's results."""
    sum_launch: float
    sum_rate: float
    """Of the kernel that adds the parts."""
    fma: Loop
    mma: Loop
    wgmma: Loop


FIT = Fit(
    latency=0.331,
    store_rate=6.33e04,
    sum_launch=1.16,
    sum_rate=5.28e06,
    fma=Loop(start=1.06, barrier=0.141, alone=0.629, arithmetic=0.879, traffic=0.62, overlap=1.88),
    mma=Loop(start=1.13, barrier=0.11, alone=0.124, arithmetic=1.07, traffic=0.276, overlap=1.51),
    wgmma=Loop(
        start=1.02, barrier=0.0562, alone=0.137, arithmetic=0.63, traffic=0.283, overlap=1.22
    ),
)


def families(target: Target, operand: Operand) -> list[Family]:
    """Those that can multiply such operands on the target."""
    return [
        family
        for family, each in _chip(target).teraflops
        if each == operand and (family != "wgmma" or target.cpu == "sm_90a")
    ]


def choose_family(
    target: Target,
    operand: Operand,
    m: int,
    k: int,
    n: int,
    batch: int = 1,
    can_split: bool = True,
) -> Family:
    """The family whose best tiling is fastest. Few rows favour "mma", as "wgmma" takes 64."""

    def time(family: Family) -> float:
        tiling = choose_tiling(target, family, operand, m, k, n, batch, can_split)
        return estimate(target, family, operand, m, k, n, batch, tiling)

    return min(families(target, operand), key=time)


@lru_cache(maxsize=1024)
def choose_tiling(
    target: Target,
    family: Family,
    operand: Operand,
    m: int,
    k: int,
    n: int,
    batch: int = 1,
    can_split: bool = True,
    fit: Fit = FIT,
) -> Tiling:
    """The tiling with the least estimate, for `batch` products of [m][k] by [k][n]."""
    if family not in families(target, operand):
        raise BrazeError(f"{target.cpu} cannot multiply {operand} by {family}")
    chip = _chip(target)
    candidates = (
        tiling._replace(parts=parts)
        for tiling in tilings(target, family, operand)
        for parts in (_splits(chip, tiling, m, k, n, batch) if can_split else [1])
    )
    return min(candidates, key=lambda t: estimate(target, family, operand, m, k, n, batch, t, fit))


def tilings(target: Target, family: Family, operand: Operand) -> Iterator[Tiling]:
    """All that may be chosen, in one part."""
    tiles = _TF32X3_TILES if operand == "tf32x3" else _TILES[family]
    for (rows, columns, warp_rows, warp_columns), counts in tiles.items():
        depth = SWIZZLE_ROW_BYTES // OPERAND_BYTES[operand]
        if family == "fma" and warp_columns == 8:
            depth //= 2  # Its step is long enough as it is, and more blocks stay resident.
        for stages in counts:
            tiling = Tiling(rows, columns, depth, warp_rows, warp_columns, stages, 1, family)
            if tiling.shared_bytes <= shared_memory_bytes(target):
                yield tiling


def estimate(
    target: Target,
    family: Family,
    operand: Operand,
    m: int,
    k: int,
    n: int,
    batch: int,
    tiling: Tiling,
    fit: Fit = FIT,
) -> float:
    """Microseconds in a CUDA graph, with the launch that adds the parts, if B is not in a cache."""
    chip, tiling = _chip(target), tiling._replace(family=family)
    loop: Loop = getattr(fit, family)
    rows, columns, depth, warp_rows, warp_columns, stages, parts, _ = tiling
    steps = _ceil(_ceil(max(k, 1), depth), parts)
    warps = _ceil(tiling.threads, WARP_THREADS)

    # One step of one block, each with the whole multiprocessor at its peak.
    peak = chip.teraflops[family, operand] * 1e6 / chip.multiprocessors
    arithmetic = 2 * rows * columns * depth / peak
    lines_read = tiling.threads / TILE_THREADS[family] * (warp_rows + warp_columns)
    if family == "fma":
        lines_read /= 2  # Neighbouring threads load the same bytes, and share a turn.
    traffic = (rows + columns + lines_read) * tiling.row_bytes / SHARED_RATE * chip.slowness

    # One stage is being read, and wgmma still reads the one before it.
    in_flight = max(stages - (2 if family == "wgmma" else 1), 1)
    latency = fit.latency * chip.slowness / min(in_flight, steps)
    one_warp = loop.barrier * chip.slowness + loop.alone * arithmetic * SCHEDULERS / warps
    result_bytes = 2 if OPERAND_BYTES[operand] == 2 and parts == 1 else 4
    store = min(rows, m) * min(columns, n) * result_bytes / fit.store_rate * chip.slowness

    def wave(blocks: int) -> float:
        turns = _ceil(blocks * warps, SCHEDULERS) * SCHEDULERS / warps  # Of the busiest scheduler.
        throughput = turns * (loop.arithmetic * arithmetic + loop.traffic * traffic)
        return steps * _norm(loop.overlap, latency, one_warp, throughput) + blocks * store

    resident = resident_blocks(target, operand, tiling)
    blocks = _ceil(batch * _ceil(m, rows) * _ceil(n, columns) * parts, chip.multiprocessors)
    full, rest = divmod(blocks, resident)
    # A later wave starts a block at a time, while the other resident blocks go on working.
    starts = 1 + max(_ceil(blocks, resident) - 1, 0) / resident
    on_chip = starts * loop.start * chip.slowness + full * wave(resident) + (rest and wave(rest))

    # A and the result come from and go to the cache, as far as half of it holds them.
    passing = batch * m * (k * OPERAND_BYTES[operand] + n * result_bytes)
    uncached = batch * k * n * OPERAND_BYTES[operand] + max(passing - chip.cache_bytes // 2, 0)
    time = LAUNCH_TIME + _norm(loop.overlap, on_chip, uncached / chip.memory_rate)
    if parts > 1:
        time += fit.sum_launch + (parts + 1) * batch * m * n * 4 / fit.sum_rate * chip.slowness
    return time


def resident_blocks(target: Target, operand: Operand, tiling: Tiling) -> int:
    """How many blocks a multiprocessor holds at once."""
    sums = tiling.rows * tiling.columns / tiling.threads
    # A line through what ptxas gives the timed kernels: the operands grow with a thread's sums.
    base, slope = {"fma": (64, 1.6), "mma": (36, 1.4), "wgmma": (32, 1.0)}[tiling.family]
    registers = base + (slope + (operand == "tf32x3")) * sums
    by_registers = REGISTERS // (8 * _ceil(int(registers), 8) * tiling.threads)
    by_memory = _chip(target).shared_bytes // (tiling.shared_bytes + RESERVED_SHARED_BYTES)
    return max(min(by_registers, by_memory, MAX_THREADS // tiling.threads, MAX_BLOCKS), 1)


def _splits(chip: Chip, tiling: Tiling, m: int, k: int, n: int, batch: int) -> list[int]:
    """The numbers of parts that are worth an estimate."""
    tiles = batch * _ceil(m, tiling.rows) * _ceil(n, tiling.columns)
    steps = _ceil(k, tiling.depth)
    counts = [p for p in PARTS if tiles * p <= MAX_SPLIT_BLOCKS * chip.multiprocessors]
    if tiles * PARTS[-1] < chip.multiprocessors:
        counts += [p for p in MANY_PARTS if tiles * p <= 2 * chip.multiprocessors]
    counts = [p for p in counts if k >= p * MIN_PART_TERMS]
    # Only equal parts were timed, so a short last part is for a k that has no such split nearby.
    equal = [p for p in counts if steps % p == 0]
    unequal = [p for p in counts if all(max(p / q, q / p) > NEARBY for q in equal)]
    # Parts of whole steps may cover k early, and the rest would be empty.
    return sorted({1, *equal, *(_ceil(steps, _ceil(steps, p)) for p in unequal)})


def _chip(target: Target) -> Chip:
    return AMPERE if target.cpu == "sm_80" else HOPPER


def _norm(p: float, *bounds: float) -> float:
    return sum(bound**p for bound in bounds) ** (1 / p)


def _ceil(above: int, below: int) -> int:
    return -(-above // below)
