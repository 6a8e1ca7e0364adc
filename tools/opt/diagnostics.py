"""`--verify-diagnostics`: matching what was said against `// expected-error {{text}}` comments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr, UnknownLoc

from ...dialects.core.locations import LocatedError
from ...dialects.core.text import is_blank
from ...errors import BrazeError
from ...passes.rewriting.reporting import Diagnostic

EXPECTATION = re.compile(r"//\s*(expected-(error|warning|remark|note)(-re)?)")
_DETAILS = re.compile(r"\s*(?:@([+-]\d+|above|below|unknown))?\s*\{\{(.*)\}\}")


class _Expectation(NamedTuple):
    comment: FileLineColLoc
    severity: str
    line: int | None
    """`None` for a diagnostic that has no line."""
    text: str
    pattern: re.Pattern[str]

    def matches(self, said: Diagnostic) -> bool:
        line = said.location.line.data if isinstance(said.location, FileLineColLoc) else None
        is_here = (self.severity, self.line) == (said.severity, line)
        return is_here and self.pattern.search(said.text) is not None


def mismatches(
    source: str, filename: str, remarks: Sequence[Diagnostic], error: BrazeError | None
) -> list[BrazeError]:
    """A complaint for each diagnostic that no comment expects, and for each comment left over."""
    expected = _expectations(source, filename)
    complaints: list[tuple[Diagnostic, BrazeError]] = [
        (said, LocatedError(said.location, f"unexpected {said.severity}: {said.text}"))
        for said in remarks
    ]
    if error is not None:
        complaints.append((_as_diagnostic(error), error))
    problems: list[BrazeError] = []
    for said, complaint in complaints:
        if match := next((each for each in expected if each.matches(said)), None):
            expected.remove(match)
        else:
            problems.append(complaint)
    return problems + [
        LocatedError(each.comment, f'the expected {each.severity} "{each.text}" was not produced')
        for each in expected
    ]


def _as_diagnostic(error: BrazeError) -> Diagnostic:
    if isinstance(error, LocatedError) and isinstance(error.location, FileLineColLoc):
        return Diagnostic("error", error.location, error.reason)
    return Diagnostic("error", UnknownLoc(), str(error))


def _expectations(source: str, filename: str) -> list[_Expectation]:
    lines = dict(enumerate(source.split("\n"), 1))
    found: list[_Expectation] = []
    for number, line in lines.items():
        if comment := EXPECTATION.search(line):
            column = IntAttr(comment.start(1) + 1)
            place = FileLineColLoc(StringAttr(filename), IntAttr(number), column)
            if (match := _DETAILS.match(line, comment.end())) is None:
                advice = f"write it as: {comment[1]} @+1 {{{{part of the message}}}}"
                raise LocatedError(place, advice)
            try:
                pattern = _with_regexes(match[2]) if comment[3] else re.compile(re.escape(match[2]))
            except re.error as error:
                raise LocatedError(place, f"invalid regular expression: {error.msg}") from None
            target = _designated(match[1], number, lines)
            found.append(_Expectation(place, comment[2], target, match[2], pattern))
    return found


def _with_regexes(text: str) -> re.Pattern[str]:
    """Plain text, with regular expressions in `{{` and `}}`."""
    pieces = re.split(r"\{\{(.*?)\}\}(?!\})", text)
    return re.compile("".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(pieces)))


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
