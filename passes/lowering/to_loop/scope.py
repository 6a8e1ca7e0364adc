"""A block of a lowered function, while it is being filled, and the buffers of its tensors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects import loop
from ....dialects.core.locations import describe, error_at
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.capacity import room_for
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.values import BufferType, spec_of
from ....dialects.loop.indexing import INDEX_TYPE
from ...rewriting.in_place import home_of
from ..destinations import can_write_in_place, placed_operands

Place = Callable[[], SSAValue]
"""Gives a buffer, which is made when it is first needed."""


@dataclass
class Scope:
    """The body of a function, or a region of its control flow."""

    block: Block
    data_sizes: frozenset[str]
    phased: Mapping[str, Callable[[Scope, list[SSAValue], Operation], None]]
    """What writes a call of each kernel that runs in phases."""
    buffers: dict[SSAValue, SSAValue] = field(default_factory=dict[SSAValue, SSAValue])
    carried: dict[SSAValue, SSAValue] = field(default_factory=dict[SSAValue, SSAValue])
    """For each carried block argument, the buffer with both its halves."""
    destinations: dict[SSAValue, Place] = field(default_factory=dict[SSAValue, Place])

    def inner(self, is_counted: bool = False) -> Scope:
        block = Block(arg_types=[INDEX_TYPE] * is_counted)
        for counter in block.args:
            counter.name_hint = "step"
        return replace(self, block=block, destinations={})

    def add(self, op: Operation, origin: Operation) -> Operation:
        op.location = origin.location
        self.block.add_op(op)
        return op

    def call(self, kernel: str, buffers: list[SSAValue], origin: Operation) -> None:
        if kernel in self.phased:
            self.phased[kernel](self, buffers, origin)
        else:
            self.add(loop.CallOp.make(buffers, symbol=kernel), origin)

    def bind(self, value: SSAValue, buffer: SSAValue) -> None:
        self.buffers[value] = buffer
        buffer.name_hint = buffer.name_hint or value.name_hint

    def claim(self, user: Operation, places: Sequence[Place]) -> None:
        """`places` has one for each operand, up to the last that has a destination."""
        for position in placed_operands(user):
            home = home_of(value := user.operands[position], user.parent)
            if home in self.destinations or not can_write_in_place(value, user):
                raise error_at(user, "each result needs a call of its own; run --lower-to-te first")
            self.destinations[home] = places[position]

    def place(
        self, results: Sequence[SSAValue], origin: Operation, boxed: Collection[SSAValue] = ()
    ) -> None:
        """Those that are `boxed` lie in their memory with gaps, and so need all of it."""
        for result in results:
            memory = self.memory_for(result, origin)
            self.bind(result, memory if result in boxed else self.fitted(memory, result, origin))

    def memory_for(self, result: SSAValue, origin: Operation, *others: Spec) -> SSAValue:
        """Its destination, or else a new buffer that has room for it and for these other types."""
        if result in self.destinations:
            return self.destinations[result]()
        return self.allocate(self.room(spec_of(result), *others), origin)

    def allocate(self, spec: Spec, origin: Operation) -> SSAValue:
        return self.add(loop.AllocOp.make([], [BufferType(spec)]), origin).results[0]

    def room(self, *specs: Spec) -> Spec:
        """A type that holds any of these, whatever the data's sizes are."""
        first, *rest = dict.fromkeys(room_for(spec, self.data_sizes) for spec in specs)
        if not rest:
            return first
        return first._replace(shape=(reduce(expr.maximum, [s.size for s in rest], first.size),))

    def fitted(self, buffer: SSAValue, like: SSAValue, origin: Operation) -> SSAValue:
        """The leading part of a buffer that a tensor fills."""
        is_exact = spec_of(buffer).size == spec_of(like).size
        return buffer if is_exact else self.view(buffer, 0, like, origin)

    def view(
        self,
        buffer: SSAValue,
        offset: Size,
        like: SSAValue,
        origin: Operation,
        counter: Sequence[SSAValue] = (),
    ) -> SSAValue:
        """The offset may use one index: `counter`, or by default the block's own."""
        indices = (counter or self.block.args) if expr.variables(offset) else ()
        view = loop.ViewOp.make([buffer, *indices], [buffer_type(like)], offset=offset)
        return self.add(view, origin).results[0]

    def read(self, buffer: SSAValue, origin: Operation) -> SSAValue:
        return self.add(loop.ReadOp.make([buffer], [INDEX_TYPE]), origin).results[0]

    def define(
        self, values: dict[str, Size], origin: Operation, indices: Sequence[SSAValue] = ()
    ) -> None:
        if values:
            self.add(loop.SizeOp.of(values, indices), origin)

    def when(
        self, low: Size, high: Size, body: Scope, origin: Operation, indices: Sequence[SSAValue]
    ) -> None:
        """Run `body` if `low < high`."""
        self.add(loop.IfOp.make(indices, [], [Region(body.block)], low=low, high=high), origin)

    def require(
        self,
        slack: Size,
        message: str,
        origin: Operation,
        indices: Sequence[SSAValue] = (),
        least: Size = 0,
    ) -> None:
        """Stop the run if `slack` is below `least`."""
        place, failure = describe(origin.location), self.inner()
        failure.add(loop.StopOp.make(message=f"{place}: {message}" if place else message), origin)
        self.when(slack, least, failure, origin, indices)


def buffer_type(value: SSAValue) -> BufferType:
    return BufferType(spec_of(value))
