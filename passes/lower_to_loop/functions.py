"""Buffers for the tensors of `@main` and `@init`."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects import graph, loop, program
from ...dialects.literal import Literal
from ...dialects.locations import error_at
from ...dialects.types import BufferType, spec_of
from ..kernels import storage_of


def lower_function(function: FuncOp) -> FuncOp:
    """A kernel writes a result straight into the caller's buffer, and a global into its place."""
    inputs, outputs = program.signature(function)
    old = function.body.block
    block = Block(arg_types=[BufferType(port.spec) for port in inputs + outputs])
    buffers: dict[SSAValue, SSAValue] = dict(zip(old.args, block.args, strict=False))
    for before, after in buffers.items():
        after.name_hint = before.name_hint

    def add(op: Operation, origin: Operation) -> Operation:
        op.location = origin.location
        block.add_op(op)
        return op

    def claim(value: SSAValue, buffer: SSAValue, user: Operation) -> None:
        storage = storage_of(value)
        if storage in buffers or not isinstance(storage.owner, graph.CallOp):
            raise error_at(user, "each result needs a call of its own; run --lower-to-te first")
        buffers[storage] = buffer

    for op in old.ops:
        if isinstance(op, graph.SetGlobalOp):
            place = loop.GlobalOp.make([], [_buffer_type(op.input)], symbol=op.symbol.data)
            claim(op.input, add(place, op).results[0], op)
        elif isinstance(op, ReturnOp):
            for value, buffer in zip(op.operands, block.args[len(inputs) :], strict=True):
                claim(value, buffer, op)
    for op in old.ops:
        if isinstance(op, graph.ReshapeOp):
            buffers[op.result] = buffers[op.input]
        elif isinstance(op, graph.CallOp | graph.ConstantOp | graph.GlobalOp):
            for result in [result for result in op.results if result not in buffers]:
                buffers[result] = add(_new_buffer(op, result), op).results[0]
                buffers[result].name_hint = result.name_hint
            if isinstance(op, graph.CallOp):
                operands = [buffers[value] for value in (*op.operands, *op.results)]
                add(loop.CallOp.make(operands, symbol=op.callee), op)
        elif not isinstance(op, ReturnOp | graph.SetGlobalOp):
            raise error_at(op, "it is in no kernel; run --outline-kernels first")
    add(ReturnOp(), function)
    lowered = FuncOp(function.sym_name.data, (block.arg_types, ()), Region(block))
    lowered.attributes.update(function.attributes)
    lowered.location = function.location
    if inputs or outputs:
        program.set_port_names(lowered, [p.name for p in inputs], [p.name for p in outputs])
    return lowered


def _new_buffer(op: Operation, result: SSAValue) -> Operation:
    types = [_buffer_type(result)]
    if isinstance(op, graph.GlobalOp):
        return loop.GlobalOp.make([], types, symbol=op.symbol.data)
    if not isinstance(op, graph.ConstantOp):
        return loop.AllocOp.make([], types)
    literal, size = op.value.data, op.spec.size
    if not isinstance(size, int):
        raise error_at(op, "a constant with an open size belongs inside a kernel")
    if literal.size != size:
        literal = Literal(literal.dtype, np.full(size, literal.array[0]))
    return loop.ConstantOp.make([], types, value=literal)


def _buffer_type(value: SSAValue) -> BufferType:
    return BufferType(spec_of(value))
