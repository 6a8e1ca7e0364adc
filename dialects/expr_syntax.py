"""Reading expressions, and expressions over an operation's operands.

An attribute cannot refer to an SSA value, so the variable `_n` (a slot) stands for the n-th
index operand of the operation. Custom syntax shows the value itself: `%x[%i * 768 + %j]`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from xdsl.ir import SSAValue
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from . import expr
from .expr import Expr, Size


@cache
def slot(number: int) -> Expr:
    return expr.variable(f"_{number}")


def slot_names(count: int) -> list[str]:
    return [f"_{number}" for number in range(count)]


def parse_size(parser: AttrParser, operand: Callable[[], Size | None] = lambda: None) -> Size:
    def factor() -> Size:
        if parser.parse_optional_punctuation("-"):
            return -factor()
        if parser.parse_optional_punctuation("("):
            inner = parse_size(parser, operand)
            parser.parse_punctuation(")")
            return inner
        if (value := operand()) is not None:
            return value
        if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
            return number
        if (name := parser.parse_optional_symbol_name()) is not None:
            return expr.symbol(name.data)
        word = parser.expect(parser.parse_optional_identifier, "expected a size or an index")
        if word not in ("min", "max"):
            return expr.variable(word)
        with parser.in_parens():
            a = parse_size(parser, operand)
            parser.parse_punctuation(",")
            return expr.FUNCTIONS[word](a, parse_size(parser, operand))

    def term() -> Size:
        value = factor()
        while True:
            if parser.parse_optional_punctuation("*"):
                value = value * factor()
            elif word := parser.parse_optional_keyword_in(("floordiv", "mod")):
                start, divisor = parser.pos, factor()
                if isinstance(divisor, int) and divisor <= 0:
                    parser.raise_error("a divisor must be positive", start)
                value = value // divisor if word == "floordiv" else value % divisor
            else:
                return value

    value = term()
    while True:
        if parser.parse_optional_punctuation("+"):
            value = value + term()
        elif parser.parse_optional_punctuation("-"):
            value = value - term()
        else:
            return value


def parse_with_operands(parser: Parser, operands: list[SSAValue]) -> Size:
    """Parse an expression, adding the values that it mentions to `operands`."""

    def operand() -> Size | None:
        if (value := parser.parse_optional_operand()) is None:
            return None
        if value not in operands:
            operands.append(value)
        return slot(operands.index(value))

    return parse_size(parser, operand)


def show_with_operands(printer: Printer, value: Size, operands: Sequence[SSAValue]) -> str:
    """The text of an expression. Its terms go by the values' names, so reprinting is stable."""
    names = [expr.variable(value_name(printer, operand)) for operand in operands]
    return str(expr.substitute(value, dict(zip(slot_names(len(names)), names, strict=True))))


def value_name(printer: Printer, value: SSAValue) -> str:
    """What `printer` calls a value that it has printed."""
    known = printer._ssa_values.get(value)  # xDSL gives a name out only by printing it
    return f"%{known or value.name_hint or 'unknown'}"
