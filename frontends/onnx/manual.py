"""The manual's table of operators."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from itertools import groupby

from onnx import defs

from . import contrib
from .table import NEWEST_OPSET, OLDEST_OPSET, Definition, definition

_INTRODUCTION = """\
# ONNX operators

`make reference` writes this page from the importer's own table. [ONNX models](../guide/onnx.md)
says what
holds for all of them. An operator is imported by a converter of Braze's, or by expanding the
function body that ONNX defines it as; that needs each operator in the body.
"""


def operators_page() -> str:
    names: dict[str, set[str]] = {}
    for schema in (*defs.get_all_schemas_with_history(), *contrib.SCHEMAS.values()):
        names.setdefault(schema.domain, set()).add(schema.name)
    sections = [_section(domain, sorted(names[domain])) for domain in sorted(names)]
    return "\n".join([_INTRODUCTION, *sections])


def _section(domain: str, names: list[str]) -> str:
    newest = min(defs.C.schema_version_map().get(domain, (1, 1))[1], NEWEST_OPSET)
    opsets = range(1 if domain else OLDEST_OPSET, newest + 1)
    rows = {name: list(_rows(domain, name, opsets)) for name in names}
    paragraphs = [f"## {domain or 'ai.onnx'}"]
    if lines := [row for name in names for row in rows[name]]:
        header = ["| Operator | Opsets | Imported by | Limits |", "|---|---|---|---|"]
        paragraphs.append("\n".join(header + lines))
    if missing := [name for name in names if not rows[name]]:
        paragraphs.append(f"Not supported: {', '.join(missing)}.")
    return "\n\n".join(paragraphs) + "\n"


def _rows(domain: str, name: str, opsets: range) -> Iterator[str]:
    for cells, run in groupby(opsets, lambda opset: _cells(definition(name, opset, domain))):
        first, *others = run
        if cells:
            yield f"| {name} | {first}{f'-{others[-1]}' if others else ''} | {cells} |"


def _cells(found: Definition | None) -> str:
    if found is None:
        return ""
    if found.converter is None:
        return "function body | "
    _, _, limits = (inspect.getdoc(found.converter) or "").partition("Limits:")
    first_paragraph = limits.partition("\n\n")[0]
    return f"converter | {' '.join(first_paragraph.split())}"
