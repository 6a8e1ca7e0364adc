"""The manual's generated pages. `python -m braze.tools.reference docs/reference` writes them."""

from __future__ import annotations

import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING
from pathlib import Path

from xdsl.ir import Dialect
from xdsl.irdl import BaseAttr, IRDLOperation, OptionalDef, PropertyDef, VariadicDef

from ..dialects import graph, loop, scalar, te
from ..dialects.core.extensions import OWN_DIALECTS
from ..dialects.graph.serial import SerialOp
from ..driver.atomic import atomic_write
from ..frontends.onnx.manual import operators_page
from ..passes import schedule
from ..passes.pipelines import LEVELS
from ..passes.registry import find_pass, is_built_in, pass_names
from ..passes.rewriting.options import describe_type, options_of, value_text
from ..passes.schedule.primitives.nest import LoopNest
from .opt.help import field_docstrings

_WRITTEN = "`make reference` writes this page from the source."
_FAMILIES = {graph.Primitive: "A primitive.", graph.Composite: "A composite.", SerialOp: "Serial."}


def dialects_page() -> str:
    dialects = {graph: graph.Graph, scalar: scalar.Scalar, te: te.Te, loop: loop.Loop}
    blocks = [
        "# Dialects",
        f"{_WRITTEN} [The architecture](../internals/architecture.md) says how the dialects fit"
        " together. After a name, `...` means any number and `?` that it may be left out.",
    ]
    for package, dialect in dialects.items():
        blocks += [f"## {dialect.name}", *_prose(package.__doc__), *_operations(dialect)]
    return "\n\n".join(blocks) + "\n"


def passes_page() -> str:
    blocks = [
        "# Passes",
        f"{_WRITTEN} Each pass is a flag of [`opt-tool`](opt-tool.md). The default pipeline runs"
        " these, in this order:",
        _table(
            ("Level", "Passes"),
            [(level, ", ".join(f"[{n}](#{n})" for n in names)) for level, names in LEVELS.items()],
        ),
    ]
    for kind in filter(is_built_in, map(find_pass, pass_names())):
        blocks += [f"## {kind.name}", *_prose(kind.__doc__)]
        meanings = field_docstrings(kind)
        rows = [
            (
                f"`--{key}`",
                describe_type(option.type),
                "" if option.default in (MISSING, "") else f"`{value_text(option.default)}`",
                meanings.get(option.field, ""),
            )
            for key, option in options_of(kind).items()
        ]
        blocks += [_table(("Option", "Value", "Default", "Meaning"), rows)] if rows else []
    return "\n\n".join(blocks) + "\n"


def primitives_page() -> str:
    blocks = [
        "# Schedule primitives",
        f"{_WRITTEN} [Schedules](../guide/schedules.md) says how to use them."
        " All these names are in `braze.passes.schedule`.",
    ]
    for name in schedule.__all__:
        member = getattr(schedule, name)
        blocks += [f"## `{_call(name, member) if inspect.isfunction(member) else name}`"]
        blocks += _prose(member.__doc__)
    for title, kind in (("Questions", LoopNest), ("Primitives", schedule.Schedule)):
        blocks.append(f"## {title}")
        for name, member in vars(kind).items():
            if not name.startswith("_"):
                heading = name if isinstance(member, property) else _call(name, member, skipped=1)
                blocks += [f"### `s.{heading}`", *_prose(member.__doc__)]
    return "\n\n".join(blocks) + "\n"


PAGES: dict[str, Callable[[], str]] = {
    "dialects.md": dialects_page,
    "passes.md": passes_page,
    "primitives.md": primitives_page,
    "operators.md": operators_page,
}


def _call(name: str, function: Callable[..., object], skipped: int = 0) -> str:
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    return f"{name}{inspect.Signature([p.replace(annotation=p.empty) for p in parameters])}"


def _operations(dialect: Dialect) -> Iterator[str]:
    kinds = [kind for kind in dialect.operations if issubclass(kind, IRDLOperation)]
    functions = {kind: each for kind in kinds if (each := getattr(kind, "FUNCTION", None))}
    if dialect is graph.Graph:
        yield "### Elementwise operations"
        yield "Each [scalar function](#scalar) is a primitive too, with numpy's broadcasting."
        yield "```mlir\n%y = graph.add %x, %bias : tensor<16x256xf32>\n```"
    elif functions:
        rows = [(f"`{k.name}`", str(f.arity), f.domain, f.summary) for k, f in functions.items()]
        yield _table(("Function", "Operands", "Their type", "Meaning"), rows)
    for kind in sorted(set(kinds) - functions.keys(), key=lambda kind: kind.name):
        yield from (f"### {kind.name}", *_prose(kind.__doc__))
        if signature := " ".join(_signature(kind)):
            yield signature


def _signature(kind: type[IRDLOperation]) -> Iterator[str]:
    definition = kind.get_irdl_definition()
    yield from (text for family, text in _FAMILIES.items() if issubclass(kind, family))
    groups = {
        "Operands": definition.operands,
        "Options": definition.properties.items(),
        "Results": definition.results,
        "Regions": definition.regions,
    }
    for title, members in groups.items():
        if members:
            yield f"{title}: {', '.join(_member(name, each) for name, each in members)}."


def _member(name: str, definition: object) -> str:
    is_optional, is_variadic = (isinstance(definition, k) for k in (OptionalDef, VariadicDef))
    text = f"`{name}{'?' if is_optional else '...' if is_variadic else ''}`"
    if isinstance(definition, PropertyDef) and isinstance(definition.constr, BaseAttr):
        return f"{text} ({definition.constr.attr.name.rpartition('.')[2]})"
    return text


def _prose(docstring: str | None) -> Iterator[str]:
    """Its paragraphs. One that is indented, or that begins as IR does, is an example."""
    for paragraph in filter(None, inspect.cleandoc(docstring or "").split("\n\n")):
        first = paragraph.split()[0]
        is_ir = first.startswith("%") or first.partition(".")[0] in OWN_DIALECTS
        if is_ir or paragraph.startswith(" "):
            yield f"```mlir\n{textwrap.dedent(paragraph)}\n```"
        else:
            yield paragraph


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (header, *cells)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    for filename, page in PAGES.items():
        with atomic_write(str(Path(sys.argv[1], filename))) as file:
            file.write(page().encode())
