"""xDSL's parser, made to record positions, keep names and run in linear time."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any, NoReturn

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NoneAttr,
    StringAttr,
    UnknownLoc,
    UnregisteredOp,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue, TypeAttribute
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from ...graph import ConstantOp
from ..types.dense import parse_dense
from ..types.literal import LiteralAttr
from ..types.values import is_buffer
from ..verification.verify import MAX_NESTING, check_version

# The spellings of a type whose end can be found without parsing it.
_PLAIN_TYPE = re.compile(
    r'(?:tensor|vector|!loop\.buffer)<[^<>"/]*(?:<[^<>"/]*>)?>|(?:u?i|b?f)\d+(?![\w$.])'
)


class Lines:
    """Turns positions in a text into locations."""

    def __init__(self, text: str, filename: str) -> None:
        self.filename = filename
        self._filename = StringAttr(filename.encode(errors="replace").decode())
        self._starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def locate(self, position: int) -> FileLineColLoc:
        line = bisect_right(self._starts, position)
        column = position - self._starts[line - 1] + 1
        return FileLineColLoc(self._filename, IntAttr(line), IntAttr(column))


@cache
def _unknown(kind: type[UnregisteredOp]) -> type[Operation]:
    """xDSL gives an unregistered operation every trait, so passes would take it to be pure."""
    return type(kind.__name__, (kind,), {"has_trait": classmethod(lambda *_, **__: False)})


class _Lexer(MLIRLexer):
    # xDSL's own pattern takes exponential time over a string that does not end.
    _unescaped_characters_regex = re.compile(
        MLIRLexer._unescaped_characters_regex.pattern.replace("]+", "]++")
    )

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        """xDSL prints "é" with escapes, and would read that back as bytes instead of a string."""
        token = super()._lex_string_literal(start_pos)
        if token.kind is MLIRTokenKind.BYTES_LIT:
            with suppress(UnicodeDecodeError):
                StringLiteral.from_span(token.span).bytes_contents.decode()
                return Token(MLIRTokenKind.STRING_LIT, token.span)
        return token


class BrazeParser(Parser):
    """A region is one block, and a value is defined before it is used."""

    def __init__(self, context: Context, text: str, lines: Lines) -> None:
        super().__init__(context, text, lines.filename)
        self._parser_state.lexer = _Lexer(self.lexer.input)
        self._resume_from(0)
        self._text = text
        self._lines = lines
        self._types: dict[str, TypeAttribute] = {}
        self._argument_names: dict[SSAValue, str] = {}
        self._name_position = 0
        self._depth = 0
        self._is_in_constant = False

    def parse_operation(self) -> Operation:
        start = self.pos
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            op.location = self._lines.locate(start)
        if isinstance(op, FuncOp):
            self._record_input_names(op)
        return op

    def parse_optional_type(self) -> TypeAttribute | None:
        """Types are most of the cost of parsing, and a module has few different ones."""
        spelling = _PLAIN_TYPE.match(self._text, self.pos)
        if spelling is None:
            return super().parse_optional_type()
        if (type_ := self._types.get(spelling[0])) is not None:
            self._resume_from(spelling.end())
        elif (type_ := super().parse_optional_type()) is not None:
            self._types[spelling[0]] = type_
        return type_

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        """xDSL copies the table of all values for each region, which is quadratic."""
        if self.parse_optional_punctuation("{") is None:
            return None
        if arguments is None and self.parse_optional_punctuation("}"):
            return Region()
        if self._depth > MAX_NESTING:
            self.raise_error(f"regions nest more than {MAX_NESTING} deep")
        values_outside = len(self.ssa_values)
        self._depth += 1
        block = self._open_block(self._parse_label() if arguments is None else arguments)
        self._parse_block_body(block)
        if self._current_token.kind == MLIRTokenKind.CARET_IDENT:
            self.raise_error("a region has only one block")
        if self.parse_optional_punctuation("}") is None:
            self.raise_error("expected an operation or '}'")
        self._depth -= 1
        while len(self.ssa_values) > values_outside:
            self.ssa_values.popitem()
        return Region(block)

    def parse_optional_operand(self, type: Any = None) -> Any:
        """Braze's syntax leaves operand types out, which makes xDSL warn."""
        if (operand := self.parse_optional_unresolved_operand()) is None:
            return None
        return self.resolve_operand(operand, type)

    def parse_operand(self, type: Any = None, *, msg: str = "expected an operand") -> Any:
        return self.resolve_operand(self.parse_unresolved_operand(msg), type)

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        values = self.ssa_values.get(operand.operand_name, ())
        if operand.index >= len(values):
            number = f"#{operand.index}" if operand.index else ""
            self.raise_error(f"{operand.span.text}{number} is not defined here", operand.span)
        return values[operand.index] if type is None else super().resolve_operand(operand, type)

    def _parse_location(self) -> LocationAttr:
        """xDSL does not read the metadata in `fused<"CSE">[...]`, though it prints it."""
        if self.parse_optional_keyword("fused") is None:
            return super()._parse_location()
        metadata: Attribute = NoneAttr()
        if self.parse_optional_punctuation("<"):
            metadata = self.parse_attribute()
            self.parse_punctuation(">")
        parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
        return FusedLoc(tuple(parts), metadata)

    def _parse_label(self) -> list[Parser.Argument]:
        """`^bb0(%a: type):`, with which the generic form gives a block its arguments."""
        if self._parse_optional_token(MLIRTokenKind.CARET_IDENT) is None:
            return []
        parse_list = self.parse_optional_comma_separated_list
        arguments = parse_list(self.Delimiter.PAREN, self.parse_argument)
        self.parse_punctuation(":")
        return arguments or []

    def _open_block(self, arguments: Sequence[Parser.Argument]) -> Block:
        block = Block(arg_types=[argument.type for argument in arguments])
        for value, argument in zip(block.args, arguments, strict=True):
            self._argument_names[value] = argument.name.text[1:]
            self._register_ssa_definition(argument.name.text[1:], [value], argument.name)
        return block

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span) -> None:
        super()._register_ssa_definition(name, values, span)
        if len(values) == 1 and not name.isdigit():
            values[0]._name = name  # the setter of `name_hint` would turn x_1 into x

    def _record_input_names(self, function: FuncOp) -> None:
        """Inputs go by their SSA names. Write down any that a copy of the function would lose."""
        if "inputs" in function.attributes or len(function.regions) != 1:
            return
        arguments = [argument for block in function.body.blocks for argument in block.args]
        names = [self._argument_names[argument] for argument in arguments]
        outputs = function.attributes.get("outputs")
        if isinstance(outputs, ArrayAttr) and any(map(is_buffer, arguments)):
            names = names[: len(names) - len(outputs)]
        if any(re.fullmatch(r"(.*_)?\d+", name) for name in names):
            function.attributes["inputs"] = ArrayAttr(map(StringAttr, names))

    def _parse_op_result_list(self) -> list[tuple[Span, int]]:
        results = super()._parse_op_result_list()
        self._name_position = self.pos
        return results

    def _get_op_by_name(self, name: str) -> type[Operation]:
        stack = self._parser_state.dialect_stack
        kind = self.ctx.get_optional_op(name, dialect_stack=stack)
        if kind is not None and issubclass(kind, UnregisteredOp):
            dialect = name.partition(".")[0]
            is_generic = self._text[self._name_position] == '"'
            kind = (
                _unknown(kind)
                if is_generic and self.ctx.get_optional_dialect(dialect) is None
                else None
            )
        if kind is None and name == "arith.constant":
            kind = ConstantOp
        self._is_in_constant = kind is ConstantOp
        if kind is not None:
            return kind
        close = get_close_matches(name, [op.name for op in self.ctx.loaded_ops], 1, 0.8)
        advice = f"; did you mean {close[0]}?" if close else ""
        self.raise_error(f"unknown operation {name}{advice}", self._name_position)

    def _parse_attribute_entry(self) -> tuple[str, Attribute]:
        """The version is checked at once, as newer syntax may follow it."""
        start = self.pos
        key, value = super()._parse_attribute_entry()
        if key == "braze.version":
            check_version(value, self._lines.locate(start))
        return key, value

    def _parse_builtin_dense_attr(self) -> Any:
        """A constant's value. Any other dense attribute stays xDSL's, but keeps its bits."""
        literal, type_ = parse_dense(self)
        if self._is_in_constant:
            return LiteralAttr(literal)
        data = np.broadcast_to(literal.array, math.prod(type_.get_shape())).tobytes()
        return DenseIntOrFPElementsAttr(type_, BytesAttr(data))

    def _parse_builtin_dense_resource_attr(self) -> NoReturn:
        # xDSL keeps resources for the whole process, and a second parse drops their data.
        self.raise_error('dense_resource is not supported; write f32 file("weights.bin", ...)')

    def _parse_file_metadata_dictionary(self) -> NoReturn:
        self.raise_error("resources in {-# ... #-} are not supported")
