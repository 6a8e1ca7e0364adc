"""Reading and writing IR as text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import StringIO

from xdsl.dialects.builtin import FileLineColLoc, IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation
from xdsl.utils.exceptions import ParseError

from ....errors import BrazeError
from ..locations import LocatedError
from ..program import FORMAT_VERSION
from .parser import BrazeParser, Lines
from .printer import BrazePrinter
from .registry import new_context

# A line can hold megabytes of weights, so a message quotes this much on each side of the caret.
_QUOTED_COLUMNS = 120

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decode(data: bytes, filename: str) -> str:
    """The text of a file, however an editor saved it."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    # Bytes in a legacy encoding do no harm in a comment. Anywhere else the parser refuses them.
    text = data.decode(encoding, "surrogateescape" if encoding == "utf-8" else "replace")
    if "\0" in text.rstrip("\0"):
        raise BrazeError(f"{filename}: this is binary data, not IR in UTF-8 or marked UTF-16")
    return _normalized(text)


def parse_module(text: str, filename: str = "<text>", unregistered: bool = False) -> ModuleOp:
    """Check the syntax alone; `verify_module` checks the rest.

    With `unregistered`, operations of unknown dialects are accepted in the generic form.
    """
    context = new_context()
    context.allow_unregistered = unregistered
    module = parse_with(partial(BrazeParser, context), text, filename)
    module.attributes = {"braze.version": IntegerAttr(FORMAT_VERSION, i64), **module.attributes}
    return module


def parse_with(
    new_parser: Callable[[str, Lines], BrazeParser], text: str, filename: str
) -> ModuleOp:
    text = _normalized(text)
    lines = Lines(text, filename)
    with quoting(text, filename):
        if is_blank(text):
            raise LocatedError(lines.locate(0), "the file is empty: expected a function")
        return _parse(new_parser, text, lines)


def print_ir(
    op: Operation, *, generic: bool = False, locations: bool = False, elide_above: int | None = None
) -> str:
    """Constants with more elements than `elide_above` lose their data, unless it is in a file."""
    stream = StringIO()
    BrazePrinter(stream, generic, locations, elide_above).print_op(op)
    return stream.getvalue() + "\n"


def is_blank(text: str) -> bool:
    """Whether there is nothing but white space and comments."""
    return re.fullmatch(r"(?:\s+|//.*)*+", text) is not None


@contextmanager
def quoting(text: str, filename: str) -> Iterator[None]:
    """Add the line and a caret to the message of an error that points into `text`."""
    try:
        yield
    except LocatedError as error:
        place = error.location
        is_bare = str(error).endswith(error.reason)
        if is_bare and isinstance(place, FileLineColLoc) and place.filename.data == filename:
            error.args = (f"{error}{_excerpt(text, place.line.data, place.column.data)}",)
        raise


def _normalized(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _parse(new_parser: Callable[[str, Lines], BrazeParser], text: str, lines: Lines) -> ModuleOp:
    parser: BrazeParser | None = None
    try:
        parser = new_parser(text, lines)
        return parser.parse_module()
    except LocatedError:
        raise
    except ParseError as error:
        position, reason = error.span.start, error.msg
    except RecursionError:
        position, reason = parser.pos if parser else 0, "this nests too deeply"
    except Exception as error:  # xDSL's constructors refuse bad text with errors of many kinds
        position, reason = parser.pos if parser else 0, str(error) or "this is malformed"
    if reason.startswith("Could not parse entire input"):
        reason = "expected an operation"
    elif reason.startswith("Unexpected character"):  # which may be one that cannot be seen
        reason = f"unexpected character {text[position]!a}"
    if position >= len(text.rstrip()):
        position, reason = len(text.rstrip()), f"the file ends too soon: {reason}"
    raise LocatedError(lines.locate(position), reason)


def _excerpt(text: str, line_number: int, column: int) -> str:
    lines = text.split("\n")
    if not 1 <= line_number <= len(lines) or not lines[line_number - 1].strip():
        return ""
    start = max(column - 1 - _QUOTED_COLUMNS, 0)
    quoted = lines[line_number - 1][start : column + _QUOTED_COLUMNS]
    line = "".join(each if each.isprintable() or each == "\t" else "\ufffd" for each in quoted)
    indent = re.sub(r"[^\t]", " ", line[: column - 1 - start])
    return f"\n{line}\n{indent}^"
