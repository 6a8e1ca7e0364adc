"""Stages in `shared` loops that are swizzled or pipelined, whose copies need no registers."""

from __future__ import annotations

from functools import partial

from xdsl.ir import SSAValue

from .....dialects import loop
from .....dialects.core.sizes import expr
from .....dialects.core.sizes.bounds import flatten
from .....dialects.core.sizes.expr import Shape, Size
from .....dialects.loop.memory import SHARED, SWIZZLE_BYTES, SWIZZLE_ROW_BYTES, is_shared
from .....dialects.scalar.terms import Source
from .....dialects.te import Kernel, Loop, Stage
from .....dialects.te.copies import Copy
from .....dialects.te.kernel import placements
from .....dialects.te.thread_legality import slots_of
from .stages import BlockStages


class CopyingStages(BlockStages):
    """A pipelined stage's buffer has a slot for each iteration that is under way.

    A swizzled one lies in panels, whose rows are 128 bytes of its last axis.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.slots: dict[Stage, Size] = {}
        """The slot that is being filled or read."""
        super().__init__(kernel)

    def is_staged(self, stage: Stage) -> bool:
        """Whether it is swizzled or pipelined. The nest then writes the waits for it."""
        return self._is_swizzled(stage) or slots_of(self.storage.paths[stage]) > 1

    def staged_in(self, node: Loop | Stage) -> list[Stage]:
        return [stage for stage, _ in placements([node]) if self.is_staged(stage)]

    def compute(self, stage: Stage) -> None:
        is_one = len(stage.values) == 1 and stage in self.storage.windows
        copy = Copy.of(stage.values[0], stage.bounds()) if is_one else None
        if not (copy and self.is_staged(stage) and self._start_copy(stage, copy)):
            super().compute(stage)

    def _start_copy(self, stage: Stage, copy: Copy) -> bool:
        """If it is from global memory, and each row is consecutive and has one guard."""
        self.builder.location, tile, (result,) = stage.location, self._tile(stage), stage.results
        source, (rows, lanes) = copy.load.source, tile.shape
        whole = stage.bounds().simplify(self._offset(source, copy.load.index))
        target = self._offset(result, tuple(tile.at[axis] for axis in stage.axes))
        offsets = [tile.bounds.simplify(at) for at in (target, expr.substitute(whole, tile.at))]
        starts = [tile.run_start(offset, lanes) for offset in offsets]
        slack = copy.slack(tile.at, tile.bounds, lanes)
        if None in starts or tile.active is not None or expr.variables(slack) & tile.lanes.keys():
            return False
        if is_shared(self._buffers[source]):
            return False
        if _may_be_empty(source, stage):
            slack = expr.minimum(slack, source.spec.size - 1)
        start = partial(
            self.builder.build,
            loop.CopyAsyncOp,
            [self._buffers[result], self._buffers[source]],
            offset=starts[0],
            source_offset=starts[1],
            rows=rows,
            lanes=lanes,
            slack=None if slack == 0 else tile.place(slack),
        )
        self._once(stage, self.storage.windows[stage].within, start)
        return True

    def _is_swizzled(self, stage: Stage) -> bool:
        return any(each.swizzled for each in self.storage.paths[stage])

    def _new_buffer(self, stage: Stage, result: Source) -> SSAValue:
        if not self.is_staged(stage):
            return super()._new_buffer(stage, result)
        options = {"space": SHARED, "swizzled": self._is_swizzled(stage) or None}
        return self.builder.alloc(self._buffer_shape(stage), result.spec.dtype, **options)

    def _buffer_shape(self, stage: Stage) -> Shape:
        shape, slots = super()._buffer_shape(stage), slots_of(self.storage.paths[stage])
        if not self._is_swizzled(stage):
            return slots * shape[0], *shape[1:]
        *outer, last = self._kept_shape(stage)
        width, group = _panel_width(stage), SWIZZLE_BYTES // SWIZZLE_ROW_BYTES
        rows = expr.ceildiv(expr.product(outer), group) * group
        return slots, expr.ceildiv(last, width), rows, width

    def _buffer_offset(self, stage: Stage, index: Shape) -> Size:
        shape, slot = self._buffer_shape(stage), self.slots.get(stage, 0)
        if not self._is_swizzled(stage):
            return slot * expr.product(shape[1:]) + super()._buffer_offset(stage, index)
        row, width = flatten(index[:-1], self._kept_shape(stage)[:-1]), shape[-1]
        return flatten((slot, index[-1] // width, row, index[-1] % width), shape)


def _panel_width(stage: Stage) -> int:
    return SWIZZLE_ROW_BYTES // stage.results[0].spec.dtype.itemsize


def _may_be_empty(source: Source, stage: Stage) -> bool:
    """Whether a clamp could be all that lets the stage read the source."""
    zeros = [{name: 0} for name in expr.symbols(source.spec.size)]
    return any(
        expr.substitute(source.spec.size, zero, of_symbols=True) == 0
        and expr.substitute(stage.size, zero, of_symbols=True) != 0
        for zero in zeros
    )
