"""The list of passes in `--help`, from their docstrings."""

from __future__ import annotations

import ast
import inspect
import textwrap
from dataclasses import MISSING
from itertools import pairwise

from ...passes.registry import find_pass, pass_names
from ...passes.rewriting.options import options_of, value_text

_FLAG_COLUMNS, _COLUMNS = 28, 100


def describe_passes() -> str:
    lines: list[str] = []
    for name in pass_names():
        kind = find_pass(name)
        lines.append(_entry(f"  --{name}", kind.__doc__ or ""))
        meanings = field_docstrings(kind)
        for key, option in options_of(kind).items():
            example = "VALUE" if option.default in (MISSING, None) else value_text(option.default)
            flag = f"--{key}" if option.is_flag else f"--{key}={example}"
            lines.append(_entry(f"    {flag}", meanings.get(option.field, "")))
    return "\n".join(lines) + "\n"


def _entry(flag: str, docstring: str) -> str:
    summary = " ".join(docstring.strip().partition("\n\n")[0].split())
    first, rest = f"{flag} ".ljust(_FLAG_COLUMNS), " " * _FLAG_COLUMNS
    return textwrap.fill(summary, _COLUMNS, initial_indent=first, subsequent_indent=rest) or flag


def field_docstrings(kind: type) -> dict[str, str]:
    """Python drops the string after a field, so it is read from the source."""
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    except (OSError, TypeError, SyntaxError):  # a class that a function made has no source
        return {}
    found: dict[str, str] = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(ast.Constant(str(meaning))):
                found[field] = meaning
    return found
