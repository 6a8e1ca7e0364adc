"""Where an operation came from: a place in a file, or a node of a model.

An operation that does the work of several has all their places, as MLIR's `loc(fused["q", "k"])`.
The first is the one that a message names.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
    UnregisteredOp,
)
from xdsl.ir import Operation

from ...errors import BrazeError

T = TypeVar("T")

# A longer fused location is nested in the next one. Copying it would make n merges cost n squared.
_MOST_COPIED = 32
_NONE = NoneAttr()

_names_given: ContextVar[list[str] | None] = ContextVar("names_given", default=None)


def note_name(name: str) -> None:
    """Tell `collecting_names` of a node."""
    if (names := _names_given.get()) is not None:
        names.append(name)


def named(name: str) -> LocationAttr:
    note_name(name)
    return _unverified(NameLoc, desc=_unverified(StringAttr, data=name), location=_NONE)


@contextmanager
def collecting_names() -> Iterator[list[str]]:
    """The nodes that an importer reads meanwhile, with those that it needs no operation for."""
    token = _names_given.set(names := list[str]())
    try:
        yield names
    finally:
        _names_given.reset(token)


def fused(first: LocationAttr, *others: LocationAttr) -> LocationAttr:
    """One location with the places of all of these."""
    if all(each is first for each in others):
        return first
    kept: dict[int, LocationAttr] = {}
    for each in (first, *others):
        if 0 < len(parts := _parts(each)) <= _MOST_COPIED:
            kept.update(zip(map(id, parts), parts, strict=True))
        elif type(each) is not UnknownLoc:
            kept[id(each)] = each
    return _fused(tuple(kept.values())) if kept else first


def places(location: LocationAttr) -> Iterator[LocationAttr]:
    """The locations that were fused into one, in order, or itself."""
    pending, seen = [location], set[int]()
    while pending:
        if id(each := pending.pop()) not in seen:
            seen.add(id(each))
            if parts := _parts(each):
                pending += reversed(parts)
            else:
                yield each


def first_place(location: LocationAttr) -> LocationAttr:
    return next((each for each in places(location) if not isinstance(each, UnknownLoc)), location)


def flattened(location: LocationAttr) -> LocationAttr:
    """As MLIR keeps a fused location: one list, in which nothing is twice."""
    if not isinstance(location, FusedLoc) or not isinstance(location.metadata, NoneAttr):
        return location
    return _fused(tuple(dict.fromkeys(places(location))))


def _fused(parts: tuple[LocationAttr, ...]) -> LocationAttr:
    if len(parts) == 1:
        return parts[0]
    return _unverified(FusedLoc, locations=_unverified(ArrayAttr, data=parts), metadata=_NONE)


def _unverified(kind: type[T], **fields: object) -> T:
    """xDSL's constructors verify each part again, which takes ten times as long."""
    made = object.__new__(kind)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def _parts(location: LocationAttr) -> tuple[LocationAttr, ...]:
    if type(location) is not FusedLoc:
        return ()
    return cast("ArrayAttr[LocationAttr]", location.locations).data


def describe(location: LocationAttr) -> str:
    """`file:line:column`, a node's name, or nothing."""
    location = first_place(location)
    if isinstance(location, CallSiteLoc):
        return describe(cast("LocationAttr", location.callee))
    if isinstance(location, FileLineColLoc):
        return f"{location.filename.data}:{location.line.data}:{location.column.data}"
    return location.desc.data if isinstance(location, NameLoc) else ""


def describe_all(location: LocationAttr) -> list[str]:
    return list(dict.fromkeys(filter(None, map(describe, places(location)))))


class LocatedError(BrazeError):
    """A mistake at a known place. It reads `file:line:column: error: reason`."""

    def __init__(self, location: LocationAttr, reason: str) -> None:
        place = describe(location)
        super().__init__(f"{place}: error: {reason}" if place else reason)
        self.location = first_place(location)
        self.reason = reason

    def __reduce__(self) -> tuple[type[BrazeError], tuple[object, ...]]:
        return BrazeError, self.args


def error_at(op: Operation, reason: str) -> LocatedError:
    name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
    return LocatedError(op.location, f"{name}: {reason}")
