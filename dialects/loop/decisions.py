"""What the data decides between kernels. Every thread reads the same numbers, and so all agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..core.attributes import Sizes, Word
from ..core.operation import Op, RegionOp, parse_block, require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.sizes.expr_syntax import parse_with_operands
from ..core.types.dtypes import DType
from ..core.types.values import BufferType, is_buffer, spec_of
from .control import YieldOp
from .indexing import INDEX_TYPE, Indexed


@irdl_op_definition
class ReadOp(Op):
    """In a function: the only element of an i1 or an i64 buffer, as an index.

    %holds = loop.read %condition : i64
    loop.if 0 < %holds { ... }
    """

    name = "loop.read"
    buffer = operand_def(BufferType)
    result = result_def()

    def verify_(self) -> None:
        spec = spec_of(self.buffer)
        is_number = spec.size == 1 and spec.dtype in (DType.BOOL, DType.I64)
        require(is_buffer(self.buffer) and is_number, "expected a buffer of one i1 or i64")
        require(list(self.result_types) == [INDEX_TYPE], "the result is an i64")


@irdl_op_definition
class WhileOp(RegionOp):
    """In a function: unless the condition is 0, run the body until it yields 0.

    The body's argument counts from 0, and the result is the number of steps that ran. A loop in
    which a `loop.require` has failed does not go on for ever.

    %steps = loop.while %step if %go {
      ...
      loop.yield %again
    }
    """

    name = "loop.while"
    condition = operand_def()
    result = result_def()
    body = region_def("single_block")

    def verify_(self) -> None:
        require(isinstance(self.block.last_op, YieldOp), "the region must end in loop.yield")
        groups = (self.operands, self.block.args, self.terminator.operands, self.results)
        fits = all([value.type for value in group] == [INDEX_TYPE] for group in groups)
        require(fits, "the condition, the counter and the result are each one i64")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.block.args[0])
        printer.print_string(" if ")
        printer.print_ssa_value(self.condition)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter = parser.parse_argument(expect_type=False).resolve(INDEX_TYPE)
        parser.parse_keyword("if")
        condition = parser.parse_operand()
        attributes = parser.parse_optional_attr_dict_with_keyword()
        op = cls.make([condition], [INDEX_TYPE], [parse_block(parser, [counter])])
        op.attributes.update(attributes.data if attributes else {})
        return op


@irdl_op_definition
class SizeOp(Indexed):
    """In a function: give open sizes new values, all at once. Later kernels see them.

    If one exceeds its capacity the run ends here, for the caller to make room and start again.

    loop.size [@n, @steps] = [%count, %step + 1]
    """

    name = "loop.size"
    inputs = var_operand_def()
    symbols = prop_def(Sizes)
    values = prop_def(Sizes)

    @classmethod
    def of(cls, values: dict[str, Size], indices: Sequence[SSAValue] = ()) -> Self:
        symbols = tuple(map(expr.symbol, values))
        return cls.make(indices, symbols=symbols, values=tuple(values.values()))

    @property
    def defined_sizes(self) -> tuple[str, ...]:
        return tuple(name for name in map(expr.as_symbol, self.symbols.data) if name is not None)

    @property
    def assignments(self) -> dict[str, Size]:
        return dict(zip(self.defined_sizes, self.values.data, strict=True))

    def verify_(self) -> None:
        fits = len(set(self.defined_sizes)) == len(self.symbols.data) == len(self.values.data)
        require(fits, "expected distinct symbols, and a value for each")
        self.verify_indices(self.values.data)

    def print(self, printer: Printer) -> None:
        values = ", ".join(self.show(printer, value) for value in self.values.data)
        printer.print_string(f" {list(self.symbols.data)} = [{values}]")
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbols, indices = Sizes.parse_bare(parser), list[SSAValue]()
        parser.parse_punctuation("=")
        values = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parse_with_operands(parser, indices)
        )
        return cls.parse_tail(parser, indices, symbols=symbols, values=tuple(values))


@irdl_op_definition
class StopOp(Op):
    """In a function: end the run at once, with an error.

    loop.if %count < 0 {
      loop.stop message = "a size is negative"
    }
    """

    name = "loop.stop"
    message = prop_def(Word)
