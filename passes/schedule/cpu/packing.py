"""Whether and how a contraction's panel is copied into the order in which its tiles read it.

Weights are always packed, since that is done once in `@init`. Narrow ones are packed as they are
stored. Each tile decodes them in registers, unless many tiles share the panel: then it is decoded
once, into a second copy. Any other operand is packed only if it cannot be read well where it lies.
"""

from __future__ import annotations

import math

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.te import Loop, Stage
from ....passes.analysis import loads_of, stored_parts
from ....passes.schedule import Operand
from .steps import choose_step
from .tiling import Context, Tiling

# It pays to copy a panel, or to bring it from the second cache to the first, for this many tiles.
MIN_PANEL_USES = 8
# From this many rows on, decoding a panel into a copy is cheaper than decoding it in every tile.
ROWS_FOR_A_DECODE = 24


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


def pack_panel(operand: Operand, axis: str, at: Loop, context: Context) -> None:
    """Copy an operand so that `axis` is its last. A transposing copy works in square tiles."""
    s, stage = context.s, operand.stage
    if stage.instruction:  # Its lanes run along the depth too, which is then the last axis.
        s.pack(operand, at)
        return
    used = terms.free_variables([operand.term])
    accesses = [a for a in loads_of([operand.term], stage.bounds()) if a.stride(axis) != 1]
    copy = s.pack(operand, at, [*(a for a in stage.all_axes if a in used - {axis}), axis])
    depth = [loop.axis for loop in s.loops(copy) if loop not in s.inside(at)]
    if transposed := accesses[0].consecutive_axis(depth) if accesses else None:
        tiling = Tiling(rows={transposed: context.width(stage)})
        s.reorder(*tiling.apply(copy, depth, context))


class Panel:
    """The factor of a contraction that varies along the lanes of its tile."""

    def __init__(self, stage: Stage, term: Term, tiling: Tiling, context: Context) -> None:
        self.stage, self.term, self.tiling, self.context = stage, term, tiling, context
        (self.axis,), self.extents = tiling.lanes, context.extents(stage.axes)
        self.step = choose_step(stage, self.axis, math.prod(tiling.rows.values()), context)
        self.is_constant = is_constant(term, context)
        self.is_decoded = self.is_constant and self._should_decode()
        """Whether each task decodes it into a copy."""
        self.is_packed = self.is_constant or bool(self.step.row) or self._should_copy()

    @property
    def is_copied_in_runs(self) -> bool:
        return self.is_decoded or (self.is_packed and not self.is_constant)

    def pack(self, at: Loop) -> None:
        """Give the stage its instruction, and pack the panel for that in each iteration of `at`."""
        s, stage, step = self.context.s, self.stage, self.step
        is_factored = step.in_blocks and (step.row or not self.is_decoded)
        summing = s.factor(stage) if is_factored else stage
        if not self.is_constant:
            return pack_panel(self._operand(summing), self.axis, at, self.context)
        parts = stored_parts(self._operand(summing).term)
        stored = [Operand(summing, part) for part in parts]
        stored += [Operand(stage, load) for load in stage.loads() if is_factored]
        for operand in stored:
            if self._is_along(operand.term) and is_constant(operand.term, self.context):
                pack_panel(operand, self.axis, at, self.context)
        decoding = s.pack(self._operand(summing), at) if self.is_decoded else summing
        # The steps that share a byte are written out, so that each shifts by a constant.
        loops = [each for each in s.loops(decoding) if decoding is summing or each.kind != "lanes"]
        s.unroll(loops[-1], max(8 // min(map(terms.stored_bits, parts)), 1))

    def _operand(self, stage: Stage) -> Operand:
        s, row = self.context.s, self.step.row
        operands = s.tensorize(stage, row) if row else s.operands(stage)
        return next(each for each in operands if self._is_along(each.term))

    def _is_along(self, term: Term) -> bool:
        return self.axis in terms.free_variables([term])

    def _should_decode(self) -> bool:
        row_axis, row = next(iter(self.tiling.rows), None), self.step.row
        is_tall = decodes_panels(self.stage, row_axis, self.extents.get(row_axis or "", 1))
        wanted = row.operands[0].bits if row else self.term.dtype.bits
        return is_tall and any(terms.stored_bits(x) < wanted for x in stored_parts(self.term))

    def _should_copy(self) -> bool:
        stage, extents = self.stage, self.extents
        if not is_direct(self.term, stage, self.axis):
            return True
        access = loads_of([self.term], stage.bounds())[-1]  # after those of its indices
        reach = sum(abs(access.stride(a) or 0) * expr.hint(n) for a, n in stage.reduced.items())
        fits = reach * self.term.dtype.itemsize <= self.context.costs.cache_bytes(1)
        uses = math.prod(extents[axis] // rows for axis, rows in self.tiling.rows.items())
        is_wide = extents[self.axis] > self.tiling.lanes[self.axis]
        return uses >= MIN_PANEL_USES // 2 and not fits and is_wide
