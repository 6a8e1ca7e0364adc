"""Where a stage's elements wait for their readers: in registers, or in a buffer of the thread's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ....dialects.core.sizes.expr import Shape
from ....dialects.scalar.terms import Load
from ....dialects.targets.target import WARP_THREADS
from ....dialects.targets.tensor_cores import QUAD
from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.kernel import Path, common_loops, placements
from ....dialects.te.legality import is_whole_tile
from ....dialects.te.parallel_legality import encloses_parallel
from ....dialects.te.thread_legality import threads_of
from ....dialects.te.warp_legality import warp_instruction
from .iteration import step_of
from .tile import tile_loops


@dataclass(frozen=True)
class Window:
    """The part of a stage that is kept: along each axis, one step of a loop or else all of it."""

    loops: tuple[Loop | None, ...]
    shape: Shape
    within: Path
    """The loops for one iteration of which it is kept."""


class Storage:
    def __init__(self, kernel: Kernel, starts: Mapping[Stage, Stage], in_phases: bool) -> None:
        """`starts` has, for each reduction that updates memory, the stage that filled it."""
        self.paths = dict(placements(kernel.schedule or []))
        self.in_phases = in_phases
        self.in_registers: set[tuple[Stage, Stage]] = set()
        """Producers and readers between which a tile is handed over as it is."""
        self.windows: dict[Stage, Window] = {}
        updates = {start: reduction for reduction, start in starts.items()}
        for producer, reads in kernel.reads().items():
            distant = {
                reader
                for reader, load in reads
                if producer in updates or not self._is_near(producer, reader, load)
            }
            self.in_registers |= {
                (producer, reader) for reader, _ in reads if reader not in distant
            }
            if producer in updates and not kernel.outputs_of(producer):
                distant.add(updates[producer])
            if distant:
                shared = common_loops(self.paths[producer], *[self.paths[r] for r in distant])
                self.windows[producer] = window(producer, shared)

    def is_between_phases(self, around: Path) -> bool:
        """Whether what stands directly inside these loops is a call of its own."""
        is_outer = all(map(encloses_parallel, around)) and not any(o.parallel for o in around)
        return self.in_phases and is_outer

    def _is_near(self, producer: Stage, reader: Stage, load: Load) -> bool:
        path = tuple(loop for loop in self.paths[producer] if loop.axis not in producer.reduced)
        around, other = path, self.paths[reader]
        while around and around[-1] not in other and is_whole_tile(around[-1]):
            around = around[:-1]
        if load.index != producer.index or other[: len(around)] != around:
            return False
        if self.is_between_phases(around):
            return False
        rows, lanes = (_layout(producer, path, kind) for kind in ("rows", "lanes"))
        wanted = _layout(reader, other, "lanes")
        if row := warp_instruction(reader):
            # A left fragment lies as accumulators do. A warpgroup's must be 16 bits wide for that.
            depth = other[-1]
            fits = rows and (row.threads == WARP_THREADS or row.operands[0].is_half)
            wanted = [(depth.axis, depth.step // QUAD, QUAD, 2, threads_of(other))] if fits else []
        return rows in ([], _layout(reader, other, "rows")) and lanes in ([], wanted)


def _layout(stage: Stage, path: Path, kind: str) -> list[object]:
    """Equal where each thread's tile holds the same indices."""
    return [
        (o.axis, o.step, o.threads, o.interleaved, threads_of(path[: path.index(o) + 1]))
        if is_whole_tile(o)
        else o
        for o in tile_loops(stage, path, kind)
    ]


def window(stage: Stage, shared: Path) -> Window:
    """What must be kept of a stage that is computed and read inside the `shared` loops."""
    innermost = {loop.axis: loop for loop in shared}
    loops = tuple(innermost.get(axis) for axis in stage.axes)
    sizes = zip(loops, stage.axes.values(), strict=True)
    return Window(loops, tuple(step_of(loop) if loop else size for loop, size in sizes), shared)
