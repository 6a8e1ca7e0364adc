"""Buffers for the tensors of `@main` and `@init`, and loops for their scans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects import expr, graph, loop, program
from ...dialects.dtypes import DType
from ...dialects.expr import Size
from ...dialects.literal import Literal
from ...dialects.locations import error_at
from ...dialects.types import BufferType, scalar_type, spec_of
from ..destinations import can_write_in_place
from ..kernels import storage_of
from .steps import STEP, Halves, slice_offset

Place = Callable[[], SSAValue]
"""Gives a buffer, which is made when it is first needed."""


def lower_function(function: FuncOp) -> FuncOp:
    """A kernel writes a result straight into the caller's buffer, and a global into its place."""
    inputs, outputs = program.signature(function)
    old = function.body.block
    block = Block(arg_types=[BufferType(port.spec) for port in inputs + outputs])
    lowering = _BlockLowering(block)
    for before, after in zip(old.args, block.args, strict=False):
        lowering.bind(before, after)
    lowering.lower(old, [lambda buffer=buffer: buffer for buffer in block.args[len(inputs) :]])
    lowering.add(ReturnOp(), function)
    lowered = FuncOp(function.sym_name.data, (block.arg_types, ()), Region(block))
    lowered.attributes.update(function.attributes)
    lowered.location = function.location
    if inputs or outputs:
        program.set_port_names(lowered, [p.name for p in inputs], [p.name for p in outputs])
    return lowered


class _BlockLowering:
    """Fills the body of a function, or that of a scan's loop."""

    def __init__(self, block: Block, outer: _BlockLowering | None = None) -> None:
        self.block = block
        self.buffers: dict[SSAValue, SSAValue] = outer.buffers if outer else {}
        self.carried: dict[SSAValue, SSAValue] = outer.carried if outer else {}
        """For each carried block argument, the buffer with both its halves."""
        self.destinations: dict[SSAValue, Place] = {}

    def add(self, op: Operation, origin: Operation) -> Operation:
        op.location = origin.location
        self.block.add_op(op)
        return op

    def bind(self, value: SSAValue, buffer: SSAValue) -> None:
        self.buffers[value] = buffer
        buffer.name_hint = buffer.name_hint or value.name_hint

    def lower(self, old: Block, results: Sequence[Place]) -> None:
        """`results` are the destinations of what the block returns or yields."""
        *ops, terminator = old.ops
        for op in ops:
            self._claim(op, self._destinations_of(op))
        self._claim(terminator, results)
        for op in ops:
            match op:
                case graph.ReshapeOp():
                    self.buffers[op.result] = self.buffers[op.input]
                case graph.ConstantOp() | graph.GlobalOp():
                    self.bind(op.result, self.add(_fixed_buffer(op), op).results[0])
                case graph.CallOp():
                    self._place(op.results, op)
                    buffers = [self.buffers[value] for value in (*op.operands, *op.results)]
                    self.add(loop.CallOp.make(buffers, symbol=op.callee), op)
                case graph.ScanOp():
                    self._scan(op)
                case graph.SetGlobalOp():
                    pass
                case _:
                    raise error_at(op, "it is in no kernel; run --outline-kernels first")

    def _destinations_of(self, op: Operation) -> list[Place]:
        if isinstance(op, graph.SetGlobalOp):
            place = loop.GlobalOp.make([], [_buffer_type(op.input)], symbol=op.symbol.data)
            return [lambda: self.add(place, op).results[0]]
        if isinstance(op, graph.ScanOp):
            return [partial(self._half, op, number, 0) for number in range(op.carries.data)]
        return []

    def _claim(self, user: Operation, places: Sequence[Place]) -> None:
        for value, place in zip(user.operands, places, strict=False):
            if storage_of(value) in self.destinations or not can_write_in_place(value, user):
                raise error_at(user, "each result needs a call of its own; run --lower-to-te first")
            self.destinations[storage_of(value)] = place

    def _place(self, results: Sequence[SSAValue], origin: Operation) -> None:
        for result in results:
            if result in self.destinations:
                self.bind(result, self.destinations[result]())
            else:
                alloc = loop.AllocOp.make([], [_buffer_type(result)])
                self.bind(result, self.add(alloc, origin).results[0])

    def _scan(self, scan: graph.ScanOp) -> None:
        self._place(scan.sliced(scan.results), scan)
        body = _BlockLowering(Block(arg_types=[scalar_type(DType.I64)]), self)
        body.block.args[0].name_hint = "step"
        carries = range(scan.carries.data)

        def slice_of(whole: SSAValue, part: SSAValue) -> SSAValue:
            return body._view(self.buffers[whole], slice_offset(scan, part), part, scan)

        for argument in filter(lambda argument: argument.first_use, scan.block.args):
            if argument.index in carries:
                body.bind(argument, body._half(scan, argument.index, STEP))
            else:
                body.bind(argument, slice_of(scan.operands[argument.index], argument))
        stacked = zip(scan.sliced(scan.results), scan.sliced(scan.terminator.operands), strict=True)
        body.lower(
            scan.block,
            [partial(body._half, scan, number, STEP + 1) for number in carries]
            + [partial(slice_of, stack, part) for stack, part in stacked],
        )
        self.add(loop.ForOp.make([], [], [Region(body.block)], start=0, stop=scan.steps.data), scan)
        steps_taken = expr.maximum(scan.steps.data, 0)
        for number in carries:
            if scan.results[number].first_use:
                self.bind(scan.results[number], self._half(scan, number, steps_taken))

    def _half(self, scan: graph.ScanOp, number: int, steps: Size) -> SSAValue:
        """Where a carried value lies after so many steps."""
        argument = scan.block.args[number]
        halves = Halves.of(argument)
        if argument not in self.carried:  # The initial value comes first, outside the loop.
            alloc = self.add(loop.AllocOp.make([], [BufferType(halves.spec)]), scan)
            alloc.results[0].name_hint = argument.name_hint and f"{argument.name_hint}_halves"
            self.carried[argument] = alloc.results[0]
        return self._view(self.carried[argument], halves.offset_after(steps), argument, scan)

    def _view(self, buffer: SSAValue, offset: Size, like: SSAValue, origin: Operation) -> SSAValue:
        counter = self.block.args if expr.variables(offset) else ()
        view = loop.ViewOp.make([buffer, *counter], [_buffer_type(like)], offset=offset)
        return self.add(view, origin).results[0]


def _fixed_buffer(op: graph.ConstantOp | graph.GlobalOp) -> Operation:
    types = [_buffer_type(op.result)]
    if isinstance(op, graph.GlobalOp):
        return loop.GlobalOp.make([], types, symbol=op.symbol.data)
    literal, size = op.value.data, op.spec.size
    if not isinstance(size, int):
        raise error_at(op, "a constant with an open size belongs inside a kernel")
    if literal.size != size:
        literal = Literal(literal.dtype, np.full(size, literal.array[0]))
    return loop.ConstantOp.make([], types, value=literal)


def _buffer_type(value: SSAValue) -> BufferType:
    return BufferType(spec_of(value))
