"""How a tile passes from one iteration of a loop to the next.

Most pass as their registers. Accumulators that an instruction keeps in a form of its own pass in
that form, and are converted only before the loop and after it.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ...dialects import loop
from ...dialects.loop.control import Carrying
from ...dialects.targets.instructions import Instruction
from . import contract
from .builder import Builder
from .contract import Form
from .tiles import Tile
from .values import Value, constant


class Carry:
    """As its registers."""

    def __init__(self, code: Builder, initial: Tile) -> None:
        self.code, self.initial, self.shape = code, initial, (len(initial.rows), initial.lanes)

    def first(self) -> Sequence[Value]:
        return self.passed(self.initial)

    def passed(self, tile: Tile) -> Sequence[Value]:
        return tile.registers

    def received(self, values: Sequence[Value]) -> Tile:
        return Tile.of(self.initial.dtype, self.shape, values)

    def final(self, tile: Tile) -> Tile:
        """The loop's result, from what its last iteration passed."""
        return tile


class _Fragments(Carry):
    """As the small matrices that an instruction with several rows updates."""

    def __init__(self, code: Builder, initial: Tile, row: Instruction) -> None:
        super().__init__(code, initial)
        self.row = row

    def passed(self, tile: Tile) -> Sequence[Value]:
        return contract.fragments(self.code, self.row, tile)

    def received(self, values: Sequence[Value]) -> Tile:
        return contract.from_fragments(self.code, self.row, values, self.shape)


class _Sums(Carry):
    """As 16-bit sums, in a loop that is too short for them to overflow."""

    def __init__(self, code: Builder, initial: Tile, row: Instruction) -> None:
        super().__init__(code, initial)
        self.row, self.totals = row, contract.fragments(code, row, initial)

    def first(self) -> Sequence[Value]:
        return [constant(contract.sums_type(self.row), 0)] * len(self.totals)

    def passed(self, tile: Tile) -> Sequence[Value]:
        assert isinstance(tile.form, Form)
        return tile.form.sums

    def received(self, values: Sequence[Value]) -> Tile:
        pairs = zip(self.totals, values, strict=True)
        totals = [contract.widened(self.code, self.row, *pair) for pair in pairs]
        tile = contract.from_fragments(self.code, self.row, totals, self.shape)
        return tile._replace(form=Form(self.row, self.totals, values))

    def final(self, tile: Tile) -> Tile:
        return tile._replace(form=None)  # The sums are full.


def carry(code: Builder, op: Carrying, position: int, initial: Tile) -> Carry:
    value = op.carried[position]
    if (row := _first_instruction(value)) and row.rows > 1:
        return _Fragments(code, initial, row)
    if row and row.widen and isinstance(op, loop.ForOp):
        trips, steps = op.stop.data - op.start.data, _steps(value, op.yielded[position], row)
        if steps and isinstance(trips, int) and 1 < trips <= row.narrow_steps // steps:
            return _Sums(code, initial, row)
    return Carry(code, initial)


def _first_instruction(value: SSAValue) -> Instruction | None:
    """The one that takes a carried value as its accumulators, perhaps in loops further in."""
    while use := value.get_unique_use():
        if isinstance(op := use.operation, loop.ContractOp):
            return op.instruction if use.index == 0 else None
        if not isinstance(op, Carrying) or use.index >= len(op.carried):
            break
        value = op.carried[use.index]
    return None


def _steps(first: SSAValue, last: SSAValue, row: Instruction) -> int | None:
    """How many steps of the instruction lead from one value to the other, if nothing else does."""
    steps = 0
    while last is not first:
        if not isinstance(op := last.owner, loop.ContractOp) or op.instruction is not row:
            return None
        last, steps = op.accumulators, steps + 1
    return steps
