"""Where an operation came from: a place in a file, or a node of a model."""

from __future__ import annotations

from xdsl.dialects.builtin import (
    FileLineColLoc,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnregisteredOp,
)
from xdsl.ir import Operation

from ...errors import BrazeError


def named(name: str) -> LocationAttr:
    return NameLoc(StringAttr(name), NoneAttr())


def describe(location: LocationAttr) -> str:
    """`file:line:column`, a node's name, or nothing."""
    if isinstance(location, FileLineColLoc):
        return f"{location.filename.data}:{location.line.data}:{location.column.data}"
    return location.desc.data if isinstance(location, NameLoc) else ""


class LocatedError(BrazeError):
    """A mistake at a known place. It reads `file:line:column: error: reason`."""

    def __init__(self, location: LocationAttr, reason: str) -> None:
        place = describe(location)
        super().__init__(f"{place}: error: {reason}" if place else reason)
        self.location = location
        self.reason = reason

    def __reduce__(self) -> tuple[type[BrazeError], tuple[object, ...]]:
        return BrazeError, self.args


def error_at(op: Operation, reason: str) -> LocatedError:
    name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
    return LocatedError(op.location, f"{name}: {reason}")
