"""Figures as Markdown."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .results import is_failure

MISSING = "n/a"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Names on the left, and figures aligned to the right."""
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def cell(figures: dict[str, Any], key: str, show: Callable[[Any], str]) -> str:
    if "error" in figures:
        return "failed" if is_failure(figures) else MISSING
    return show(figures[key])


def duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    value = seconds * scale
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"


def quotient(above: dict[str, Any], below: dict[str, Any], key: str) -> float | None:
    return above[key] / below[key] if key in above and key in below else None


def ratio(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}"


def fill(page: str, name: str, text: str) -> str:
    """Replace what lies between `<!-- name -->` and `<!-- end -->`."""
    block = re.search(rf"<!-- {re.escape(name)} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if not block:
        raise ValueError(f"the page has no <!-- {name} --> ... <!-- end -->")
    return page[: block.start(1)] + (text and f"\n{text}\n\n") + page[block.end(1) :]
