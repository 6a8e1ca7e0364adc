"""A step of a reduction, taken by a machine instruction."""

from __future__ import annotations

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from ..core.attributes import Word
from ..core.operation import Op, require
from ..core.types.values import is_tile, spec_of, tile_shape
from ..targets.instructions import Instruction
from ..targets.rows import find_instruction


@irdl_op_definition
class ContractOp(Op):
    """A tile of accumulators, after an instruction has combined its terms with them.

    An operand has the accumulators' rows or one. It has `depth` lanes for each accumulator, or
    `depth` lanes that all accumulators of a row share, or one lane.

    %next = loop.contract %acc, %a, %b, using = fma.f32 : vector<6x16xf32>
    """

    name = "loop.contract"
    accumulators = operand_def()
    inputs = var_operand_def()
    using = prop_def(Word)
    result = result_def()
    traits = traits_def(Pure())

    @property
    def instruction(self) -> Instruction:
        return find_instruction(self.using.data)

    def verify_(self) -> None:
        row = self.instruction
        require(row.threads == 1, f"{row.name} is for loop.mma or loop.mma_async")
        require(all(map(is_tile, self.operands)), "expected scalars or tiles")
        require(self.result.type == self.accumulators.type, "the result has the accumulators' type")
        wanted = (row.term.dtype, *row.operands)
        fits = tuple(spec_of(value).dtype for value in self.operands) == wanted
        require(fits, f"{row.name} takes {', '.join(map(str, wanted))}")
        rows, lanes = tile_shape(self.result)
        for down, across in map(tile_shape, self.inputs):
            fits = down in (1, rows) and across in (1, row.depth, lanes * row.depth)
            require(fits, f"an operand must broadcast to {rows}x{lanes * row.depth}")
        if row.rows > 1:
            (_, across), (down, _) = map(tile_shape, self.inputs)
            fits = across <= row.depth and down == 1
            require(fits, f"{row.name} shares its first operand along a row, its second down")
