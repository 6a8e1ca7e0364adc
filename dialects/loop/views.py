"""Parts of buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..core.attributes import SizeAttr
from ..core.operation import require
from ..core.sizes.expr_syntax import parse_with_operands
from ..core.types.values import BufferType, spec_of
from .indexing import Indexed


@irdl_op_definition
class ViewOp(Indexed):
    """In a function: the elements of a buffer from an offset on, as a buffer. Nothing is copied.

    %x = loop.view %xs[%step * 8] : !loop.buffer<f32[8]>
    """

    name = "loop.view"
    buffer = operand_def(BufferType)
    rest = var_operand_def()
    offset = prop_def(SizeAttr)
    result = result_def(BufferType)

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[1:]

    def verify_(self) -> None:
        whole, part, offset = spec_of(self.buffer), spec_of(self.result), self.offset.data
        require(whole.dtype is part.dtype, f"the buffer holds {whole.dtype}, not {part.dtype}")
        self.verify_indices([offset])
        slacks = (offset, whole.size - part.size - offset)
        is_outside = any(isinstance(slack, int) and slack < 0 for slack in slacks)
        require(not is_outside, "the view reaches outside its buffer")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.buffer)
        printer.print_string(f"[{self.show(printer, self.offset.data)}]")
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer, indices = parser.parse_operand(), list[SSAValue]()
        with parser.in_square_brackets():
            offset = parse_with_operands(parser, indices)
        return cls.parse_tail(parser, [buffer, *indices], offset=offset)


def whole_of(buffer: SSAValue) -> SSAValue:
    """The buffer that a chain of views is a part of."""
    while isinstance(buffer.owner, ViewOp):
        buffer = buffer.owner.buffer
    return buffer
