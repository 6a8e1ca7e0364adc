"""Reading expressions, and expressions over an operation's operands.

An attribute cannot refer to an SSA value, so the variable `_n` (a slot) stands for the n-th
index operand of the operation. Custom syntax shows the value itself: `%x[%i * 768 + %j]`.

`let(#0 = a, #1 = b, body)` names the parts of a long expression. `i floordiv extent(@n - 2)`
promises that the divisor is not negative; without `extent`, it may have either sign.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from xdsl.ir import SSAValue
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

from . import expr
from .expr import Expr, Size


@cache
def slot(number: int) -> Expr:
    return expr.variable(f"_{number}")


def slot_names(count: int) -> list[str]:
    return [f"_{number}" for number in range(count)]


def parse_size(parser: AttrParser, operand: Callable[[], Size | None] = lambda: None) -> Size:
    return _SizeParser(parser, operand).sum()


class _SizeParser:
    def __init__(self, parser: AttrParser, operand: Callable[[], Size | None]) -> None:
        self.parser = parser
        self.operand = operand
        self.named: dict[str, Size] = {}
        """What each `#0` of a `let` stands for."""

    def sum(self) -> Size:
        terms = [self._term()]
        while True:
            if self.parser.parse_optional_punctuation("+"):
                terms.append(self._term())
            elif self.parser.parse_optional_punctuation("-"):
                terms.append(-self._term())
            else:
                return expr.total(terms)

    def _term(self) -> Size:
        parser, value = self.parser, self._factor()
        while True:
            if parser.parse_optional_punctuation("*"):
                value = value * self._factor()
            elif word := parser.parse_optional_keyword_in(("floordiv", "mod")):
                start, is_extent = parser.pos, self._is_at_call("extent")
                if (divisor := self._factor()) == 0:
                    parser.raise_error("a divisor cannot be 0", start)
                if word == "floordiv":
                    value = (expr.floordiv_extent if is_extent else expr.floordiv)(value, divisor)
                else:
                    value = (expr.mod_extent if is_extent else expr.mod)(value, divisor)
            else:
                return value

    def _factor(self) -> Size:
        parser = self.parser
        if parser.parse_optional_punctuation("-"):
            return -self._factor()
        if parser.parse_optional_punctuation("("):
            inner = self.sum()
            parser.parse_punctuation(")")
            return inner
        if (value := self.operand()) is not None:
            return value
        if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
            return number
        if (name := parser.parse_optional_symbol_name()) is not None:
            return expr.symbol(name.data)
        if token := parser._parse_optional_token(MLIRTokenKind.HASH_IDENT):
            if token.text not in self.named:
                parser.raise_error(f"{token.text} is not defined here", token.span)
            return self.named[token.text]
        if self._is_at_call("let"):
            return self._let()
        word = parser.expect(parser.parse_optional_identifier, "expected a size or an index")
        if word not in ("min", "max"):
            return expr.variable(word)
        with parser.in_parens():
            a = self.sum()
            parser.parse_punctuation(",")
            return expr.FUNCTIONS[word](a, self.sum())

    def _let(self) -> Size:
        """`(#0 = a, #1 = b, body)`"""
        parser, outer = self.parser, self.named
        self.named = dict(outer)
        with parser.in_parens():
            while name := self._take_if_followed_by(MLIRTokenKind.HASH_IDENT, "="):
                parser.parse_punctuation("=")
                self.named[name] = self.sum()
                parser.parse_punctuation(",")
            body = self.sum()
        self.named = outer
        return body

    def _is_at_call(self, word: str) -> bool:
        """Takes the word if `(` follows. Otherwise it is a variable's name."""
        is_word = self.parser._current_token.text == word
        return is_word and bool(self._take_if_followed_by(MLIRTokenKind.BARE_IDENT, "("))

    def _take_if_followed_by(self, kind: MLIRTokenKind, punctuation: str) -> str | None:
        parser, start = self.parser, self.parser._current_token.span.start
        if (token := parser._parse_optional_token(kind)) is None:
            return None
        if parser._current_token.text == punctuation:
            return token.text
        parser._resume_from(start)
        return None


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
