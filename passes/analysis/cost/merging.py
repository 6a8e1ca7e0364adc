"""Whether work is faster as one kernel or as several.

Apart, each part has all the workers, but costs a launch, and what passes between the parts is
stored and loaded again. Together, a worker takes a block of slices through every step. That loses
time in three ways: workers idle if the blocks are few, a contraction fetches its other operand
again for each block, and a block's buffers may not fit the worker's own memory. On a GPU a
product with weights also loses the pipeline of tiles that it has in a kernel of its own.

So a softmax of 1,000 vectors of 1,000 is one kernel, as it loses nothing. A softmax of one vector
of a million is several, as seven of eight threads would idle for longer than two launches take.

With open sizes, both sides are added up at several likely values. The geometric mean of the ratios
decides, so that a short call counts as much as a long one.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.sizes.likely import likely_sizes, value_at
from ....dialects.targets.target import KIB
from .model import SHARED_LOOP_SLOWDOWN, CostModel
from .sketch import Sketch, Step

# Every thread has buffers of its own, so longer slices could take more memory than whole tensors.
MAX_SLICE_BYTES = 1024 * KIB
# The products that are worth a block of a GPU: 16 for each of 256 threads.
MIN_GPU_TASK_WORK = 4096


class _Time(NamedTuple):
    """A kernel's ticks, by what they are spent on."""

    needed: float
    """The launch, and the work if every worker had an equal share."""
    idle: float
    refetch: float
    overflow: float
    untiled: float
    workers: int
    """How many have something to do."""

    @property
    def total(self) -> float:
        return self.needed + self.idle + self.refetch + self.overflow + self.untiled


def objection_to_merging(
    model: CostModel, together: Sketch, apart: Iterable[Sketch], passed: Size, slack: float = 1
) -> str | None:
    """Why one kernel would take over `slack` times as long as its parts, if it would.

    `passed` is the bytes that some parts would store for others to load. `apart` is read only if
    the one kernel loses time somewhere.
    """
    names = expr.symbols(*[size for step in together.steps for size in (step.work, step.nbytes)])
    cases = [_Case(model, sizes) for sizes in likely_sizes(names)]
    times = [case.time(together) for case in cases]
    if all(time.total == time.needed for time in times):
        return None
    slices = expr.hint(together.slices or 1)
    buffers = [expr.hint(step.nbytes) for step in together.steps if step.is_buffered]
    if slices > 1 and max(buffers, default=0) > MAX_SLICE_BYTES * slices:
        return "each thread would need a buffer for too long a slice"
    parts = list(apart)
    ratios = [
        time.total / case.time_apart(parts, passed, together, time.workers)
        for case, time in zip(cases, times, strict=True)
    ]
    if math.prod(ratios) <= slack ** len(ratios):
        return None
    worst = times[ratios.index(max(ratios))]
    if worst.untiled > max(worst.refetch, worst.idle, worst.overflow):
        return "the contraction is faster in tiles of its own"
    if worst.refetch > max(worst.idle, worst.overflow):
        return "the contraction's operand would be fetched again for each block of slices"
    if worst.overflow > worst.idle:
        return "a block of slices would not stay in cache from one stage to the next"
    return f"the slices {'may be' if names else 'are'} too few to keep the threads busy"


class _Case:
    """Times, with one value for each open size."""

    def __init__(self, model: CostModel, sizes: Mapping[str, int]) -> None:
        self.model, self.machine, self.sizes = model, model.machine, sizes
        self.values: dict[Size, int] = {}

    def value(self, size: Size) -> int:
        """At least 1, so that it can divide. An empty tensor takes no time either way."""
        if isinstance(size, int):
            return size or 1
        if size not in self.values:
            self.values[size] = value_at(size, self.sizes)
        return self.values[size]

    def time(self, kernel: Sketch) -> _Time:
        machine = self.machine
        work = sum(self.value(step.work) for step in kernel.steps)
        most = machine.workers if self.model.is_worth_threads(work) else 1
        if kernel.slices is None:
            busy, refetched, spilled = [min(self._tasks(s), most) for s in kernel.steps], 0, 0
        else:
            workers, refetched, spilled = self._in_blocks(kernel, self.value(kernel.slices), most)
            busy = [workers] * len(kernel.steps)
        ticks, workers = list(map(self._ticks, kernel.steps)), max(busy, default=1)
        launch = machine.launch if workers > 1 else machine.serial_launch
        if kernel.slices is None and self.model.target.is_gpu:
            launch *= 1 + any(self._parts(step) > 1 for step in kernel.steps if not step.factors)
        return _Time(
            launch + sum(ticks) / most,
            sum(each / count - each / most for each, count in zip(ticks, busy, strict=True)),
            refetched / machine.refetch_rate / workers,
            2 * spilled / machine.spill_rate / workers,
            self._untiled(kernel) / workers,
            workers,
        )

    def time_apart(self, parts: list[Sketch], passed: Size, whole: Sketch, workers: int) -> float:
        """`workers` is how many the parts would keep busy as the one kernel `whole`."""
        machine, times = self.machine, [self.time(part) for part in parts]
        total = sum(time.total for time in times)
        total += 2 * self.value(passed) / machine.memory_rate / machine.workers
        if any(time.workers > workers for time in times):
            # A slice that would stay with one worker has to go to the others, and come back.
            touched = [s.nbytes if s.factors else s.nbytes * s.reduced for s in whole.steps]
            moved = max(map(self.value, touched)) / self.value(whole.slices or 1)
            total += 2 * moved / machine.refetch_rate if moved <= machine.private_bytes else 0
        return total

    def _ticks(self, step: Step) -> float:
        """On one worker. A matrix times a vector waits for the matrix, and not for arithmetic."""
        fetching = sum(self.value(each.nbytes) for each in step.factors) / self.machine.refetch_rate
        return max(self.value(step.work) / self.machine.work_rate, fetching)

    def _untiled(self, kernel: Sketch) -> float:
        """The ticks that a GPU loses on the products with weights that share a loop."""
        if kernel.slices is None or not self.model.target.is_gpu:
            return 0
        steps = [step for step in kernel.steps if any(each.pieces == 1 for each in step.factors)]
        work = sum(self.value(step.work) for step in steps)
        return (SHARED_LOOP_SLOWDOWN - 1) * work / self.machine.work_rate

    def _tasks(self, step: Step) -> int:
        """The independent pieces of a step that has its loops to itself."""
        tile = 1
        if step.factors and self.model.target.is_gpu:  # Threads and blocks share its sums too.
            return math.ceil(self.value(step.work) / MIN_GPU_TASK_WORK)
        if step.factors:
            largest = max(self.value(each.nbytes) for each in step.factors)
            rows = math.ceil(self.value(step.nbytes * step.reduced) / largest)
            tile = min(rows, self.machine.tile_rows) * self.machine.tile_columns
        return math.ceil(self.value(step.results) / tile) * self._parts(step)

    def _parts(self, step: Step) -> int:
        """Into how many parts its reduction is cut. A second launch then merges them."""
        return self.model.reduction_parts(step.results, step.reduced, step.work)

    def _in_blocks(self, kernel: Sketch, slices: int, most: int) -> tuple[int, float, float]:
        """The workers that get a block, the bytes fetched again, and the bytes that do not fit."""
        machine, steps = self.machine, kernel.steps
        pieces = [self.value(factor.pieces) for step in steps for factor in step.factors]
        # A block holds several slices only if they have a piece of a factor in common.
        sharing = max(slices // min(pieces, default=slices), 1)
        sizes = [self.value(step.nbytes) for step in steps]
        block = min(self.model.slices_per_block(slices, sizes, machine.tile_rows), sharing)
        workers = min(math.ceil(slices / block), most)
        refetched = sum(self._refetched(step, slices, block, workers) for step in steps)
        buffers = [size for size, step in zip(sizes, steps, strict=True) if step.is_buffered]
        room = machine.private_bytes * slices / block
        return workers, refetched, sum(size for size in buffers if size > room)

    def _refetched(self, step: Step, slices: int, block: int, workers: int) -> float:
        """How many more bytes of its factors a step fetches than in a kernel of its own."""
        sizes = [(self.value(each.nbytes), self.value(each.pieces)) for each in step.factors]
        more = 0.0
        for nbytes, pieces in sizes:
            readers = max(slices // pieces, 1)
            blocks = math.ceil(readers / block)
            if self.model.target.is_gpu:
                # Shared memory ends with its block. Alone, a block has four times the fewest rows.
                more += nbytes * (blocks - math.ceil(readers / (4 * self.machine.tile_rows)))
            elif nbytes > pieces * self.machine.private_bytes:
                more += nbytes * (blocks - 1)
            else:
                # Each thread fetches it once. Alone, each would fetch only the smallest factor.
                more += (nbytes - min(sizes)[0]) * max(min(blocks, workers / pieces) - 1, 0)
        return more
