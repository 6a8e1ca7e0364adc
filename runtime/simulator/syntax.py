"""Splits PTX text into variables, functions and statements."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .faults import Fault, SimulationError
from .types import BITS, FLOATS, TYPES, Array, width

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_STATEMENT = re.compile(
    r"""\s*(
      \.(?:version|target|address_size|file|loc)\b[^\n]*  # these end with their line
    | (?:\.\w+\s+)?\.(?:entry|func)\b[^{;]*[{;]
    | [{}]
    | [\w$]+\s*:(?!:)
    | [^;]*;
    | \S.*
    )""",
    re.VERBOSE,
)
_HEADER = re.compile(
    r"(?:\.\w+\s+)?\.(entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?([^{;]*)([{;])"
)
_DECLARATION = re.compile(
    r"((?:\.\w+\s+(?:\d+\s+)?)+)([\w$%]+)\s*((?:\[\d*\])*)\s*(?:=(.*))?", re.S
)
_IGNORED = (".version", ".address_size", ".file", ".loc ", ".loc\t")
SPACES = ("global", "const", "shared", "local", "param")


class Statement(NamedTuple):
    line: int
    text: str

    def error(self, cause: object, kernel: str | None = None) -> SimulationError:
        where = f"kernel {kernel}, " if kernel else ""
        text = " ".join(self.text.split())
        return SimulationError(f"{where}PTX line {self.line}: {cause}\n  {text}")


@dataclass(eq=False)
class Variable:
    name: str
    space: str
    nbytes: int
    initial: Array | None = None
    alignment: int = 1
    is_dynamic: bool = False
    """Whether it is the shared memory whose size the launch gives."""


@dataclass
class Function:
    header: Statement
    name: str
    is_entry: bool
    results: list[Variable]
    parameters: list[Variable]
    thread_limits: dict[str, int]
    """The threads of a block, by `.maxntid` and `.reqntid`."""
    body: list[Statement] = field(default_factory=list)


@dataclass
class Module:
    target: str = "sm_80"
    variables: list[Variable] = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)


def parse(ptx: str) -> Module:
    module = Module()
    statements = _statements(ptx)
    for statement in statements:
        try:
            if target := re.match(r"\.target\s+(sm_\d+[a-z]?)\b", statement.text):
                module.target = target[1]
            elif not (header := _HEADER.fullmatch(statement.text)):
                module.variables.append(variable(statement.text))
            elif header[6] == "{":
                module.functions[header[3]] = _function(statement, header, statements)
        except Fault as fault:
            raise statement.error(fault) from None
    return module


def _statements(ptx: str) -> Iterator[Statement]:
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), ptx).rstrip()
    line, position = 1, 0
    for match in _STATEMENT.finditer(text):
        line += text.count("\n", position, match.start(1))
        position = match.start(1)
        if not match[1].startswith(_IGNORED):
            yield Statement(line, match[1])


def _function(start: Statement, header: re.Match[str], rest: Iterator[Statement]) -> Function:
    results, parameters = (
        [variable(text) for text in (listed or "").split(",") if text.strip()]
        for listed in header.group(2, 4)
    )
    limits = {
        name: math.prod(map(int, re.findall(r"\d+", extents)))
        for name, extents in re.findall(r"\.(maxntid|reqntid)([\d\s,]+)", header[5])
    }
    function = Function(start, header[3], header[1] == "entry", results, parameters, limits)
    depth = 1
    for statement in rest:
        depth += (statement.text == "{") - (statement.text == "}")
        if not depth:
            return function
        function.body.append(statement)
    raise Fault("the function has no closing brace")


def variable(text: str) -> Variable:
    match = _DECLARATION.fullmatch(text.strip().removesuffix(";"))
    words = re.findall(r"\.(\w+)", match[1]) if match else []
    space = next((word for word in words if word in SPACES), None)
    type_ = next((word for word in words if word in TYPES), None)
    if not (match and space and type_):
        raise Fault("expected a declaration")
    count = math.prod(int(extent or 0) for extent in re.findall(r"\[(\d*)\]", match[3]))
    count *= math.prod(int(word[1]) for word in words if word in ("v2", "v4"))
    initial = None
    if space in ("global", "const"):
        listed = [literal(text, type_) for text in re.findall(r"[^\s,{}]+", match[4] or "")]
        count = max(count, len(listed))
        initial = np.array(listed + [0] * (count - len(listed)), BITS[width(type_)])
    aligned = re.search(r"\.align\s+(\d+)", match[1])
    nbytes, alignment = count * TYPES[type_].itemsize, int(aligned[1]) if aligned else 1
    is_dynamic = space == "shared" and "extern" in words and not nbytes
    return Variable(match[2], space, nbytes, initial, alignment, is_dynamic)


def literal(text: str, type_: str) -> int:
    """The bits of a number, as an operand of that type."""
    try:
        if text[:2].lower() in ("0f", "0d"):
            bits = 32 if text[1] in "fF" else 64
            if type_ not in FLOATS or width(type_) == bits:
                return int(text[2:], 16) % (1 << width(type_))
            number = np.array(int(text[2:], 16), BITS[bits]).view(f"float{bits}")
        elif "." in text:
            number = np.array(float(text))
        else:
            digits = text.removesuffix("U")
            integer = int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0)
            return int(integer != 0) if type_ == "pred" else integer % (1 << width(type_))
        return int(number.astype(f"float{width(type_)}").view(BITS[width(type_)]))
    except (ValueError, TypeError, OverflowError):
        raise Fault(f"{text} is neither a declared name nor a .{type_} number") from None
