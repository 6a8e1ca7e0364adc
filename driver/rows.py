"""What an experiment gives: a list of dictionaries that shows itself as a table."""

from __future__ import annotations

from html import escape
from typing import Any

# A schedule, or the sources of a long fused chain, would push the other columns off the screen.
_WIDEST_CELL = 48


class Rows(list[dict[str, Any]]):
    """Each row maps a column's name to a number, a string or `None`.

    `pandas.DataFrame(rows)`, `csv.DictWriter` and `json.dumps` take it as it is.
    """

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Rows(found) if isinstance(found, list) else found

    def __repr__(self) -> str:
        columns = self._columns()
        widths = [max(map(len, cells)) for cells, _ in columns]
        padded = [
            [cell.rjust(width) if is_numeric else cell.ljust(width) for cell in cells]
            for (cells, is_numeric), width in zip(columns, widths, strict=True)
        ]
        lines = ("  ".join(line).rstrip() for line in zip(*padded, strict=True))
        return "\n".join(lines) or "(no rows)"

    def _repr_html_(self) -> str:
        def html(tag: str, text: str, is_numeric: bool) -> str:
            side = "right" if is_numeric else "left"
            return f'<{tag} style="text-align: {side}">{escape(text)}</{tag}>'

        columns = [
            [html("td" if line else "th", cell, is_numeric) for line, cell in enumerate(cells)]
            for cells, is_numeric in self._columns()
        ]
        head, *body = [f"<tr>{''.join(x)}</tr>" for x in zip(*columns, strict=True)] or [""]
        return f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"

    def _columns(self) -> list[tuple[list[str], bool]]:
        """Each column's name and cells, and whether it holds only numbers."""
        names = dict.fromkeys(name for row in self for name in row)
        columns = {name: [row.get(name) for row in self] for name in names}
        return [
            ([str(name), *map(_cell, values)], all(map(_is_number, values)))
            for name, values in columns.items()
        ]


def _is_number(value: object) -> bool:
    return value is None or type(value) in (int, float)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4g}"
    if type(value) is int:
        return f"{value:,}"
    text = " ".join(str(value).split())
    text = text if text.isprintable() else repr(text)  # A name is no code for the terminal.
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..."
