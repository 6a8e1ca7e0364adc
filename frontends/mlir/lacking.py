"""One error for all the upstream operations of a text that Braze lacks."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr

from ...dialects.core.locations import LocatedError

# An operation may be used in every layer of a model.
_LISTED_LINES = 5


def refuse_lacking(filename: str, uses: Iterable[tuple[str, int, int]]) -> None:
    """Raise the error if there are any uses. Each is a name, a line and a column."""
    ordered = sorted(uses, key=lambda use: use[1:])
    if not ordered:
        return
    lines: dict[str, dict[int, None]] = {}
    for name, line, _ in ordered:
        lines.setdefault(name, {})[line] = None
    listed = ", ".join(f"{name} ({_describe(list(each))})" for name, each in lines.items())
    _, line, column = ordered[0]
    place = FileLineColLoc(StringAttr(filename), IntAttr(line), IntAttr(column))
    what = "this operation" if len(lines) == 1 else f"these {len(lines)} operations"
    raise LocatedError(place, f"Braze does not support {what}: {listed}")


def _describe(lines: list[int]) -> str:
    more = f" and {len(lines) - _LISTED_LINES} more" if len(lines) > _LISTED_LINES else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_LISTED_LINES]))}{more}"
