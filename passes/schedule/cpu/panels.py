"""The loops of a contraction around its register tile.

In `z[i, j] = sum(a[i, k] * b[k, j])` with lanes along `j`, a panel is the strip of `b` that is one
tile wide. Each element of `a` is broadcast to a row of the tile. A panel is packed, unless it can
be read where it lies, and serves a whole block of rows while it is in cache:

    for each block of rows
      for each panel
        pack it
        for each tile of the block
          for k: multiply and add
"""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import groupby

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.te import Loop, Stage, extent_of
from ....passes.analysis import Nest, factors, in_memory_order, stores_of, work
from .packing import MIN_PANEL_USES, Panel
from .reduction import reduce_together
from .steps import Step
from .tiling import Context, Tiling

# Each block fetches or packs a panel again. To pay for that it has this many rows for each lane.
ROWS_FOR_A_FETCH = 8
ROWS_FOR_A_PACK = 32
# A costlier epilogue gets a loop over the tile's rows, as its code would be long and spill.
MAX_UNROLLED_EPILOGUE = 8
# With fewer panels than this, the rows are divided among the threads too. The second is for panels
# that are packed at run time, as each task then packs its own again.
ENOUGH_PANELS = 64
ENOUGH_PANELS_TO_PACK = 16


def sharing_loops(nest: Nest, rows: Collection[str]) -> list[list[Stage]]:
    """The nest's reductions, in groups that each run in one loop.

    A tile with rows fills the registers, so each reduction runs alone. A single row has too few
    accumulators to hide a multiply-add's latency, so its reductions run side by side.
    """
    return [[stage] for stage in nest.reductions] if rows else nest.alike_reductions


class PanelLoops:
    def __init__(self, nest: Nest, tiling: Tiling, context: Context) -> None:
        self.nest, self.tiling, self.context = nest, tiling, context
        ((self.axis, self.lanes),) = tiling.lanes.items()
        self.extents = context.extents(nest.axes)
        self.panels = {
            stage: Panel(stage, term, tiling, context)
            for stage in nest.reductions
            if (term := self._factor_along_lanes(stage))
        }

    def apply(self) -> None:
        context, s, head = self.context, self.context.s, self.nest.head
        order = in_memory_order(self.nest.axes, stores_of(head, s.kernel)[0])
        of_panels = terms.free_variables(panel.term for panel in self.panels.values()) | {self.axis}
        outer = Tiling(self.tiling.lanes).apply(head, [a for a in order if a in of_panels], context)
        others = [axis for axis in order if axis not in of_panels]
        inner = Tiling(rows=self.tiling.rows).apply(head, others, context)
        if inner and not context.blocks:
            outer, inner = self._blocked(outer, inner)
        s.reorder(*outer, *inner)
        groups = [
            list(alike)
            for stages in sharing_loops(self.nest, self.tiling.rows)
            for _, alike in groupby(stages, self._step)
        ]
        for stages in groups:  # Joined before packing, so that every copy precedes the shared loop.
            s.join_nests([[s.loop(stage, axis) for axis in stage.reduced] for stage in stages])
        packed = {
            panel: s.loops(stage)[-1] for stage, panel in self.panels.items() if panel.is_packed
        }
        for panel in packed:
            panel.pack(outer[-1])
        for stages in groups:
            if not any(self._step(stage).in_blocks for stage in stages):
                reduce_together(stages, Tiling(), context)
        for panel, depth in packed.items():
            self._defer_widening(depth, panel.step)
        is_costly = not head.combiner and terms.cost(head.values) > MAX_UNROLLED_EPILOGUE
        if is_costly and self.tiling.rows:
            _, rows = s.split(inner[-1], inner[-1].step)
            s.untile(s.fission(rows, before=head)[1])

    def _defer_widening(self, loop: Loop, step: Step) -> None:
        """The back end widens an instruction's 16-bit sums only once after a short enough loop."""
        run, extent = step.depth * (step.row.narrow_steps if step.row else 0), extent_of(loop)
        if run > step.depth and isinstance(extent, int) and extent > run and extent % run == 0:
            self.context.s.split(loop, run)

    def _step(self, stage: Stage) -> Step:
        return self.panels[stage].step if stage in self.panels else Step()

    def _factor_along_lanes(self, stage: Stage) -> Term | None:
        having = [f for f in factors(stage) or () if self.axis in terms.free_variables([f])]
        is_shared = len(having) == 1 and terms.free_variables(having).isdisjoint(self.tiling.rows)
        return having[0] if is_shared else None

    def _blocked(self, outer: list[Loop], inner: list[Loop]) -> tuple[list[Loop], list[Loop]]:
        """Cut the rows into blocks that stay in cache, or that give the threads enough tasks."""
        costs, stage = self.context.costs, max(self.nest.reductions, key=work)
        row = self._step(stage).row
        itemsize = (row.operands[0] if row else stage.values[0].dtype).itemsize
        row_bytes = max(expr.hint(expr.product(stage.reduced.values())), 1) * itemsize
        rows, columns = (
            math.prod(self.extents[loop.axis] for loop in inner),
            self.extents[self.axis],
        )
        least = MIN_PANEL_USES * inner[-1].step
        repacks = any(panel.is_copied_in_runs for panel in self.panels.values())
        cached = costs.cache_bytes(2) // row_bytes
        if not repacks and columns <= min(cached, rows):
            # Every panel stays in cache, so the rows can stream through once.
            cached = max(costs.cache_bytes(1) // row_bytes, least)
        else:
            # Each block fetches or packs every panel again, which few rows do not pay for.
            cached = max(cached, self.lanes * (ROWS_FOR_A_PACK if repacks else ROWS_FOR_A_FETCH))
        panels = math.prod(math.ceil(self.extents[loop.axis] / loop.step) for loop in outer)
        is_open, shares = _is_open(inner), math.ceil(ENOUGH_PANELS / max(panels, 1))
        if repacks or (is_open and panels >= ENOUGH_PANELS_TO_PACK):
            shares = max(round(ENOUGH_PANELS_TO_PACK / max(panels, 1)), 1)
        # An open axis may give only one block of rows, or one image. The threads must share that.
        few = min(rows, cached) if _is_open(inner[-1:]) else _fixed_rows(inner)
        parts: list[Loop] = []
        if few <= cached and (shares > 1 or not is_open):
            parts, inner = self._cut(
                inner, max(math.ceil(few / shares), 2 * least if repacks else 1)
            )
        blocks = self._cached_blocks(parts, inner, cached) if is_open or cached < rows else []
        parts, inner = ([loop for loop in each if loop not in blocks] for each in (parts, inner))
        return [*outer[:-1], *blocks, outer[-1], *parts], inner

    def _cached_blocks(self, parts: list[Loop], inner: list[Loop], rows: int) -> list[Loop]:
        """Loops over blocks of so many rows. An open axis is always cut, as it may be long."""
        uncut = [loop for loop in inner if all(each.axis != loop.axis for each in parts)]
        blocks, within = self._cut(parts + uncut, rows)
        for position, loop in enumerate(within):
            if _is_open([loop]) and all(each.axis != loop.axis for each in blocks):
                steps = math.ceil(rows / max(_fixed_rows(within[position:]), 1) / loop.step)
                blocks.append(self.context.s.split(loop, steps * loop.step)[0])
        return blocks

    def _cut(self, loops: list[Loop], rows: int) -> tuple[list[Loop], list[Loop]]:
        """Loops over even blocks of about so many rows, and the loops within a block."""
        for position, loop in reversed(list(enumerate(loops))):
            extent = self.extents[loop.axis]
            if extent > rows:
                steps = math.ceil(math.ceil(extent / loop.step) / math.ceil(extent / rows))
                if steps * loop.step == 1:
                    return loops[: position + 1], loops[position + 1 :]
                blocks, _ = self.context.s.split(loop, steps * loop.step)
                return [*loops[:position], blocks], loops[position:]
            rows //= max(extent, 1)
        return [], loops


def _is_open(loops: list[Loop]) -> bool:
    return bool(expr.symbols(*map(extent_of, loops)))


def _fixed_rows(loops: list[Loop]) -> int:
    return math.prod(size for size in map(extent_of, loops) if isinstance(size, int))
