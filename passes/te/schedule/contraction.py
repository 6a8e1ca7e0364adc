"""The contraction family: a register tile of multiply-adds, over a packed operand.

The lanes run along an axis of one operand, the panel. Each element of the other is broadcast to a
row of the tile. A panel is used for every row before the next is touched, so it stays in cache.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product

from ....dialects import expr, terms
from ....dialects.te import Loop, Stage
from ....dialects.terms import Term
from ..nests import Nest, factors, work
from .access import TRANSPOSE_COST, Access, loads_of, stores_of
from .injective import in_memory_order
from .reduction import reduction_loops
from .tiling import Context, Plan, Tiling, nested

# Two multiply-adds and two loads start in a cycle, and a multiply-add takes four. So a step of the
# reduction takes as long as its multiply-adds, its loads or this many of either.
MIN_STEP_COST = 8
# Loads and the loop's own instructions are not quite free, even beside the multiply-adds.
LOAD_COST = 0.25
LOOP_COST = 1
# Broadcasting from weights, or from elements that lie far apart, waits for memory.
UNPACKED_PENALTY = 1.3
# Larger tiles save almost no loads, and run out of the registers that hold addresses.
MAX_TILE_VECTORS = 4
MAX_TILE_ROWS = 9
# An operand that changes between runs is packed if this many tiles then read the copy.
MIN_PANEL_USES = 4
# A costlier epilogue gets a loop over the tile's rows, as its code would be long and spill.
MAX_UNROLLED_EPILOGUE = 8
# With fewer panels than this, the threads also share the rows.
MIN_PANELS = 16


@dataclass(frozen=True)
class _Contraction:
    nest: Nest
    tiling: Tiling
    context: Context

    @property
    def lane_axis(self) -> str:
        return next(iter(self.tiling.lanes))

    def loops(self) -> list[Loop | Stage]:
        """Build the nest. This adds the stages that pack operands to the kernel."""
        context, (head, axes) = self.context, (self.nest.head, self.nest.axes)
        order = in_memory_order(axes, stores_of(head, context.kernel)[0])
        panels = [panel for stage in self.nest.reductions if (panel := self._panel(stage))]
        of_panels = terms.free_variables(panels) | {self.lane_axis}
        outer = Tiling(self.tiling.lanes).loops([a for a in order if a in of_panels], context)
        inner = Tiling(rows=self.tiling.rows).loops(
            [a for a in order if a not in of_panels], context
        )
        outer = self._with_row_blocks(outer, panels)
        packs = [node for stage in self.nest.reductions for node in self._pack(stage)]
        sums = [
            n for stage in self.nest.reductions for n in reduction_loops(stage, Tiling(), context)
        ]
        if head.combiner:
            body = sums
        elif self.tiling.rows and terms.cost(head.values) > MAX_UNROLLED_EPILOGUE:
            rows = inner.pop()
            inner.append(Loop(rows.axis, "by", rows.step))
            body = [*nested([rows], sums), *nested([Loop(rows.axis)], [head])]
        else:
            body = [*sums, head]
        return nested(outer, [*packs, *nested(inner, body)])

    def _panel(self, stage: Stage) -> Term | None:
        having = [f for f in factors(stage) or () if self.lane_axis in terms.free_variables([f])]
        is_shared = len(having) == 1 and terms.free_variables(having).isdisjoint(self.tiling.rows)
        return having[0] if is_shared else None

    def _with_row_blocks(self, outer: list[Loop], panels: list[Term]) -> list[Loop]:
        """Cut the rows into blocks that stay in cache, or to make enough tasks for the threads."""
        if not self.tiling.rows or self.context.blocks:
            return outer
        ((axis, rows),) = self.tiling.rows.items()
        extents = self.context.extents(self.nest.axes)
        depth = sum(expr.hint(expr.product(s.reduced.values())) for s in self.nest.reductions[:1])
        cached = (
            self.context.target.l2_bytes // 2 // (depth * self.nest.head.values[0].dtype.itemsize)
        )
        tiles = math.ceil(extents[axis] / rows)
        # Each block reads every panel again, which must cost less than reading the rows again.
        if extents[axis] > cached >= MIN_PANEL_USES * self.tiling.lanes[self.lane_axis]:
            blocks = math.ceil(extents[axis] / cached)
            return [*outer[:-1], Loop(axis, "by", math.ceil(tiles / blocks) * rows), outer[-1]]
        tasks = math.prod(math.ceil(extents[loop.axis] / loop.step) for loop in outer)
        is_free = all(_is_constant(panel, self.context) for panel in panels)
        blocks = math.ceil(MIN_PANELS * (4 if is_free else 1) / max(tasks, 1))
        step = max(math.ceil(tiles / blocks), 1 if is_free else 2 * MIN_PANEL_USES) * rows
        return [*outer, Loop(axis, "by", step)] if step < extents[axis] else outer

    def _pack(self, stage: Stage) -> list[Loop | Stage]:
        """Make `stage` read its panel from a new stage, laid out in the order of the reads."""
        panel = self._panel(stage)
        if panel is None or not self._should_pack(stage, panel):
            return []
        used = terms.free_variables([panel])
        order = [*(a for a in stage.all_axes if a in used and a != self.lane_axis), self.lane_axis]
        pack = Stage.of({axis: stage.all_axes[axis] for axis in order}, [panel], "panel")
        pack.location = stage.location
        read = pack.results[0][pack.index]
        (value,) = stage.values
        stage.values = [value.with_operands([read if f is panel else f for f in value.operands])]
        stages = self.context.kernel.stages
        stages.insert(stages.index(stage), pack)
        depth = [axis for axis in stage.reduced if axis in used]
        turned = [a.consecutive_axis(depth) for a in loads_of([panel], stage.bounds())]
        rows = {axis: self.context.width(stage) for axis in turned[:1] if axis}
        return nested(Tiling(rows=rows).loops(depth, self.context), [pack])

    def _should_pack(self, stage: Stage, panel: Term) -> bool:
        if _is_constant(panel, self.context) or not _is_direct(panel, stage, self.lane_axis):
            return True
        (access,) = loads_of([panel], stage.bounds())
        reach = sum(abs(access.stride(a) or 0) * expr.hint(n) for a, n in stage.reduced.items())
        extents = self.context.extents(stage.axes)
        uses = math.prod(extents[axis] // rows for axis, rows in self.tiling.rows.items())
        is_narrow = extents[self.lane_axis] <= self.tiling.lanes[self.lane_axis]
        is_compact = is_narrow or reach * panel.dtype.itemsize <= self.context.target.l1_bytes // 2
        return uses >= MIN_PANEL_USES and not is_compact


def plan_contraction(nest: Nest, context: Context) -> Plan | None:
    """The cheapest register tile for the nest's heaviest contraction, if it has one."""
    stage = max(filter(factors, nest.reductions), key=work, default=None)
    if stage is None:
        return None
    extents = context.extents(stage.axes)
    store = stores_of(nest.head, context.kernel)[0]
    first, second = stage.values[0].operands
    tilings = []
    for panel, other in ((second, first), (first, second)):
        own, others = terms.free_variables([panel]), terms.free_variables([other])
        row_axes = [axis for axis in reversed(extents) if axis not in own] or [None]
        lane_axes = [axis for axis in extents if axis in own and axis not in others]
        tilings += [
            _best_tile(stage, (panel, other), axis, row_axis, store, context)
            for axis, row_axis in product(lane_axes, row_axes)
        ]
    best = min(tilings, key=lambda tiling: tiling.cost, default=None)
    return best and Plan(best, _Contraction(nest, best, context).loops)


def _best_tile(
    stage: Stage,
    operands: tuple[Term, Term],
    axis: str,
    row_axis: str | None,
    store: Access,
    context: Context,
) -> Tiling:
    panel, other = operands
    extents, width = context.extents(stage.axes), context.width(stage)
    height, vectors = extents.get(row_axis or "", 1), math.ceil(extents[axis] / width)
    shapes = [
        (rows, across)
        for across in range(1, max(min(vectors, MAX_TILE_VECTORS), 1) + 1)
        for rows in range(1, max(min(height, MAX_TILE_ROWS), 1) + 1)
        if context.target.fits_tile(rows, across)
    ]
    rows, across = min(shapes, key=lambda shape: _step_cost(height, vectors, *shape))
    depth = expr.hint(expr.product(stage.reduced.values()))
    cost = depth * _step_cost(height, vectors, rows, across)
    is_streamed = all(
        a.consecutive_axis([*stage.reduced]) for a in loads_of([other], stage.bounds())
    )
    if not is_streamed or (_is_constant(other, context) and not _is_constant(panel, context)):
        cost *= UNPACKED_PENALTY
    if not _is_constant(panel, context) and not _is_direct(panel, stage, axis):
        cost += depth * vectors * (1 + TRANSPOSE_COST)
    cost += height * vectors * store.cost({axis: width}, (), width)
    batches = math.prod(size for name, size in extents.items() if name not in (axis, row_axis))
    return Tiling({axis: across * width}, {row_axis: rows} if row_axis else {}, cost * batches)


def _step_cost(height: int, vectors: int, rows: int, across: int) -> float:
    """One step of the reduction for all of the result, with the tails as tiles of their own."""
    return sum(
        (max(down * over, down + over, MIN_STEP_COST) + LOAD_COST * (down + over) + LOOP_COST)
        * count
        for down, downs in ((rows, height // rows), (height % rows, height % rows > 0))
        for over, overs in ((across, vectors // across), (vectors % across, vectors % across > 0))
        if (count := downs * overs)
    )


def _is_constant(panel: Term, context: Context) -> bool:
    return all(load.source in context.constants for load in terms.loads([panel]))


def _is_direct(panel: Term, stage: Stage, axis: str) -> bool:
    """Whether whole vectors of the panel can be loaded from where it is."""
    return isinstance(panel, terms.Load) and loads_of([panel], stage.bounds())[-1].stride(axis) == 1
