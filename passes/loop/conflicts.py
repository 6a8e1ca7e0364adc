"""The memory that a call touches, and whether two calls could disturb each other."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...dialects import loop
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.expr_syntax import slot_names
from ...dialects.core.types.values import spec_of
from ...dialects.loop.views import whole_of
from ...dialects.targets.target import CACHE_LINE_BYTES
from .plan_memory import cache_lines

# Each call is compared with the uses since the last barrier. Beyond this many they count as
# touching everything, which keeps the pass linear and costs one barrier in dozens of kernels.
_MAX_PENDING = 64


class Extent(NamedTuple):
    """A range of addresses. A buffer outside the memory plan is a `space` of its own."""

    space: Hashable
    start: Size = 0
    stop: Size = 1

    def overlaps(self, other: Extent) -> bool:
        if self.space != other.space:
            return _EVERYTHING in (self, other)
        return not (
            expr.is_at_most(self.stop, other.start) or expr.is_at_most(other.stop, self.start)
        )


_EVERYTHING = Extent(object())
_ARENA = object()


class BufferUse(NamedTuple):
    extent: Extent
    """All of the buffer."""
    view: loop.ViewOp | None
    """The part that is touched, as long as the counters that it depends on stay as they are."""
    writes: bool
    is_parallel: bool

    def conflicts_with(self, other: BufferUse) -> bool:
        return (
            (self.writes or other.writes)
            and (self.is_parallel or other.is_parallel)
            and self.extent.overlaps(other.extent)
            and not (self.view and other.view and _are_apart(self.view, other.view))
        )


def uses_of_call(call: loop.CallOp, written: Sequence[bool], is_parallel: bool) -> set[BufferUse]:
    return {
        BufferUse(extent_of(whole_of(buffer)), _view(buffer), writes, is_parallel)
        for buffer, writes in zip(call.buffers, written, strict=True)
        if not isinstance(whole_of(buffer).owner, loop.ConstantOp)
    }


def use_of_read(read: loop.ReadOp) -> BufferUse:
    """Every thread reads it."""
    return BufferUse(extent_of(whole_of(read.buffer)), _view(read.buffer), False, True)


def bounded(uses: set[BufferUse]) -> set[BufferUse]:
    if len(uses) <= _MAX_PENDING:
        return uses
    return {use._replace(extent=_EVERYTHING, view=None) for use in uses}


def _view(buffer: SSAValue) -> loop.ViewOp | None:
    return buffer.owner if isinstance(buffer.owner, loop.ViewOp) else None


def extent_of(buffer: SSAValue) -> Extent:
    owner = buffer.owner
    if isinstance(owner, loop.AllocOp) and owner.offset is not None:
        arena, start = (_ARENA, owner.memory_space), owner.offset.data
        return Extent(arena, start, start + cache_lines(owner) * CACHE_LINE_BYTES)
    return Extent(owner.symbol.data if isinstance(owner, loop.GlobalOp) else buffer)


def _are_apart(a: loop.ViewOp, b: loop.ViewOp) -> bool:
    """Whether two views of one buffer never overlap in the same iteration.

    A loop's carried value swaps between two halves of a buffer, so even and odd iterations are
    checked separately.
    """
    if tuple(a.operands) != tuple(b.operands) or len(a.indices) > 1:
        return False
    return not any(_part(a, parity).overlaps(_part(b, parity)) for parity in (0, 1))


def _part(view: loop.ViewOp, parity: int) -> Extent:
    counters = {name: expr.variable(name) * 2 + parity for name in slot_names(len(view.indices))}
    start = expr.substitute(view.offset.data, counters)
    return Extent(view.buffer, start, start + spec_of(view.result).size)
