"""Dead code elimination."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from ...dialects import program
from ...dialects.graph import Builder, CallOp, FusionOp, GlobalOp, ScanOp, SetGlobalOp
from ...dialects.graph.structure import TensorKernel
from ...dialects.operation import used_values
from ..base import Pass
from ..rewriting import erase, is_unused
from .scans import drop_from_scan


@dataclass(frozen=True)
class Dce(Pass):
    """Erase what no result depends on: operations, results of fusions, globals and kernels.

        %y, %unused = graph.fusion -> tensor<8xf32>, tensor<8xf32> {
          %0 = graph.exp %x : tensor<8xf32>
          %1 = graph.neg %0 : tensor<8xf32>
          graph.yield %0, %1
        }

    becomes

        %y = graph.fusion -> tensor<8xf32> {
          %0 = graph.exp %x : tensor<8xf32>
          graph.yield %0
        }

    A scan loses the stacks that nothing reads, and the carried and scanned values that feed no
    result. An `@init` that is left with nothing to do goes too.
    """

    name = "dce"

    def run(self, module: ModuleOp) -> None:
        init = program.init_function(module)
        globals_read: set[str] = set()
        # `@init` comes last, when it is known which globals the others read.
        for definition in sorted(module.ops, key=lambda each: each is init):
            _sweep(definition, globals_read)
        if init and all(block.first_op is block.last_op for block in init.body.blocks):
            erase(init)
        called = {op.callee for op in module.walk() if isinstance(op, CallOp)}
        for name, kernel in program.definitions(module).items():
            if isinstance(kernel, TensorKernel) and name not in called:
                erase(kernel)


def _sweep(scope: Operation, globals_read: set[str]) -> None:
    """Backwards, so that every user of an operation has been judged before it is."""
    ops = [op for region in scope.regions for block in region.blocks for op in block.ops]
    for op in reversed(ops):
        if is_unused(op) or (isinstance(op, SetGlobalOp) and op.symbol.data not in globals_read):
            erase(op)
        elif isinstance(op, GlobalOp):
            globals_read.add(op.symbol.data)
        elif isinstance(op, ScanOp):
            _sweep_scan(op, globals_read)
        else:
            _sweep(_without_unused_results(op) if isinstance(op, FusionOp) else op, globals_read)


def _sweep_scan(scan: ScanOp, globals_read: set[str]) -> None:
    """Sweeping a nested scan may free more of this one's values, so it goes on until none is."""
    before = None
    while (uses := sum(len(op.operands) for op in scan.walk())) != before:
        before, dead = uses, set(range(len(scan.results))) - _needed_results(scan)
        carries = {position for position in dead if position < scan.carries.data}
        scan = drop_from_scan(scan, (), dead - carries)
        # A dead carry is made to pass itself on, which leaves what computed it unused.
        scan.terminator.operands = [
            scan.block.args[position] if position in carries else value
            for position, value in enumerate(scan.terminator.operands)
        ]
        _sweep(scan, globals_read)
        slices = {arg.index for arg in scan.block.args[scan.carries.data :] if not arg.first_use}
        scan = drop_from_scan(scan, carries | slices, carries)


def _needed_results(scan: ScanOp) -> set[int]:
    """The positions of those that are used, and of the carried values that they depend on."""
    yielded = scan.terminator.operands
    needed = {result.index for result in scan.results if result.first_use}
    pending, seen = [yielded[position] for position in needed], set[SSAValue]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(value.owner, Operation):
            pending += used_values(value.owner) if value.owner.parent is scan.block else ()
        elif isinstance(value, BlockArgument) and value in scan.carried(scan.block.args):
            needed.add(value.index)
            pending.append(yielded[value.index])
    return needed


def _without_unused_results(fusion: FusionOp) -> FusionOp:
    used = [result for result in fusion.results if result.first_use]
    if len(used) == len(fusion.results):
        return fusion
    fusion.terminator.operands = [fusion.terminator.operands[result.index] for result in used]
    smaller = FusionOp.make([], [result.type for result in used], [fusion.detach_region(0)])
    smaller.attributes.update(fusion.attributes)
    Builder(fusion).insert(smaller)
    for old, new in zip(used, smaller.results, strict=True):
        old.replace_all_uses_with(new)
    erase(fusion)
    return smaller
