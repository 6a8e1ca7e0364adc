"""IR in colour, for a notebook. It is HTML without a script, and every piece of text is escaped."""

from __future__ import annotations

import html
import re

# A notebook keeps what it shows, and a large model's loop IR has a hundred thousand lines.
_MOST_LINES = 2000

# The tokens are those of `braze view`. Each colour can be read on a light page and on a dark one.
_COLOURS = {
    r'"(?:[^"\\\n]|\\.)*"': "#2e9e53",
    r"%[\w$.-]+": "#3b7fe8",
    r"@[\w$.]+": "#c27410",
    r"(?:tensor|vector|!loop\.buffer)<[^<>\n]*(?:<[^<>\n]*>)?>|\b(?:b?f|u?i)\d+\b": "#7d8696",
    r"\b[a-z]\w*(?:\.\w+)+": "#9a62e0",
    r"(?<![\w.])-?\d[\d.]*(?:e[-+]?\d+)?\b": "#1596ab",
}
_TOKEN = re.compile("|".join(f"({pattern})" for pattern in _COLOURS))
_STYLE = "max-height: 36em; overflow: auto; white-space: pre; line-height: 1.35"


def highlighted(text: str) -> str:
    lines = text.rstrip("\n").split("\n")
    if (hidden := len(lines) - _MOST_LINES) > 0:
        lines[_MOST_LINES:] = [f"... and {hidden} more lines, which print() shows"]
    # Splitting gives the text before each token, and then a place for each kind of token.
    colours, pieces = (None, *_COLOURS.values()), list[str]()
    for number, piece in enumerate(_TOKEN.split("\n".join(lines))):
        if piece:
            colour, safe = colours[number % len(colours)], html.escape(piece)
            pieces.append(f'<span style="color: {colour}">{safe}</span>' if colour else safe)
    # The classes keep MathJax away from a name that has dollars in it.
    return f'<pre class="tex2jax_ignore mathjax_ignore" style="{_STYLE}">{"".join(pieces)}</pre>'


class Highlighted:
    """A notebook shows it as its `repr`, in colour."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return highlighted(repr(self))
