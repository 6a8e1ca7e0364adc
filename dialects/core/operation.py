"""Base classes that give operations their syntax, so that a definition states only its meaning."""

from __future__ import annotations

from abc import ABC, ABCMeta
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Self

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import BaseAttr
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from .attributes import Option
from .highlighting import Highlighted
from .linking import LinkedOperation, walk


def require(condition: object, message: str, *values: object) -> None:
    """State a verifier rule. `values` fill the message's `{}`, and are printed only if it fails."""
    if not condition:
        raise VerifyException(message.format(*values) if values else message)


class _OpClass(ABCMeta):
    """Passes ask for an operation's class all the time, and `ABCMeta` answers slowly."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class Op(LinkedOperation, ABC, metaclass=_OpClass):
    """An operation written `%r = name %a, %b, option = value : result types`.

    Its properties are `Option` attributes. A property called `value` or `symbol` is written
    without its name. Operand types are left out: they stand where the operands are defined.
    """

    UNNAMED: ClassVar[tuple[str, ...]] = ("value", "symbol")

    @classmethod
    def make(
        cls,
        operands: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        /,
        **options: Any,
    ) -> Self:
        """Create the operation, unchecked, from plain Python options. `None` leaves one out."""
        kinds = option_kinds(cls)
        properties = {name: kinds[name](data) for name, data in options.items() if data is not None}
        return cls.create(
            operands=operands, result_types=types, regions=regions, properties=properties
        )

    def __post_init__(self) -> None:
        """No option has a default, so xDSL need not look for them."""

    @property
    def options(self) -> dict[str, Any]:
        """The properties as plain Python values."""
        return {
            name: attr.data for name, attr in self.properties.items() if isinstance(attr, Option)
        }

    def __repr__(self) -> str:
        from .text.printer import brief_text  # Its package imports every dialect.

        return brief_text(self)

    _repr_html_ = Highlighted._repr_html_

    @property
    def defined_sizes(self) -> tuple[str, ...]:
        """The open sizes that it gives a value, for what follows it."""
        return ()

    def print(self, printer: Printer) -> None:
        separator = " "
        for operand in self.operands:
            printer.print_string(separator)
            printer.print_ssa_value(operand)
            separator = ", "
        for name in option_kinds(type(self)):
            if isinstance(attribute := self.properties.get(name), Option):
                printer.print_string(separator if name in self.UNNAMED else f"{separator}{name} = ")
                attribute.print_bare(printer)
                separator = ", "
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        definition, kinds = cls.get_irdl_definition(), option_kinds(cls)
        operands: list[SSAValue] = []
        options: dict[str, Any] = {}
        unnamed = next((name for name in kinds if name in cls.UNNAMED), None)
        first = True
        while first or parser.parse_optional_punctuation(","):
            if definition.operands and (operand := parser.parse_optional_operand()) is not None:
                operands.append(operand)
            elif name := parser.parse_optional_keyword_in(kinds.keys() - options.keys()):
                parser.parse_punctuation("=")
                options[name] = kinds[name].parse_bare(parser)
            elif unnamed and unnamed not in options:
                options[unnamed] = kinds[unnamed].parse_bare(parser)
            elif not first:
                known = f" ({', '.join(kinds)})" if kinds else ""
                parser.raise_error(f"expected an operand or an option of {cls.name}{known}")
            first = False
        return cls.parse_tail(parser, operands, **options)

    def print_tail(self, printer: Printer) -> None:
        """Print what ends the line: any extra attributes, and the result types."""
        printer.print_op_attributes(self.attributes)
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)

    @classmethod
    def parse_tail(cls, parser: Parser, operands: Sequence[SSAValue], /, **options: Any) -> Self:
        attributes = parser.parse_optional_attr_dict()
        types: list[Attribute] = []
        if cls.get_irdl_definition().results and parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        op = cls.make(operands, types, **options)
        op.attributes.update(attributes)
        return op


class RegionOp(Op, ABC):
    """An operation whose first region is one block."""

    @property
    def block(self) -> Block:
        return self.regions[0].block

    @property
    def terminator(self) -> Operation:
        last = self.block.last_op
        assert last is not None
        return last

    def print(self, printer: Printer) -> None:
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_body(parser)

    def print_body(self, printer: Printer) -> None:
        """Print ` -> result types`, any extra attributes, and the region without its arguments."""
        print_result_types(printer, self.result_types)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.regions[0], print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse_body(
        cls,
        parser: Parser,
        operands: Sequence[SSAValue] = (),
        arguments: Sequence[Parser.Argument] = (),
        /,
        **options: Any,
    ) -> Self:
        types = parse_result_types(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        op = cls.make(operands, types, [parse_block(parser, arguments)], **options)
        op.attributes.update(attributes.data if attributes else {})
        return op


class Definition(RegionOp, ABC):
    """A named top-level operation with arguments: `name @symbol(%a: type) { ... }`."""

    @property
    def symbol_name(self) -> str:
        return self.options["symbol"]

    @property
    def output_types(self) -> Sequence[Attribute]:
        return ()

    def print(self, printer: Printer) -> None:
        self.print_header(printer)
        print_result_types(printer, self.output_types)
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, arguments = cls.parse_header(parser)
        return cls.parse_body(parser, (), arguments, symbol=name)

    def print_header(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.symbol_name)
        with printer.in_parens():
            printer.print_list(self.block.args, printer.print_block_argument)

    @staticmethod
    def parse_header(parser: Parser) -> tuple[str, list[Parser.Argument]]:
        name = parser.parse_symbol_name().data
        return name, parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, parser.parse_argument
        )


class Call(Op, ABC):
    """A use of a `Definition`: `name @symbol(%a, %b) : result types`."""

    @property
    def callee(self) -> str:
        return self.options["symbol"]

    def verify_callee(self, callee: Definition) -> None:
        """Raise unless `callee` fits. The module's verifier looks it up, once for all calls."""
        raise NotImplementedError

    def has_types_of(self, callee: Definition) -> bool:
        given = (tuple(self.operand_types), tuple(self.result_types))
        return given == (tuple(callee.block.arg_types), tuple(callee.output_types))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.callee)
        printer.print_operands(self.operands)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name().data
        operands = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_operand)
        return cls.parse_tail(parser, operands, symbol=name)


def used_values(op: Operation) -> Sequence[SSAValue]:
    """The operands, and then the outside values that its regions use directly."""
    if not op.regions:
        return op.operands
    inner = dict.fromkeys([value for each in walk(op)[1:] for value in each.operands])
    outside = (value for value in inner if not op.is_ancestor(value.owner))
    return (*op.operands, *outside)


def print_result_types(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        printer.print_string(" -> ")
        printer.print_list(types, printer.print_attribute)


def parse_result_types(parser: Parser) -> list[Attribute]:
    if not parser.parse_optional_punctuation("->"):
        return []
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def parse_block(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    """Parse a region that has a block even if it is empty."""
    region = parser.parse_region(arguments or None)
    return region if region.blocks else Region(Block())


@cache
def is_pure(kind: type[Operation]) -> bool:
    return kind.has_trait(Pure)


@cache
def option_kinds(op_type: type[Op]) -> dict[str, type[Option[Any]]]:
    properties = op_type.get_irdl_definition().properties
    return {
        name: definition.constr.attr
        for name, definition in properties.items()
        if isinstance(definition.constr, BaseAttr) and issubclass(definition.constr.attr, Option)
    }
