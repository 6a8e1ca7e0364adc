"""Stages in a block of threads: which thread stores what, and in which part of a buffer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.bounds import Bounds, flatten
from .....dialects.core.sizes.expr import Shape, Size
from .....dialects.loop.builder import Values
from .....dialects.te import Kernel, Loop, Output, Stage
from .....dialects.te.instruction_legality import accumulated
from .....dialects.te.kernel import Path
from .....dialects.te.legality import is_whole_tile
from .....dialects.te.thread_legality import threads_of
from ..memory import TileAccess
from ..stages import Stages
from ..tile import Tile
from .block import ThreadBlock


class BlockStages(Stages):
    """If a stage and its readers share `threads` loops, each group has a slice of its buffer."""

    block: ThreadBlock

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.distributed: dict[Loop, tuple[Size, Size]] = {}
        """For each loop around this place that may have more threads than steps left: this thread's
        step, and the number of steps."""

    def compute(self, stage: Stage) -> None:
        loops = [each for each in self.storage.paths[stage] if each.axis in stage.reduced]
        if stage.instruction or not loops or not all(map(is_whole_tile, loops)):
            return super().compute(stage)
        # Each accumulator has one term, which need not be added to nothing.
        self.builder.location = stage.location
        values = self._elements(stage, self._tile(stage)).write(accumulated(stage))
        shapes = [each.shape for each in self.accumulators[stage]]
        self.accumulators[stage] = list(map(self.builder.broadcast, values, shapes))

    def _allocate(self) -> None:
        self.block = ThreadBlock(self.kernel, self.builder)
        super()._allocate()

    def _buffer_shape(self, stage: Stage) -> Shape:
        window = self.storage.windows[stage]
        pad = sum(each.pad for each in self.storage.paths[stage])
        first, rest = self._kept_shape(stage)[:1], self._kept_shape(stage)[1:]
        return threads_of(window.within), *first, expr.product(rest) + pad

    def _buffer_offset(self, stage: Stage, index: Shape) -> Size:
        window = self.storage.windows[stage]
        part = self.block.place_in(self.block.size, self.block.group(window.within))
        rest = flatten(index[1:], self._kept_shape(stage)[1:])
        return flatten((part, *index[:1], rest), self._buffer_shape(stage))

    def _tile(self, stage: Stage) -> Tile:
        tile = super()._tile(stage)
        reducing = [each for each in self.storage.paths[stage] if each.axis in stage.reduced]
        distributed = [self.distributed[each] for each in reducing if each in self.distributed]
        tile.slacks += [count - 1 - step for step, count in distributed]
        return tile

    def _total(self, stage: Stage) -> Values:
        path = self.storage.paths[stage]
        threads = self.block.group(tuple(each for each in path if each.axis not in stage.reduced))
        values = super()._total(stage)
        return self.block.combine(values, stage.merge(), threads, self.block.group(path))

    def _store(self, output: Output, access: TileAccess) -> None:
        """A thread whose whole tile only repeats the last elements stores nothing."""
        store, tile = partial(super()._store, output, access), access.tile
        first = dict.fromkeys([*tile.rows, *tile.lanes], 0)
        for axis, end in _repeating(output).items():
            start = tile.bounds.simplify(expr.substitute(tile.at[axis], first))
            store = partial(self.builder.when, start, end, store)
        store()

    def _once(self, stage: Stage, within: Path, store: Callable[[], object]) -> None:
        """Of the threads that hold the same element, the first stores it."""
        path = self.storage.paths[stage]
        loops = [each for each in path if each.threads > 1 and each not in within]
        copies = [self.block.digit(each) for each in loops if each.axis not in stage.axes]
        below: list[tuple[Size, Size]] = [
            self.distributed[each] for each in loops if each in self.distributed
        ]
        below.append((expr.total([*copies, self.block.place_in(self.block.group(path))]), 1))

        def guarded() -> None:
            if below:
                self.builder.when(*below.pop(), guarded)
            else:
                store()

        guarded()


def _repeating(output: Output) -> dict[str, Size]:
    """For each axis that `round_up` has lengthened, the index from which it repeats.

    Open axes are left out: their end takes a register that the largest tiles cannot spare.
    """
    ends: dict[str, Size] = {}
    for axis in sorted(expr.variables(*output.at)) if not output.serial else ():
        index = expr.variable(axis)
        clamps = [a for each in output.at for a in expr.atoms_of(each) if a.kind == "min"]
        for clamp, unit in product(clamps, (1, 2, 4, 8, 16)):
            last = [each for each in clamp.args if each != index // unit]
            if len(last) != 1 or not isinstance(last[0], int):
                continue
            beyond = {axis: (last[0] + 1 + expr.symbol("'more")) * unit + index}
            moved = [Bounds({axis: unit}).simplify(expr.substitute(i, beyond)) for i in output.at]
            if "'more" not in expr.symbols(*moved):
                ends[axis] = (last[0] + 1) * unit
    return ends
