"""A target's numbers, and how work is shared among its threads.

Work is counted in scalar instructions. Time is counted in ticks: one vector instruction of a CPU's
core, or one cycle of a GPU. A worker is a CPU's thread or a GPU's multiprocessor.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.loop.threads import shared_memory_bytes
from ....dialects.targets.parallel_work import MIN_BALANCED_WORK, MIN_PARALLEL_WORK
from ....dialects.targets.target import (
    NAMED_TARGETS,
    WARP_THREADS,
    Target,
    has_target,
    target_of,
)
from .gpu_tiles import Operand, Tiling, choose_family, choose_tiling

DEFAULT_TARGET = NAMED_TARGETS["x86-64-v3"]
# Work of about this many instructions costs no more to repeat than to store and load again.
CHEAP = 4
# A contraction reads its whole other operand for each block, so a block has up to this many tiles.
MAX_BLOCK_TILES = 12
# One block of a GPU does less work than this in a fraction of a launch.
MIN_GPU_PARALLEL_WORK = 1 << 14
# In a CUDA graph on an H200, a tiny kernel takes 1 microsecond, and one that loads and sums 1.5.
GPU_LAUNCH = 2600
# The ticks of a barrier among blocks with the load after it, and of mail from one to another.
GRID_BARRIER, MAIL_DELAY = 2000, 800
# All blocks poll the same few lines of the second cache, which gives this many messages in a tick.
POLLED_MESSAGES = 16
# A block's warps take turns at a step's arithmetic, four at a time.
TICKS_FOR_A_THREAD = 1.5
# A GPU takes a product with more vectors than this in tiles, which pass through shared memory.
MAX_VECTORS = 7
# Several sums in one nest do without such tiles. That pays while they last only a few launches.
MAX_JOINED_VECTORS, MAX_JOINED_WORK = 128, 1 << 26
# A GPU's contraction is this much slower in a loop that it shares, without a pipeline of tiles.
SHARED_LOOP_SLOWDOWN = 3
# A reduction with more results than this gives the threads enough to share as it is.
MAX_RESULTS = 64
# A GPU needs many more. A second launch pays from about this length on.
MAX_GPU_RESULTS, MIN_GPU_EXTENT = 4096, 8192
# Each part of a reduction must be worth a task, and all of them a second kernel.
MIN_PART_WORK, MIN_PARTS, MAX_PARTS = 1 << 15, 8, 256
# A part has at least this many terms, which outweigh the folding of its lanes at the end.
MIN_LENGTH = 64


class Machine(NamedTuple):
    """What the estimates assume of a target. Rates are for one worker in one tick."""

    workers: int
    work_rate: int
    memory_rate: int
    """Bytes of a tensor that one kernel stores and another loads."""
    refetch_rate: int
    """Bytes from the cache that all the workers share."""
    spill_rate: int
    """Bytes of a buffer that does not fit the worker's own memory."""
    launch: int
    """The ticks to start a kernel on several workers and to wait for them."""
    serial_launch: int
    """The same on one worker."""
    private_bytes: int
    """The room that a worker has to itself: in its cache, or in shared memory."""
    tile_rows: int
    tile_columns: int
    """The smallest tile of a contraction that is worth a worker."""


def _cpu(target: Target) -> Machine:
    return Machine(
        workers=8,  # Code never depends on the number of threads, so this is a usual one.
        work_rate=target.lanes,
        memory_rate=4,
        refetch_rate=4,  # It is no faster than memory, as operands are often packed again too.
        spill_rate=8,  # Each block uses the same buffer again, so it stays in the third level.
        launch=MIN_PARALLEL_WORK // 2,  # Two threads then break even at MIN_PARALLEL_WORK.
        serial_launch=100,
        # Other data streams through half of the cache. A small one has a fast third level behind.
        private_bytes=max(target.l2_bytes // 2, DEFAULT_TARGET.l2_bytes),
        tile_rows=4,
        tile_columns=target.lanes,
    )


def _gpu(target: Target) -> Machine:
    return Machine(
        workers=128,  # An A100 has 108 multiprocessors, and an H100 132.
        work_rate=64,  # Half of an H100's peak, which is what a large matmul reaches.
        memory_rate=16,
        refetch_rate=32,
        spill_rate=16,  # It lies in global memory.
        launch=GPU_LAUNCH,
        serial_launch=GPU_LAUNCH,
        private_bytes=target.l1_bytes,
        tile_rows=WARP_THREADS // 2,
        tile_columns=WARP_THREADS,
    )


class CostModel:
    """Estimates for one target. They are rough, and serve only to choose."""

    def __init__(self, target: Target = DEFAULT_TARGET) -> None:
        self.target = target
        self.machine = _gpu(target) if target.is_gpu else _cpu(target)
        self.workers = self.machine.workers
        """A kernel needs this many independent blocks to keep the machine busy."""
        self.interleaved_slices = 1 if target.is_gpu else 4 * target.lanes
        """A CPU's thread takes this many neighbouring columns at a time, as a few vectors."""
        self.persistent_steps = 8
        """With fewer steps, a scan in one launch does not make up for the launch before it."""

    @staticmethod
    def of(module: ModuleOp) -> CostModel:
        """The model of the module's target, or of x86-64-v3 if it has none yet."""
        return CostModel(target_of(module) if has_target(module) else DEFAULT_TARGET)

    def is_worth_threads(self, work: int, lanes: int | None = None) -> bool:
        """Whether so much work pays for starting the threads, if it is done `lanes` at a time."""
        if self.target.is_gpu:
            return work >= MIN_GPU_PARALLEL_WORK
        return work >= MIN_PARALLEL_WORK * (lanes or self.target.lanes)

    def is_worth_balancing(self, work: int, lanes: int | None = None) -> bool:
        """Whether it lasts long enough for a CPU's idle threads to take tasks from busy ones."""
        return work >= MIN_BALANCED_WORK * (lanes or self.target.lanes)

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that a GPU's block can have."""
        return shared_memory_bytes(self.target)

    def contraction_tiling(
        self, operand: str, m: int, k: int, n: int, batch: int = 1, *, can_split: bool = True
    ) -> Tiling:
        """How a GPU takes `batch` products of [m][k] by [k][n] in the least time."""
        problem = (cast(Operand, operand), m, k, n, batch, can_split)
        return choose_tiling(self.target, choose_family(self.target, *problem), *problem)

    def has_few_vectors(self, vectors: int, work: int, sums: int = 1) -> bool:
        """Whether a GPU should take a nest's products as matrices times vectors, and not in tiles.

        `work` is that of all the nest's `sums`, such as the gates of a recurrent cell.
        """
        is_short = sums > 1 and work <= MAX_JOINED_WORK
        return vectors <= (MAX_JOINED_VECTORS if is_short else MAX_VECTORS)

    def persistent_step(self, blocks: int, threads: int, phases: int, mailed: int | None) -> float:
        """The ticks that a step loses, where a scan is one launch on a GPU.

        Its blocks wait after each phase: for so many elements of mail, or with `None` at a barrier.
        """
        waiting = GRID_BARRIER * phases
        if mailed is not None:
            waiting = MAIL_DELAY * phases + mailed * blocks / POLLED_MESSAGES
        return waiting + phases * threads * TICKS_FOR_A_THREAD

    def cache_bytes(self, level: Literal[1, 2]) -> int:
        """How much of one operand stays in a CPU's cache while the others stream through."""
        return (self.target.l1_bytes if level == 1 else self.target.l2_bytes) // 2

    def slices_per_block(self, slices: int, buffers: list[int], tile_rows: int = 1) -> int:
        """How many slices a worker takes at a time, where a contraction shares a loop over them.

        `buffers` has the bytes that each nest computes for all the slices. On a CPU the answer is
        a multiple of `tile_rows`, and on a GPU it is 1.
        """
        if self.target.is_gpu:
            return 1
        # A nest reads one buffer and writes another.
        cached = self.cache_bytes(2) // 2 // max(max(buffers) // slices, 1)
        tiles = min(cached, slices // self.workers) // tile_rows
        return tile_rows * max(min(tiles, MAX_BLOCK_TILES), 1)

    def reduction_parts(
        self, results: Size, extent: Size, work: Size, shortest: int = MIN_LENGTH
    ) -> int:
        """Into how many parts to cut a reduced axis, so that few results keep the workers busy."""
        is_gpu = self.target.is_gpu
        if not isinstance(results, int):
            return 1
        if not isinstance(extent, int):  # It may be long, and one block is a small share of a GPU.
            return MAX_GPU_RESULTS // results if is_gpu and 0 < results <= MAX_RESULTS else 1
        if results > (MAX_GPU_RESULTS if is_gpu and extent >= MIN_GPU_EXTENT else MAX_RESULTS):
            return 1
        parts = min(expr.hint(work) // MIN_PART_WORK, extent // shortest, MAX_PARTS)
        return parts if parts >= MIN_PARTS else 1
