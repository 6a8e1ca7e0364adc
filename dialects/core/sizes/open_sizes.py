"""Which open sizes an operation mentions, and which it defines from the data.

A size is not an SSA value, so use lists do not show which operations depend on it. A pass that
moves or erases operations asks here instead.
"""

from __future__ import annotations

from typing import Any

from xdsl.ir import Operation, SSAValue

from ..attributes import Option, Sizes
from ..linking import walk
from ..operation import Op
from ..types.values import is_buffer, spec_of
from .expr import Expr


def defined_sizes(op: Operation) -> tuple[str, ...]:
    """The sizes that an operation gives a value, for what follows it."""
    return op.defined_sizes if isinstance(op, Op) else ()


def data_sizes(scope: Operation) -> tuple[str, ...]:
    """The names of all sizes that operations in `scope` define, in order."""
    return tuple(dict.fromkeys(name for op in walk(scope) for name in defined_sizes(op)))


def mentioned_sizes(op: Operation) -> set[str]:
    """The symbols in an operation and in those inside it."""
    return set().union(*map(own_sizes, walk(op))) if op.regions else own_sizes(op)


def own_sizes(op: Operation) -> set[str]:
    """The symbols in its options, and in the types of what it uses and defines."""
    attributes = (*op.properties.values(), *op.attributes.values())
    values = (*op.operands, *values_of(op))
    if not isinstance(op, Op):  # Another dialect may have types that Braze cannot describe.
        values = [
            x
            for x in values
            if is_buffer(x) or isinstance(getattr(x.type, "encoding", None), Sizes)
        ]
    pending: list[Any] = [spec_of(value).shape for value in values]
    pending += [attribute.data for attribute in attributes if isinstance(attribute, Option)]
    found: set[str] = set()
    while pending:
        item = pending.pop()
        if isinstance(item, Expr):
            found |= item.symbols
        elif isinstance(item, tuple):
            pending += item
    return found


def values_of(op: Operation) -> tuple[SSAValue, ...]:
    """Its results, and the arguments of its regions."""
    if not op.regions:
        return op.results
    return (
        *op.results,
        *[value for region in op.regions for block in region.blocks for value in block.args],
    )
