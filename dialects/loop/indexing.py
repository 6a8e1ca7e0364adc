"""The base of operations that compute with index expressions."""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

from xdsl.ir import SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..core.attributes import Option, SizeAttr
from ..core.operation import Op, option_kinds, require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.sizes.expr_syntax import parse_with_operands, show_with_operands, slot_names
from ..core.types.dtypes import DType
from ..core.types.values import scalar_type

ROW = expr.variable("row")
LANE = expr.variable("lane")
"""An element's place in a tile."""

INDEX_TYPE = scalar_type(DType.I64)
"""Of a counter, and of any other value that an expression can use."""


class Indexed(Op, ABC):
    """The slots `_0`, `_1`, ... in its expressions stand for `indices`, which are i64 scalars."""

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands

    def show(self, printer: Printer, value: Size) -> str:
        return show_with_operands(printer, value, self.indices)

    def verify_indices(self, values: Iterable[Size], also: Iterable[str] = ()) -> None:
        require(all(v.type == INDEX_TYPE for v in self.indices), "an index must be an i64")
        unknown = expr.variables(*values) - {*slot_names(len(self.indices)), *also}
        require(not unknown, f"the index {min(unknown, default='')} is not defined here")


class Addressing(Indexed, ABC):
    """Written `%a[offset], %b, option = value`. Its options' expressions may use indices too."""

    OFFSETS: ClassVar[tuple[str | None, ...]]
    """For each operand before the indices, the option that stands in brackets after it."""

    def print(self, printer: Printer) -> None:
        for position, (operand, name) in enumerate(zip(self.operands, self.OFFSETS, strict=False)):
            printer.print_string(", " if position else " ")
            printer.print_ssa_value(operand)
            if name in self.properties:
                printer.print_string(f"[{self.show(printer, self.options[str(name)])}]")
        for name in [each for each in option_kinds(type(self)) if each not in self.OFFSETS]:
            if isinstance(attribute := self.properties.get(name), Option):
                printer.print_string(f", {name} = ")
                if isinstance(attribute, SizeAttr):
                    printer.print_string(self.show(printer, attribute.data))
                else:
                    attribute.print_bare(printer)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, indices, options = list[SSAValue](), list[SSAValue](), dict[str, Any]()
        for name in cls.OFFSETS:
            if operands:
                parser.parse_punctuation(",")
            operands.append(parser.parse_operand())
            if name and parser.parse_optional_punctuation("["):
                options[name] = parse_with_operands(parser, indices)
                parser.parse_punctuation("]")
        kinds = {name: kind for name, kind in option_kinds(cls).items() if name not in cls.OFFSETS}
        while parser.parse_optional_punctuation(","):
            name = parser.parse_keyword_in(kinds.keys() - options.keys())
            parser.parse_punctuation("=")
            is_size = kinds[name] is SizeAttr
            options[name] = (
                parse_with_operands(parser, indices) if is_size else kinds[name].parse_bare(parser)
            )
        return cls.parse_tail(parser, operands + indices, **options)
