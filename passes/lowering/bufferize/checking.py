"""Lowering obeys `in_place`. Text may have been edited, so it first checks that this is safe."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.core import program
from ....dialects.core.locations import error_at
from ....dialects.core.types.values import spec_of
from ...rewriting.in_place import home_of, in_place, overwritten
from ...rewriting.kernels import storage_of
from .copies import Copiers
from .hazards import Hazards


def check_in_place(module: ModuleOp) -> None:
    for function in program.functions(module):
        _check_donations(function)
        ops = program.statements(function)
        if writing := [op for op in ops if in_place(op)]:
            copiers = Copiers(module)
            hazards = Hazards(function, copiers.scattering, may_move=False)
            for op in writing:
                _check(op, hazards, copiers)


def stays_in_place(op: graph.ControlFlow, number: int) -> bool:
    """Whether a loop's body, or both branches, yield this result in the memory it came in."""
    size = spec_of(op.results[number]).size
    if isinstance(op, graph.IfOp):
        blocks = [op.branch(True), op.branch(False)]
        ends = [block.last_op.operands[number] for block in blocks if block.last_op]
        first, second = map(home_of, ends, blocks)
        return first is second and spec_of(first).size == size
    argument, end = op.block.args[number], op.terminator.operands[number]
    is_even = argument.type == op.operands[number].type == end.type
    return is_even and home_of(end, op.block) is argument


def may_be_donated(value: SSAValue, function: FuncOp) -> bool:
    """Whether it may lie in the memory of a donated input."""
    block = function.body.block
    while isinstance((value := home_of(value, block)).owner, graph.ViewOp):
        value = value.owner.input
    return any(value is block.args[number] for number in program.donations(function).values())


def _check(op: Operation, hazards: Hazards, copiers: Copiers) -> None:
    for number in in_place(op):
        if isinstance(op, graph.ControlFlow):
            _require(stays_in_place(op, number), op, "it does not yield the value in place")
        elif not isinstance(op, graph.UpdateSliceOp):
            is_scatter = isinstance(op, graph.CallOp) and op.callee in copiers.scatters
            _require(is_scatter, op, "only updates, scatters and control flow work in place")
        if hazard := hazards.of_overwriting(overwritten(op, number), op):
            _require(False, op, f"it cannot write over the tensor, as {hazard.reason}")
    if isinstance(op, graph.UpdateSliceOp) and (hazard := hazards.of_storing(op)):
        _require(False, op, f"the update cannot be stored in its place, as {hazard.reason}")


def _check_donations(function: FuncOp) -> None:
    """A result that is not in its input's memory all along is put there by the last calls."""
    block = function.body.block
    end = block.last_op
    assert end is not None
    writers = {
        storage_of(end.operands[result]).owner
        for result, argument in program.donations(function).items()
        if home_of(end.operands[result], block) is not block.args[argument]
    }
    for op in reversed(list(block.ops)[:-1]) if writers else ():
        is_writer = op in writers and isinstance(op, graph.CallOp) and not in_place(op)
        if is_writer and not any(may_be_donated(each, function) for each in op.operands):
            writers.remove(op)
        elif not isinstance(op, graph.ReshapeOp):
            break
    _require(not writers, end, "a result would overwrite its input too early")


def _require(condition: object, op: Operation, problem: str) -> None:
    if not condition:
        raise error_at(op, f"{problem}; run --bufferize first")
