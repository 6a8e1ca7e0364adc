"""The small attributes that operations' options are made of.

Each wraps a plain Python value. Inside an operation's custom syntax it is written bare
(`perm = [1, 0]`), and elsewhere with its name (`#braze.ints<[1, 0]>`).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import TypeVar

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from .sizes.expr import Shape, Size
from .sizes.expr_syntax import parse_size

T = TypeVar("T", bound=Hashable)


class Option(Data[T], ABC):
    """An attribute that an operation writes without the attribute's name, as in `axis = 1`."""

    def __post_init__(self) -> None:
        """xDSL's own checks are of the class, and take longer than making an operation."""
        self.verify()

    @classmethod
    @abstractmethod
    def parse_bare(cls, parser: AttrParser) -> T: ...

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(str(self.data))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        with parser.in_angle_brackets():
            return cls.parse_bare(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            self.print_bare(printer)


@irdl_attr_definition
class Int(Option[int]):
    name = "braze.int"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> int:
        return parser.parse_integer(allow_boolean=False)


@irdl_attr_definition
class Ints(Option[tuple[int, ...]]):
    name = "braze.ints"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> tuple[int, ...]:
        square = parser.Delimiter.SQUARE
        return tuple(parser.parse_comma_separated_list(square, lambda: Int.parse_bare(parser)))

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(str(list(self.data)))


@irdl_attr_definition
class Float(Option[float]):
    name = "braze.float"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> float:
        sign = -1.0 if parser.parse_optional_punctuation("-") else 1.0
        special = parser.parse_optional_keyword_in(("inf", "nan"))
        return sign * float(special or parser.parse_number())

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(with_decimal_point(repr(float(self.data))))


@irdl_attr_definition
class Flag(Option[bool]):
    name = "braze.flag"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> bool:
        return parser.parse_boolean()

    def print_bare(self, printer: Printer) -> None:
        printer.print_string("true" if self.data else "false")


@irdl_attr_definition
class Word(Option[str]):
    """A keyword, or any text in quotes."""

    name = "braze.word"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> str:
        return parser.parse_identifier_or_str_literal()

    def print_bare(self, printer: Printer) -> None:
        printer.print_identifier_or_string_literal(self.data)


@irdl_attr_definition
class Words(Option[tuple[str, ...]]):
    name = "braze.words"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> tuple[str, ...]:
        square = parser.Delimiter.SQUARE
        return tuple(parser.parse_comma_separated_list(square, parser.parse_identifier))

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(f"[{', '.join(self.data)}]")


@irdl_attr_definition
class Symbol(Option[str]):
    """The name of a kernel or a global."""

    name = "braze.symbol"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> str:
        return parser.parse_symbol_name().data

    def print_bare(self, printer: Printer) -> None:
        printer.print_symbol_name(self.data)


@irdl_attr_definition
class SizeAttr(Option[Size]):
    name = "braze.size"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Size:
        return parse_size(parser)


@irdl_attr_definition
class Sizes(Option[Shape]):
    name = "braze.sizes"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Shape:
        square = parser.Delimiter.SQUARE
        return tuple(parser.parse_comma_separated_list(square, lambda: parse_size(parser)))

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(str(list(self.data)))


def with_decimal_point(number: str) -> str:
    """MLIR reads `1e-05` as two tokens, so write `1.0e-05`."""
    return number.replace("e", ".0e") if "." not in number else number
