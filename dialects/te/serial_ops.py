"""Outputs with a serial axis, along which a stage's elements are stored in order.

The stage itself stays a pure function of its indices. Only these stores have a before and after.
"""

from __future__ import annotations

from abc import ABC
from typing import Self

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ..core.attributes import Int, Sizes, Word
from ..core.operation import Op, require
from ..core.sizes import expr
from ..core.sizes.expr_syntax import parse_with_operands, show_with_operands, slot, slot_names
from ..core.types.dtypes import DType
from ..core.types.values import spec_of
from ..scalar import functions, running
from .ops import ComputeOp


class SerialOutputOp(Op, ABC):
    """Written `%stage -> result[index] along axis`, and then any combiner."""

    input = operand_def()
    positions = var_operand_def()
    number = prop_def(Int)
    index = prop_def(Sizes)
    axis = prop_def(Word)
    combiner = opt_prop_def(Word)

    def verify_axes(self) -> list[str]:
        """Check what both kinds have in common, and return the stage's other axes."""
        stage = self.input.owner
        if not isinstance(stage, ComputeOp) or stage.combiner:
            raise VerifyException("expected the result of a stage with no reduction")
        axes = [name for name, _ in stage.axes.data]
        require(self.axis.data in axes, f"the stage has no axis {self.axis.data}")
        unknown = expr.variables(*self.index.data) - {*axes, *slot_names(len(self.positions))}
        require(not unknown, f"the index {min(unknown, default='')} is not defined here")
        return [name for name in axes if name != self.axis.data]

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.input)
        index = ", ".join(show_with_operands(printer, i, self.positions) for i in self.index.data)
        printer.print_string(f" -> {self.number.data}[{index}] along {self.axis.data}")
        printer.print_string(f", {self.combiner.data}" if self.combiner else "")
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_operand()
        parser.parse_punctuation("->")
        number = Int.parse_bare(parser)
        positions: list[SSAValue] = []
        index = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parse_with_operands(parser, positions)
        )
        parser.parse_keyword("along")
        axis = parser.parse_identifier()
        combiner = parser.parse_identifier() if parser.parse_optional_punctuation(",") else None
        options = {"number": number, "index": tuple(index), "axis": axis, "combiner": combiner}
        return cls.parse_tail(parser, [value, *positions], **options)


@irdl_op_definition
class CumulateOp(SerialOutputOp):
    """As `te.output`, but each element is first combined with those before it along the axis.
    The total of f32 is kept in f64, and that of a 16-bit float in f32.

    te.cumulate %x -> 0[i, k] along k, add
    """

    name = "te.cumulate"

    def verify_(self) -> None:
        require(not self.positions, "the index cannot come from the data")
        require(self.combiner, "expected a combiner")
        self.verify_axes()
        running.check_combiner(self.options["combiner"], spec_of(self.input).dtype)


@irdl_op_definition
class ScatterOp(SerialOutputOp):
    """Replace elements of a result that an earlier stage has filled, or combine with them.

    One index is another result of the stage, and must be in range. The others are the stage's
    other axes, so only steps along the serial axis can meet at one element.

    te.scatter %new -> 0[i, %where] along k, add
    """

    name = "te.scatter"

    def verify_(self) -> None:
        is_sibling = [each.owner for each in self.positions] == [self.input.owner]
        require(is_sibling, "one index must be a result of the same stage")
        is_index = spec_of(self.positions[0]).dtype in (DType.I32, DType.I64)
        require(is_index, "an index must be i32 or i64")
        wanted = [slot(0), *map(expr.variable, self.verify_axes())]
        moving = [index for index in self.index.data if expr.variables(index)]
        is_each_once = len(moving) == len(wanted) and set(moving) == set(wanted)
        require(is_each_once, "every axis but the serial one must be an index of its own")
        if self.combiner:
            functions.check_combiner(self.combiner.data, spec_of(self.input).dtype)
