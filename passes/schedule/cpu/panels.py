"""The loops of a contraction around its register tile.

The lanes run along an axis of one operand, the panel. Each element of the other is broadcast to a
row of the tile. A panel is used for a whole block of rows before the next is touched.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection

from ....dialects.core.sizes import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.te import Loop, Stage
from ...analysis.accesses import loads_of, stores_of
from ...analysis.nests import Nest, factors, work
from .injective import in_memory_order
from .packing import pack_operand
from .reduction import reduction_loops
from .tiling import Context, Tiling, nested

# It pays to copy a panel, or to bring it from the second cache to the first, for this many tiles.
MIN_PANEL_USES = 8
# The least rows in a block, for each lane of a panel that is not in cache.
ROWS_FOR_A_FETCH = 8
ROWS_FOR_A_PACK = 32
# A costlier epilogue gets a loop over the tile's rows, as its code would be long and spill.
MAX_UNROLLED_EPILOGUE = 8
# With fewer panels than this the threads also share the rows: the first where that is free, and
# the second where each share has to pack the panel again.
ENOUGH_PANELS = 64
ENOUGH_PANELS_TO_PACK = 16


def is_constant(operand: Term, context: Context) -> bool:
    return all(load.source in context.constants for load in terms.loads([operand]))


def is_direct(panel: Term, stage: Stage, axis: str) -> bool:
    """Whether whole vectors of the panel can be loaded from where it is."""
    return isinstance(panel, terms.Load) and loads_of([panel], stage.bounds())[-1].stride(axis) == 1


def sharing_loops(nest: Nest, rows: Collection[str]) -> list[list[Stage]]:
    """The reductions that run in one loop. A tile with rows needs all the registers for itself,
    but a single row is short of accumulators, and waits less for several streams than for one."""
    groups: dict[object, list[Stage]] = defaultdict(list)
    for stage in nest.reductions:
        groups[stage if rows else tuple(stage.reduced.items())].append(stage)
    return list(groups.values())


class PanelLoops:
    def __init__(self, nest: Nest, tiling: Tiling, context: Context) -> None:
        self.nest, self.tiling, self.context = nest, tiling, context
        ((self.axis, self.lanes),) = tiling.lanes.items()
        self.extents = context.extents(nest.axes)
        self.panels = {stage: panel for stage in nest.reductions if (panel := self._panel(stage))}
        self.packed = [stage for stage in self.panels if self._should_pack(stage)]

    def build(self) -> list[Loop | Stage]:
        """This adds the stages that pack operands to the kernel."""
        context, head = self.context, self.nest.head
        order = in_memory_order(self.nest.axes, stores_of(head, context.kernel)[0])
        of_panels = terms.free_variables(self.panels.values()) | {self.axis}
        outer = Tiling(self.tiling.lanes).loops([a for a in order if a in of_panels], context)
        inner = Tiling(rows=self.tiling.rows).loops(
            [a for a in order if a not in of_panels], context
        )
        if inner and not context.blocks:
            outer, inner = self._blocked(outer, inner)
        packs = [
            n for s in self.packed for n in pack_operand(s, self.panels[s], self.axis, context)
        ]
        body: list[Loop | Stage] = []
        for stages in sharing_loops(self.nest, self.tiling.rows):
            body += reduction_loops(stages, Tiling(), context)
        if (
            not head.combiner
            and self.tiling.rows
            and terms.cost(head.values) > MAX_UNROLLED_EPILOGUE
        ):
            rows = inner.pop()
            inner.append(Loop(rows.axis, "by", rows.step))
            body = [*nested([rows], body), *nested([Loop(rows.axis)], [head])]
        elif not head.combiner:
            body.append(head)
        return nested(outer, [*packs, *nested(inner, body)])

    def _panel(self, stage: Stage) -> Term | None:
        having = [f for f in factors(stage) or () if self.axis in terms.free_variables([f])]
        is_shared = len(having) == 1 and terms.free_variables(having).isdisjoint(self.tiling.rows)
        return having[0] if is_shared else None

    def _blocked(self, outer: list[Loop], inner: list[Loop]) -> tuple[list[Loop], list[Loop]]:
        """Cut the rows into blocks that stay in cache, or that give the threads enough tasks."""
        target, stage = self.context.target, max(self.nest.reductions, key=work)
        row_bytes = (
            max(expr.hint(expr.product(stage.reduced.values())), 1) * stage.values[0].dtype.itemsize
        )
        rows, columns = (
            math.prod(self.extents[loop.axis] for loop in inner),
            self.extents[self.axis],
        )
        least = MIN_PANEL_USES * inner[-1].step
        repacks = any(not is_constant(self.panels[each], self.context) for each in self.packed)
        cached = target.l2_bytes // 2 // row_bytes
        if not repacks and columns <= min(cached, rows):
            # Every panel stays in cache, so the rows can stream through once.
            cached = max(target.l1_bytes // 2 // row_bytes, least)
        else:
            # Each block fetches or packs every panel again, which few rows do not pay for.
            cached = max(cached, self.lanes * (ROWS_FOR_A_PACK if repacks else ROWS_FOR_A_FETCH))
        if cached < rows:
            blocks, inner = self._cut(inner, cached)
            return [*outer[:-1], *blocks, outer[-1]], inner
        panels = math.prod(math.ceil(self.extents[loop.axis] / loop.step) for loop in outer)
        shares = math.ceil((ENOUGH_PANELS_TO_PACK if repacks else ENOUGH_PANELS) / max(panels, 1))
        blocks, inner = self._cut(inner, max(math.ceil(rows / shares), 2 * least if repacks else 1))
        return outer + blocks, inner

    def _cut(self, loops: list[Loop], rows: int) -> tuple[list[Loop], list[Loop]]:
        """Loops over even blocks of about so many rows, and the loops within a block."""
        for position, loop in reversed(list(enumerate(loops))):
            extent = self.extents[loop.axis]
            if extent > rows:
                steps = math.ceil(math.ceil(extent / loop.step) / math.ceil(extent / rows))
                if steps * loop.step == 1:
                    return loops[: position + 1], loops[position + 1 :]
                return [*loops[:position], Loop(loop.axis, "by", steps * loop.step)], loops[
                    position:
                ]
            rows //= max(extent, 1)
        return [], loops

    def _should_pack(self, stage: Stage) -> bool:
        panel = self.panels[stage]
        if is_constant(panel, self.context) or not is_direct(panel, stage, self.axis):
            return True
        access = loads_of([panel], stage.bounds())[-1]  # after those of its indices
        reach = sum(abs(access.stride(a) or 0) * expr.hint(n) for a, n in stage.reduced.items())
        fits = reach * panel.dtype.itemsize <= self.context.target.l1_bytes // 2
        uses = math.prod(self.extents[axis] // rows for axis, rows in self.tiling.rows.items())
        return uses >= MIN_PANEL_USES // 2 and not fits and self.extents[self.axis] > self.lanes
