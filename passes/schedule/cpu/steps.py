"""How a contraction takes one step of its sum: with which instruction, and inside which block.

A product of narrow integers takes the target's fastest instruction whose meaning it has. If its
operands have scales for blocks of the sum, each block is first summed by itself:

    for each block
      for k: multiply and add, in integers
      add the block's sum, times its scales
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.targets import Instruction
from ....dialects.te import Stage
from ....passes.analysis import factored
from .tiling import Context


class Step(NamedTuple):
    row: Instruction | None = None
    in_blocks: bool = False
    """Whether scales are applied to the sums of blocks. The total of those may wait in memory."""
    unpacks: bool = False
    """Whether the tile takes bytes of weights apart, which serve several steps."""

    @property
    def depth(self) -> int:
        return self.row.depth if self.row else 1

    def fits(self, rows: int, vectors: int, context: Context) -> bool:
        """Whether such a tile stays in registers."""
        row, target, spare = self.row, context.s.target, 0
        if row and not row.takes_accumulators:
            spare = 1 + bool(row.widen)  # for the products, and for the ones that widen them
        elif row and row.rows > 1:
            spare = vectors * (row.rows - 1)  # for the panel, which is deeper
        elif self.in_blocks and not row:
            spare = vectors + 1  # for the stored weights, and a mask to decode them
        if row and self.unpacks:
            spare += vectors + 1  # for the bytes, and the mask
        fewer = replace(target, registers=target.registers - spare) if spare else target
        is_whole = not row or rows % row.rows == 0
        return is_whole and fewer.fits_tile(rows, vectors)


def choose_step(stage: Stage, axis: str, height: int, context: Context) -> Step:
    """For a tile with its lanes along `axis`, in a result of `height` rows."""
    depth, size = list(stage.reduced.items())[-1]
    parts = factored(stage, depth)
    in_blocks = bool(parts and any(load.dtype.is_integer for load in parts[0].loads()))
    (value, *_) = parts[0].values if parts and in_blocks else stage.values

    def suits(row: Instruction) -> bool:
        is_long = not isinstance(size, int) or size >= row.depth
        is_exact = row.term.dtype.is_integer or context.s.precision == "bf16"
        fits = row.depth > 1 and (row.lanes or 1) <= context.width(stage) and row.rows <= height
        operands = row.match(value) if is_long and is_exact and fits else None
        return bool(operands and (row.rows == 1 or _is_panel(operands[1], axis)))

    rows = filter(suits, context.s.target.instructions)
    promised = [terms.range_of(t) for t in terms.in_order([value]) if isinstance(t, terms.Assumed)]
    unpacks = any(high - low < 16 for low, high in promised)
    return Step(max(rows, key=lambda row: row.rate, default=None), in_blocks, unpacks)


def _is_panel(operand: Term, axis: str) -> bool:
    return axis in terms.free_variables([operand])
