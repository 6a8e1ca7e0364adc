"""Work on weights is done once, when the model is built.

A forward walk finds the operations that depend only on weights, and decides which results are worth
storing: not one that is much larger than its sources, such as a broadcast. A backward walk then
finds the stored values that `@main` still reads. Those become globals, computed in `@init`.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects.core import program
from ...dialects.core.operation import used_values
from ...dialects.core.sizes import expr
from ...dialects.core.types.values import spec_of
from ...dialects.graph import (
    ELEMENTWISE_OPS,
    BroadcastOp,
    Builder,
    ConstantOp,
    ControlFlow,
    GlobalOp,
    MatMulOp,
    ReshapeOp,
    SetGlobalOp,
)
from ..rewriting.base import Pass
from ..rewriting.rules import dependencies, erase_if_unused
from .control_flow import can_fail, surely_runs
from .weights import is_fixed

# A result may have this many times the elements of the weights that it is made from. That allows
# for padding. Beyond it, reading the result costs more than computing it again from less data.
_MAX_GROWTH = 2
# A product is costly to repeat. Winograd's makes 36 weights of 9.
_MAX_PRODUCT_GROWTH = 4
# Shifts take packed weights apart, and a byte has up to this many fields.
_MAX_FIELDS = 8
_SHIFTS = (ELEMENTWISE_OPS["shl"], ELEMENTWISE_OPS["shr"])


@dataclass(frozen=True)
class HoistConstants(Pass):
    """Move what depends only on weights from `@main` to `@init`.

        func.func @main(%x: tensor<4x8xf32>) -> tensor<4x16xf32> {
          %w = graph.constant f32 file("w.bin", offset = 0, count = 128) : tensor<16x8xf32>
          %t = graph.transpose %w, perm = [1, 0] : tensor<8x16xf32>
          %y = graph.matmul %x, %t : tensor<4x16xf32>

    becomes

        func.func @init() {
          %w = graph.constant f32 file("w.bin", offset = 0, count = 128) : tensor<16x8xf32>
          %t = graph.transpose %w, perm = [1, 0] : tensor<8x16xf32>
          graph.set_global %t, @w0
        ...
        func.func @main(%x: tensor<4x8xf32>) -> tensor<4x16xf32> {
          %t = graph.global @w0 : tensor<8x16xf32>
          %y = graph.matmul %x, %t : tensor<4x16xf32>

    Constants, views, results much larger than their sources and the insides of fusions stay.
    So does what could fail, in control flow that may not run it.
    """

    name = "hoist-constants"

    def run(self, module: ModuleOp) -> None:
        if all(each is program.init_function(module) for each in program.functions(module)):
            return
        ops = program.statements(program.main_function(module))
        if stored := _values_to_store(ops):
            _store_in_globals(module, dependencies(ops, stored), stored)
            erase_if_unused([op for op in ops if any(result in stored for result in op.results)])


def _values_to_store(ops: list[Operation]) -> dict[SSAValue, None]:
    """The values worth storing that are read by something which stays in `@main`, in order."""
    worth_storing = _worth_storing(ops)
    read: set[SSAValue] = set()
    for op in reversed(ops):
        is_needed = op not in worth_storing or not read.isdisjoint(op.results)
        if is_needed and not worth_storing.get(op):
            read.update(op.operands if isinstance(op, ControlFlow) else used_values(op))
    return {r: None for op in ops if worth_storing.get(op) for r in op.results if r in read}


def _worth_storing(ops: list[Operation]) -> dict[Operation, bool]:
    """For each operation that depends only on weights, whether its results should be kept."""
    verdicts: dict[Operation, bool] = {}
    # The elements in memory that each value is read from, or would be computed from.
    footprints: dict[SSAValue, int] = {}
    for op in ops:
        if not is_fixed(op) or not all(operand in footprints for operand in op.operands):
            continue
        if can_fail(op) and not _always_runs(op):
            continue
        sizes = [expr.hint(spec_of(result).size) for result in op.results]
        sources = sum(footprints[operand] for operand in set(op.operands))
        if isinstance(op, ConstantOp) and not op.is_splat:
            sources = sizes[0]
        is_free = isinstance(op, ConstantOp | ReshapeOp | BroadcastOp)
        growth = _MAX_FIELDS if isinstance(op, _SHIFTS) else _MAX_GROWTH
        growth = _MAX_PRODUCT_GROWTH if isinstance(op, MatMulOp) else growth
        verdicts[op] = not is_free and 0 < sum(sizes) <= growth * sources
        for result, size in zip(op.results, sizes, strict=True):
            # A value that is not stored counts only its largest source. Adding them all up would
            # count a shared one several times.
            largest = max((footprints[operand] for operand in op.operands), default=sources)
            footprints[result] = size if verdicts[op] else largest
    return verdicts


def _always_runs(op: Operation) -> bool:
    parent = op.parent_op()
    return parent is None or (surely_runs(parent) and _always_runs(parent))


def _store_in_globals(module: ModuleOp, ops: list[Operation], stored: dict[SSAValue, None]) -> None:
    init = program.ensure_init_function(module)
    taken = {op.symbol.data for op in init.walk() if isinstance(op, SetGlobalOp)}
    names = (name for number in count() if (name := f"w{number}") not in taken)
    end = init.body.block.last_op
    assert end is not None
    copies: dict[SSAValue, SSAValue] = {}
    for op in ops:
        in_init, in_main = Builder(end, op.location), Builder(op)
        in_init.insert(op.clone_without_regions(copies))
        for result in op.results:
            if result in stored:
                in_init.insert(SetGlobalOp.make([copies[result]], symbol=(name := next(names))))
                (loaded,) = in_main.insert(GlobalOp.make([], [result.type], symbol=name))
                copies[loaded.value] = copies[result]
                result.replace_all_uses_with(loaded.value)
