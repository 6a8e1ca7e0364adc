"""Constant data. xDSL's dense attribute loses infinities, NaNs and `-0.0` in text, and copies."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..attributes import Option, with_decimal_point
from .dtypes import DType
from .file_span import LOST, FileSpan
from .files import mapped
from .values import parse_dtype

Array: TypeAlias = np.ndarray[Any, Any]

# Up to this many elements print as numbers and compare by value. Larger data prints as hex and
# compares by identity, so that no pass spends time that depends on the size of the weights.
INLINE_ELEMENTS = 256

ELIDED = "dense_resource<__elided__>"
"""What MLIR prints for data that it leaves out."""
WAS_ELIDED = "this constant's data was left out when it was printed"


@dataclass(frozen=True, eq=False)
class Literal:
    """A flat, read-only run of elements. A single element stands for a tensor full of it."""

    dtype: DType
    source: Array | FileSpan

    @staticmethod
    def of(values: Any, dtype: DType | None = None) -> Literal:
        """From a number or an array, which must not be written afterwards."""
        array = np.asarray(values, dtype and dtype.numpy).reshape(-1)
        if (
            1 < array.size <= INLINE_ELEMENTS
            and array.tobytes() == array[:1].tobytes() * array.size
        ):
            array = array[:1]
        array = np.ascontiguousarray(array).view()
        array.flags.writeable = False
        return Literal(DType.of(array.dtype), array)

    @property
    def size(self) -> int:
        return self.source.elements if isinstance(self.source, FileSpan) else self.source.size

    @property
    def array(self) -> Array:
        """The elements. Those in a file are mapped: they may be unaligned, and must not be kept."""
        if not isinstance(span := self.source, FileSpan):
            return span
        if not span.elements:  # An empty file cannot be mapped.
            return np.empty(0, self.dtype.numpy)
        with span.reading(self.dtype.itemsize) as (path, _):
            return np.frombuffer(mapped(path), self.dtype.numpy, span.elements, span.offset)

    def copy_into(self, memory: Array) -> None:
        """Fill an array of bytes with the elements. Those in a file are read, and not mapped."""
        if not isinstance(span := self.source, FileSpan):
            memory[:] = span.view(np.uint8)
            return
        with span.reading(self.dtype.itemsize) as (path, _), open(path, "rb") as file:
            file.seek(span.offset)
            file.readinto(memory.data)

    @cached_property
    def _key(self) -> object:
        if isinstance(self.source, FileSpan):
            return self.dtype, self.source
        return self.dtype, self.source.tobytes() if self.size <= INLINE_ELEMENTS else id(
            self.source
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


@irdl_attr_definition
class LiteralAttr(Option[Literal]):
    """An element type, then `0.5`, `[1, 2]`, `bytes("0000803F")` or `file("w.bin", ...)`."""

    name = "braze.literal"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Literal:
        dtype = parse_dtype(parser)
        if parser.parse_optional_keyword("dense_resource"):
            parser.raise_error(WAS_ELIDED)
        if parser.parse_optional_keyword("file"):
            with parser.in_parens():
                return Literal(dtype, _parse_span(parser))
        if parser.parse_optional_keyword("bytes"):
            start = parser.pos
            with parser.in_parens():
                digits = parser.parse_str_literal()
            try:
                return Literal.of(np.frombuffer(bytes.fromhex(digits), dtype.numpy))
            except ValueError:
                parser.raise_error(f"expected whole {dtype} elements in hexadecimal", start)
        values = parser.parse_optional_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: _parse_element(parser, dtype)
        )
        return Literal.of(_parse_element(parser, dtype) if values is None else values, dtype)

    def print_bare(self, printer: Printer) -> None:
        literal = self.data
        printer.print_string(f"{literal.dtype} ")
        if take := getattr(printer, "take_literal", None):
            take(literal)
        elif isinstance(literal.source, FileSpan):
            _print_span(printer, literal.source, literal.dtype)
        elif (limit := getattr(printer, "elide_above", None)) is not None and literal.size > max(
            limit, 1
        ):
            printer.print_string(ELIDED)
        elif literal.size > INLINE_ELEMENTS:
            printer.print_string(f'bytes("{literal.array.tobytes().hex().upper()}")')
        else:
            text = ", ".join(element_text(value, literal.dtype) for value in literal.array)
            printer.print_string(text if literal.size == 1 else f"[{text}]")


def read_into_memory(scope: Operation) -> None:
    """Replace the references to files by their data, so that the files may change."""
    for op in scope.walk():
        value = op.properties.get("value")
        if isinstance(value, LiteralAttr) and isinstance(value.data.source, FileSpan):
            memory = np.empty(value.data.size, value.data.dtype.numpy)
            value.data.copy_into(memory.view(np.uint8))
            memory.flags.writeable = False
            op.properties["value"] = LiteralAttr(Literal(value.data.dtype, memory))


def _print_span(printer: Printer, span: FileSpan, dtype: DType) -> None:
    with printer.delimited("file(", ")"):
        printer.print_string_literal(span.path)
        printer.print_string(f", offset = {span.offset}, count = {span.elements}")
        if span.stamp or span.crc32 is not None:
            crc32 = span.checksum(dtype.itemsize)
            printer.print_string(", crc32 = " + ("lost" if crc32 is None else f"0x{crc32:08X}"))


def _parse_span(parser: AttrParser) -> FileSpan:
    path = parser.parse_str_literal()
    span = FileSpan(path, _parse_field(parser, "offset"), _parse_field(parser, "count"))
    if not parser.parse_optional_punctuation(","):
        return span
    parser.parse_keyword("crc32")
    parser.parse_punctuation("=")
    if parser.parse_optional_keyword("lost"):
        return span._replace(stamp=LOST)
    crc32 = parser.parse_integer(allow_boolean=False, allow_negative=False)
    folder = os.path.dirname(os.path.realpath(parser.lexer.input.name))
    return span._replace(crc32=crc32, text_folder=folder)


def _parse_field(parser: AttrParser, name: str) -> int:
    parser.parse_punctuation(",")
    parser.parse_keyword(name)
    parser.parse_punctuation("=")
    return parser.parse_integer(allow_boolean=False, allow_negative=False)


def _parse_element(parser: AttrParser, dtype: DType) -> Any:
    start = parser.pos
    if dtype is DType.BOOL:
        return parser.parse_boolean()
    if dtype.is_integer:
        number = parser.parse_integer(allow_boolean=False)
        if not dtype.limits[0] <= number <= dtype.limits[1]:
            parser.raise_error(f"{number} does not fit in {dtype}", start)
        return number
    if parser.parse_optional_keyword("bits"):
        with parser.in_parens():
            bits = parser.parse_integer(allow_boolean=False, allow_negative=False)
        if bits >> dtype.bits:
            parser.raise_error(f"too many bits for {dtype}", start)
        return np.frombuffer(bits.to_bytes(dtype.itemsize, "little"), dtype.numpy)[0]
    sign = -1.0 if parser.parse_optional_punctuation("-") else 1.0
    value = float(parser.parse_optional_keyword_in(("inf", "nan")) or parser.parse_number())
    with np.errstate(over="ignore"):
        return dtype.numpy.type(sign * value)


def element_text(value: Any, dtype: DType) -> str:
    if not dtype.is_float:
        return str(value).lower()
    # The shortest spelling that reads back with the same bits.
    for text in (str(value), repr(float(value))):
        if dtype.numpy.type(float(text)).tobytes() == value.tobytes():
            return with_decimal_point(text)
    return f"bits(0x{int.from_bytes(value.tobytes(), 'little'):X})"
