"""Where a stage's elements wait for their readers: in registers, or in a buffer of the thread's."""

from __future__ import annotations

from dataclasses import dataclass

from ....dialects.core.sizes.expr import Shape
from ....dialects.scalar.terms import Load
from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.kernel import Path, placements
from ....dialects.te.legality import common_loops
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
    def __init__(self, kernel: Kernel) -> None:
        self.paths = dict(placements(kernel.schedule or []))
        self.in_registers: set[tuple[Stage, Stage]] = set()
        """Producers and readers between which a tile is handed over as it is."""
        self.windows: dict[Stage, Window] = {}
        for producer, reads in kernel.reads().items():
            distant = {
                reader for reader, load in reads if not self._is_near(producer, reader, load)
            }
            self.in_registers |= {
                (producer, reader) for reader, _ in reads if reader not in distant
            }
            if distant:
                shared = common_loops(self.paths[producer], *[self.paths[r] for r in distant])
                self.windows[producer] = window(producer, shared)

    def _is_near(self, producer: Stage, reader: Stage, load: Load) -> bool:
        path = tuple(loop for loop in self.paths[producer] if loop.axis not in producer.reduced)
        if load.index != producer.index or self.paths[reader][: len(path)] != path:
            return False
        return all(
            tile_loops(producer, path, kind) in ([], tile_loops(reader, self.paths[reader], kind))
            for kind in ("rows", "lanes")
        )


def window(stage: Stage, shared: Path) -> Window:
    """What must be kept of a stage that is computed and read inside the `shared` loops."""
    innermost = {loop.axis: loop for loop in shared}
    loops = tuple(innermost.get(axis) for axis in stage.axes)
    sizes = zip(loops, stage.axes.values(), strict=True)
    return Window(loops, tuple(step_of(loop) if loop else size for loop, size in sizes), shared)
