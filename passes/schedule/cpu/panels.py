"""The loops of a contraction around its register tile.

In `z[i, j] = sum(a[i, k] * b[k, j])` with lanes along `j`, a panel is the strip of `b` that is one
tile wide. Each element of `a` is broadcast to a row of the tile. A panel is packed, unless it can
be read where it lies, and serves a whole block of rows while it is in cache:

    for each block of rows
      for each panel
        pack it
        for each tile of the block
          for k: multiply and add

Narrow weights are packed as they are stored. Each tile decodes them in registers, unless many tiles
share the panel: then it is decoded once, into a second copy.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import groupby

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.te import Loop, Stage, extent_of
from ....passes.analysis import Nest, factors, in_memory_order, loads_of, stores_of, work
from ....passes.schedule import Operand
from .reduction import reduce_together
from .steps import Step, choose_step
from .tiling import Context, Tiling

# It pays to copy a panel, or to bring it from the second cache to the first, for this many tiles.
MIN_PANEL_USES = 8
# Each block fetches or packs a panel again. To pay for that it has this many rows for each lane.
ROWS_FOR_A_FETCH = 8
ROWS_FOR_A_PACK = 32
# From this many rows on, decoding a panel into a copy is cheaper than decoding it in every tile.
ROWS_FOR_A_DECODE = 24
# A costlier epilogue gets a loop over the tile's rows, as its code would be long and spill.
MAX_UNROLLED_EPILOGUE = 8
# With fewer panels than this, the rows are divided among the threads too. The second is for panels
# that are packed at run time, as each task then packs its own again.
ENOUGH_PANELS = 64
ENOUGH_PANELS_TO_PACK = 16


def is_constant(operand: Term, context: Context) -> bool:
    return all(load.source in context.s.constants for load in terms.loads([operand]))


def is_direct(panel: Term, stage: Stage, axis: str) -> bool:
    """Whether whole vectors of the panel can be loaded from where it is, and widened there."""
    is_widened = isinstance(panel, terms.Cast) and panel.operands[0].dtype.is_half
    load = panel.operands[0] if is_widened else panel
    return isinstance(load, terms.Load) and loads_of([panel], stage.bounds())[-1].stride(axis) == 1


def decodes_panels(stage: Stage, row_axis: str | None, height: int) -> bool:
    """An open number of rows may well be 1."""
    return height >= ROWS_FOR_A_DECODE and isinstance(stage.axes.get(row_axis or ""), int)


def stored_parts(panel: Term) -> list[Term]:
    """What to pack of weights: their loads if decoding widens one of them, and else the whole."""
    parts = terms.in_order([panel], lambda term: () if _is_stored(term) else term.operands)
    stored = [part for part in parts if _is_stored(part)]
    return stored if any(part.dtype.bits < panel.dtype.bits for part in stored) else [panel]


def _is_stored(term: Term) -> bool:
    return isinstance(term.operands[0] if isinstance(term, terms.Assumed) else term, terms.Load)


def _per_byte(stored: Term) -> int:
    """How many of these weights `--hoist-packing` puts into a byte."""
    low, high = terms.range_of(stored)
    return 4 if high - low < 4 else 2 if high - low < 16 else 1


def sharing_loops(nest: Nest, rows: Collection[str]) -> list[list[Stage]]:
    """The nest's reductions, in groups that each run in one loop.

    A tile with rows fills the registers, so each reduction runs alone. A single row has too few
    accumulators to hide a multiply-add's latency, so its reductions run side by side.
    """
    return [[stage] for stage in nest.reductions] if rows else nest.alike_reductions


def pack_panel(operand: Operand, axis: str, at: Loop, context: Context) -> None:
    """Copy an operand so that `axis` is its last. A transposing copy works in square tiles."""
    stage, used = operand.stage, terms.free_variables([operand.term])
    accesses = [a for a in loads_of([operand.term], stage.bounds()) if a.stride(axis) != 1]
    if stage.instruction:  # Its lanes run along the depth too, which is then the copy's last axis.
        context.s.pack(operand, at)
        return
    copy = context.s.pack(operand, at, [*(a for a in stage.all_axes if a in used - {axis}), axis])
    depth = [loop.axis for loop in context.s.loops(copy) if loop not in context.s.inside(at)]
    if transposed := accesses[0].consecutive_axis(depth) if accesses else None:
        tiling = Tiling(rows={transposed: context.width(stage)})
        context.s.reorder(*tiling.apply(copy, depth, context))


class PanelLoops:
    def __init__(self, nest: Nest, tiling: Tiling, context: Context) -> None:
        self.nest, self.tiling, self.context = nest, tiling, context
        ((self.axis, self.lanes),) = tiling.lanes.items()
        self.extents = context.extents(nest.axes)
        self.panels = {stage: panel for stage in nest.reductions if (panel := self._panel(stage))}
        height = math.prod(self.extents[axis] for axis in tiling.rows)
        row_axis = next(iter(tiling.rows), None)
        self.is_tall = decodes_panels(nest.head, row_axis, height)
        most = math.prod(tiling.rows.values())
        self.steps = {stage: choose_step(stage, self.axis, most, context) for stage in self.panels}
        self.packed = [stage for stage in self.panels if self._should_pack(stage)]

    def apply(self) -> None:
        context, s, head = self.context, self.context.s, self.nest.head
        order = in_memory_order(self.nest.axes, stores_of(head, s.kernel)[0])
        of_panels = terms.free_variables(self.panels.values()) | {self.axis}
        outer = Tiling(self.tiling.lanes).apply(head, [a for a in order if a in of_panels], context)
        others = [axis for axis in order if axis not in of_panels]
        inner = Tiling(rows=self.tiling.rows).apply(head, others, context)
        if inner and not context.blocks:
            outer, inner = self._blocked(outer, inner)
        s.reorder(*outer, *inner)
        groups = [
            list(alike)
            for stages in sharing_loops(self.nest, self.tiling.rows)
            for _, alike in groupby(stages, lambda stage: self.steps.get(stage, Step()))
        ]
        for stages in groups:  # Joined before packing, so that every copy precedes the shared loop.
            s.join_nests([[s.loop(stage, axis) for axis in stage.reduced] for stage in stages])
        depths = {s.loops(stage)[-1]: self.steps[stage] for stage in self.packed}
        for stage in self.packed:
            self._take_steps(stage, outer[-1])
        for stages in groups:
            if not any(self.steps.get(stage, Step()).in_blocks for stage in stages):
                reduce_together(stages, Tiling(), context)
        for loop, step in depths.items():
            self._defer_widening(loop, step)
        is_costly = not head.combiner and terms.cost(head.values) > MAX_UNROLLED_EPILOGUE
        if is_costly and self.tiling.rows:
            _, rows = s.split(inner[-1], inner[-1].step)
            s.untile(s.fission(rows, before=head)[1])

    def _take_steps(self, stage: Stage, at: Loop) -> None:
        """Choose the instruction, and pack the panel for it."""
        s, step = self.context.s, self.steps[stage]
        summing, decodes = stage, self._decodes(stage)
        if step.in_blocks and (step.row or not decodes):
            summing = s.factor(stage)
        operands = s.tensorize(summing, step.row) if step.row else s.operands(summing)
        (panel,) = [each.term for each in operands if self._is_along(each.term)]
        if not is_constant(panel, self.context):
            return pack_panel(Operand(summing, panel), self.axis, at, self.context)
        parts, loop = stored_parts(panel), s.parent(summing)
        assert loop is not None
        operands = [Operand(summing, part) for part in parts]
        if summing is not stage:
            operands += [Operand(stage, x) for x in stage.loads() if is_constant(x, self.context)]
        if not decodes:
            s.unroll(loop, max(map(_per_byte, parts)))
        for operand in [each for each in operands if self._is_along(each.term)]:
            pack_panel(operand, self.axis, at, self.context)
        if decodes:
            operands = s.tensorize(summing, step.row) if step.row else s.operands(summing)
            (decoded,) = [each for each in operands if self._is_along(each.term)]
            copy = s.pack(decoded, at)
            *_, along = [each for each in s.loops(copy) if each.kind != "lanes"]
            s.unroll(along, max(map(_per_byte, parts)))

    def _defer_widening(self, loop: Loop, step: Step) -> None:
        """The back end widens an instruction's 16-bit sums only once after a short enough loop."""
        run, extent = step.depth * (step.row.narrow_steps if step.row else 0), extent_of(loop)
        if run > step.depth and isinstance(extent, int) and extent > run and extent % run == 0:
            self.context.s.split(loop, run)

    def _is_along(self, term: Term) -> bool:
        return self.axis in terms.free_variables([term])

    def _decodes(self, stage: Stage) -> bool:
        """Whether narrow weights are decoded a panel at a time."""
        panel, row = self.panels[stage], self.steps[stage].row
        if not self.is_tall or not is_constant(panel, self.context):
            return False
        bits = row.operands[0].bits if row else panel.dtype.bits
        stored = min(stored_parts(panel), key=lambda part: part.dtype.bits // _per_byte(part))
        return stored.dtype.bits // _per_byte(stored) < bits

    def _panel(self, stage: Stage) -> Term | None:
        having = [f for f in factors(stage) or () if self.axis in terms.free_variables([f])]
        is_shared = len(having) == 1 and terms.free_variables(having).isdisjoint(self.tiling.rows)
        return having[0] if is_shared else None

    def _blocked(self, outer: list[Loop], inner: list[Loop]) -> tuple[list[Loop], list[Loop]]:
        """Cut the rows into blocks that stay in cache, or that give the threads enough tasks."""
        costs, stage = self.context.costs, max(self.nest.reductions, key=work)
        row = self.steps.get(stage, Step()).row
        itemsize = (row.operands[0] if row else stage.values[0].dtype).itemsize
        row_bytes = max(expr.hint(expr.product(stage.reduced.values())), 1) * itemsize
        rows, columns = (
            math.prod(self.extents[loop.axis] for loop in inner),
            self.extents[self.axis],
        )
        least = MIN_PANEL_USES * inner[-1].step
        repacks = any(
            self._decodes(each) or not is_constant(self.panels[each], self.context)
            for each in self.packed
        )
        cached = costs.cache_bytes(2) // row_bytes
        if not repacks and columns <= min(cached, rows):
            # Every panel stays in cache, so the rows can stream through once.
            cached = max(costs.cache_bytes(1) // row_bytes, least)
        else:
            # Each block fetches or packs every panel again, which few rows do not pay for.
            cached = max(cached, self.lanes * (ROWS_FOR_A_PACK if repacks else ROWS_FOR_A_FETCH))
        if cached < rows:
            blocks, inner = self._cut(inner, cached)
            return [*outer[:-1], *blocks, outer[-1]], inner
        panels = math.prod(math.ceil(self.extents[loop.axis] / loop.step) for loop in outer)
        is_open = not isinstance(extent_of(inner[-1]), int)
        if is_open and len(inner) == 1 and not repacks and panels >= ENOUGH_PANELS_TO_PACK:
            # The rows may be far more than the hint says, and then too many for the cache.
            step = inner[0].step
            blocks, _ = self.context.s.split(inner[0], math.ceil(cached / step) * step)
            return [*outer[:-1], blocks, outer[-1]], inner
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
                blocks, _ = self.context.s.split(loop, steps * loop.step)
                return [*loops[:position], blocks], loops[position:]
            rows //= max(extent, 1)
        return [], loops

    def _should_pack(self, stage: Stage) -> bool:
        panel = self.panels[stage]
        if is_constant(panel, self.context) or self.steps[stage].row:
            return True
        if not is_direct(panel, stage, self.axis):
            return True
        access = loads_of([panel], stage.bounds())[-1]  # after those of its indices
        reach = sum(abs(access.stride(a) or 0) * expr.hint(n) for a, n in stage.reduced.items())
        fits = reach * panel.dtype.itemsize <= self.context.costs.cache_bytes(1)
        uses = math.prod(self.extents[axis] // rows for axis, rows in self.tiling.rows.items())
        return uses >= MIN_PANEL_USES // 2 and not fits and self.extents[self.axis] > self.lanes
