"""`--verify-diagnostics`: matching an error against `// expected-error @+1 {{text}}` comments."""

from __future__ import annotations

import re
from typing import NamedTuple

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr

from ...dialects.locations import LocatedError
from ...dialects.text import is_blank
from ...errors import BrazeError

_COMMENT = re.compile(r"//\s*(expected-error)")
_EXPECTATION = re.compile(r"\s*(?:@([+-]\d+|above|below|unknown))?\s*\{\{(.*)\}\}")


class _Expectation(NamedTuple):
    comment: FileLineColLoc
    line: int | None
    """`None` for an error that has no line."""
    text: str


def mismatches(source: str, filename: str, error: BrazeError | None) -> list[BrazeError]:
    """The error if no comment expects it, and a complaint for each comment left unmatched."""
    expected = _expectations(source, filename)
    problems: list[BrazeError] = []
    if error is not None:
        if match := next((each for each in expected if _matches(each, error)), None):
            expected.remove(match)
        else:
            problems.append(error)
    return problems + [
        LocatedError(each.comment, f'the expected error "{each.text}" was not produced')
        for each in expected
    ]


def _matches(expectation: _Expectation, error: BrazeError) -> bool:
    line, reason = None, str(error)
    if isinstance(error, LocatedError) and isinstance(error.location, FileLineColLoc):
        line, reason = error.location.line.data, error.reason
    return expectation.line == line and expectation.text in reason


def _expectations(source: str, filename: str) -> list[_Expectation]:
    lines = dict(enumerate(source.split("\n"), 1))
    found: list[_Expectation] = []
    for number, line in lines.items():
        if comment := _COMMENT.search(line):
            column = IntAttr(comment.start(1) + 1)
            place = FileLineColLoc(StringAttr(filename), IntAttr(number), column)
            if (match := _EXPECTATION.match(line, comment.end())) is None:
                raise LocatedError(place, "write it as: expected-error @+1 {{part of the message}}")
            found.append(_Expectation(place, _designated(match[1], number, lines), match[2]))
    return found


def _designated(designator: str | None, number: int, lines: dict[int, str]) -> int | None:
    if designator == "unknown":
        return None
    if designator not in ("above", "below"):
        return number + int(designator or 0)
    while number in lines:
        number += 1 if designator == "below" else -1
        if not is_blank(lines.get(number, "")):
            break
    return number
