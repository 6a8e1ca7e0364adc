"""`@main` and `@init`, from operations on tensors to calls on buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region

from ....dialects import graph, loop
from ....dialects.core import program
from ....dialects.core.locations import error_at
from ....dialects.core.sizes.expr_syntax import slot
from ....dialects.core.sizes.open_sizes import data_sizes
from ....dialects.core.types.literal import Literal
from ....dialects.core.types.values import BufferType
from ....dialects.graph.sizing import NEGATIVE_SIZE
from ...rewriting.in_place import boxes_of, in_place
from . import control
from .phases import Phases
from .scope import Place, Scope, buffer_type
from .updates import box_view


def lower_function(function: FuncOp, phased: Mapping[str, Phases]) -> FuncOp:
    """A kernel writes a result straight into the caller's buffer, and a global into its place."""
    inputs, outputs = program.signature(function)
    old = function.body.block
    block = Block(arg_types=[BufferType(port.spec) for port in inputs + outputs])
    scope = Scope(block, frozenset(data_sizes(function)), {k: v.call for k, v in phased.items()})
    for before, after in zip(old.args, block.args, strict=False):
        scope.bind(before, after)
    for result, argument in program.donations(function).items():
        scope.buffers[old.args[argument]] = block.args[len(inputs) + result]
    _lower_block(scope, old, [lambda buffer=buffer: buffer for buffer in block.args[len(inputs) :]])
    scope.add(ReturnOp(), function)
    lowered = FuncOp(function.sym_name.data, (block.arg_types, ()), Region(block))
    lowered.attributes.update(function.attributes)
    lowered.location = function.location
    if inputs or outputs:
        program.set_port_names(lowered, [p.name for p in inputs], [p.name for p in outputs])
    return lowered


def _lower_block(scope: Scope, old: Block, results: Sequence[Place]) -> None:
    """`results` are the destinations of what the block returns or yields."""
    *ops, terminator = old.ops
    for op in ops:
        scope.claim(op, _destinations_of(scope, op))
    scope.claim(terminator, results)
    for op in ops:
        match op:
            case graph.ReshapeOp():
                scope.buffers[op.result] = scope.buffers[op.input]
            case graph.ViewOp() if op.is_dense:
                view = scope.view(scope.buffers[op.input], op.offset.data, op.result, op)
                scope.bind(op.result, view)
            case graph.UpdateSliceOp():  # The call that computed the update has stored it.
                scope.buffers[op.result] = scope.buffers[op.input]
            case graph.CallOp() if in_place(op):
                scope.buffers[op.results[0]] = scope.buffers[op.operands[0]]
                buffers = [scope.buffers[value] for value in (*op.operands[1:], *op.results)]
                scope.call(op.callee, buffers, op)
            case graph.ConstantOp() | graph.GlobalOp():
                scope.bind(op.result, scope.add(_fixed_buffer(op), op).results[0])
            case graph.CallOp():
                scope.place(op.results, op, [op.results[number] for number in boxes_of(op)])
                buffers = [scope.buffers[value] for value in (*op.operands, *op.results)]
                scope.call(op.callee, buffers, op)
            case graph.ScanOp():
                control.lower_scan(scope, op, _lower_block)
            case graph.WhileOp():
                control.lower_while(scope, op, _lower_block)
            case graph.IfOp():
                control.lower_if(scope, op, _lower_block)
            case graph.DefineSizeOp():
                count = scope.read(scope.buffers[op.input], op)
                scope.require(slot(0), NEGATIVE_SIZE, op, [count])
                scope.define({op.symbol.data: slot(0)}, op, [count])
            case graph.RequireOp():
                scope.require(op.value.data, op.message, op)
            case graph.SetGlobalOp():
                pass
            case _:
                raise error_at(op, "it is in no kernel; run --outline-kernels first")


def _destinations_of(scope: Scope, op: Operation) -> list[Place]:
    if isinstance(op, graph.SetGlobalOp):
        place = loop.GlobalOp.make([], [buffer_type(op.input)], symbol=op.symbol.data)
        return [lambda: scope.add(place, op).results[0]]
    if isinstance(op, graph.AnyLoop):
        return control.initial_places(scope, op)
    if isinstance(op, graph.UpdateSliceOp):
        return [partial(box_view, scope, op)] * 2
    return []


def _fixed_buffer(op: graph.ConstantOp | graph.GlobalOp) -> Operation:
    types = [buffer_type(op.result)]
    if isinstance(op, graph.GlobalOp):
        return loop.GlobalOp.make([], types, symbol=op.symbol.data)
    literal, size = op.value.data, op.spec.size
    if not isinstance(size, int):
        raise error_at(op, "a constant with an open size belongs inside a kernel")
    if literal.size != size:
        literal = Literal(literal.dtype, np.full(size, literal.array[0]))
    return loop.ConstantOp.make([], types, value=literal)
