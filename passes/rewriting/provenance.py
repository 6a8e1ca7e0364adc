"""Handing the locations of erased operations to those that do their work.

    %0 = graph.matmul %x, %w    loc("dense")
    %y = graph.mul %0, %scale   loc("norm")

becomes

    %0 = graph.mul %w, %scale   loc("norm")
    %y = graph.matmul %x, %0    loc(fused["dense", "norm"])

An erased operation was folded in if it lay between what the new ones read and what they replace.
Any other was only left without a use, and its location goes with it. A folded operation's heirs are
the new ones of its own kind, or else those that read what it read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Operation

from ...dialects.core.locations import fused


def merge_locations(kept: Operation, twin: Operation) -> None:
    """`kept` stands for an equal operation from now on, and so does each one inside it."""
    for own, other in zip(kept.walk(), twin.walk(), strict=False):
        own.location = fused(own.location, other.location)


def inherit_locations(erased: Sequence[Operation], new: Iterable[Operation]) -> None:
    """`erased` has each operation before its users."""
    heirs = [inner for op in new if op.parent for inner in op.walk()]
    kinds, between = set(map(type, heirs)), {value for op in heirs for value in op.operands}
    folded: dict[type[Operation] | None, list[LocationAttr]] = defaultdict(list)
    inputs = {value for op in erased for value in op.operands}
    for op in erased:
        kind = type(op) if type(op) in kinds else None
        if not between.isdisjoint(op.operands):
            between.update(op.results)
            folded[kind].append(op.location)
        elif kind and not op.operands:  # Many may share a constant, so only a constant inherits.
            folded[kind].append(op.location)
    bequests = {kind: fused(*locations) for kind, locations in folded.items()}
    for op in heirs:
        if type(op) in bequests:
            op.location = fused(bequests[type(op)], op.location)
        if None in bequests and not inputs.isdisjoint(op.operands):
            op.location = fused(op.location, bequests[None])
