"""Deciding which results are made in the memory of an operand.

The pass first takes out all plain copies and earlier decisions, so it can run twice. It then walks
each block in order, a region before the operation that holds it, and asks `hazards.py` about each
update, scatter, carried value and result of a branch. Last, the copies come back that results still
need to get to their destinations.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ....dialects import graph
from ....dialects.core import program
from ....dialects.core.locations import error_at
from ....dialects.core.types.values import spec_of
from ...rewriting import reporting
from ...rewriting.base import Pass
from ...rewriting.in_place import Box, home_of, overwritten, set_in_place
from ...rewriting.kernels import call_sites, storage_of
from ...rewriting.rules import erase, erase_if_unused, replace
from ..destinations import Writers
from .checking import may_be_donated, stays_in_place
from .copies import Copiers
from .hazards import Hazard, Hazards


@dataclass(frozen=True)
class Bufferize(Pass):
    """Let updates and scatters write over their operand where it dies, and copy it first if not.

                                            %0 = graph.call @copy0(%input)
        %y = graph.update_slice %input, %u  %y = graph.update_slice %0, %u {in_place = [0]}
        %z = graph.update_slice %y, %v      %z = graph.update_slice %y, %v {in_place = [0]}

    The kernel that computes an update stores it in its box. A loop or a branch that yields a value
    in the memory it came in gets `in_place` too. An input is written only if the function `donates`
    it, and its result is copied there at the end unless updates have left it there.
    """

    name = "bufferize"

    remarks: bool = False
    """Say on standard error why each copy is needed."""

    def run(self, module: ModuleOp) -> None:
        for op in module.ops:
            if isinstance(op, graph.KernelOp):
                raise error_at(op, "run --lower-to-te first")
        copiers = Copiers(module)
        functions = [each for each in program.functions(module) if _updates(each, copiers)]
        if not functions:
            return
        writers = Writers(module, copiers.copies.values(), is_flat=True)
        for function in functions:
            _forget_decisions(function, copiers)
            _Decider(function, copiers, writers, self.remarks).decide()
        writers.define_variants()
        sites, kernels = call_sites(module), program.definitions(module)
        for name in [name for name in copiers.copies if not sites[name]]:
            erase(kernels[name])


def _updates(function: FuncOp, copiers: Copiers) -> bool:
    return bool(program.donations(function)) or any(
        isinstance(op, graph.UpdateSliceOp)
        or (isinstance(op, graph.CallOp) and op.callee in copiers.scatters)
        for op in program.statements(function)
    )


def _forget_decisions(function: FuncOp, copiers: Copiers) -> None:
    for op in program.statements(function):
        set_in_place(op, ())
        if isinstance(op, graph.CallOp) and op.callee in copiers.copies:
            b = graph.Builder(op)
            replace(op, [b.reshape(b.tensor(op.operands[0]), spec_of(op.results[0]).shape).value])
    reshapes = [op for op in program.statements(function) if isinstance(op, graph.ReshapeOp)]
    for op in reshapes:  # Those around the copies would pile up.
        op.operands = [source := storage_of(op.input)]
        if source.type == op.result.type:
            op.result.replace_all_uses_with(source)
    erase_if_unused(reshapes)


class _Decider:
    def __init__(self, function: FuncOp, copiers: Copiers, writers: Writers, remarks: bool) -> None:
        self.function, self.copiers, self.writers = function, copiers, writers
        self.remarks = remarks
        self.hazards = Hazards(function, copiers.scattering, may_move=True)

    def decide(self) -> None:
        block = self.function.body.block
        self._walk(block)
        end = block.last_op
        assert end is not None
        last = [
            self._copy_back(end, result)
            for result, argument in program.donations(self.function).items()
            if home_of(end.operands[result], block) is not block.args[argument]
        ]
        for op, position in self.writers.separate(self.function):
            self._report(op, f"value {position} is copied", Hazard("it lies in other memory"))
        for op in [op for ops in last for op in ops]:  # All else has read the inputs by then.
            op.detach()
            block.insert_op_before(op, end)

    def _walk(self, block: Block) -> None:
        for op in list(block.ops):
            if isinstance(op, graph.UpdateSliceOp):
                self._take_over(op, [0])
                if hazard := self.hazards.of_storing(op):
                    self._report(op, "the update is copied to its place", hazard)
                    box = Box.of(op)
                    op.operands[1] = self.writers.copy(op.update, op, not box.is_dense)
                    self.hazards.note_inserted(op)
                    self.hazards.of_storing(op)
            elif isinstance(op, graph.CallOp) and op.callee in self.copiers.scatters:
                if hazard := self.hazards.of_overwriting(op.operands[0], op):
                    self._report(op, "the scatter copies its tensor", hazard)
                else:
                    set_in_place(op, [0])
            elif isinstance(op, graph.ControlFlow):
                for region in op.regions:
                    self._walk(region.block)
                self._control_flow(op)

    def _control_flow(self, op: graph.ControlFlow) -> None:
        if isinstance(op, graph.AnyLoop):
            carried = range(len(op.carried(op.results)))
            return self._take_over(op, [n for n in carried if stays_in_place(op, n)])
        numbers: dict[SSAValue, int] = {}
        for number in [n for n in range(len(op.results)) if stays_in_place(op, n)]:
            if not self.hazards.of_overwriting(value := overwritten(op, number), op):
                numbers.setdefault(value, number)
        set_in_place(op, numbers.values())

    def _take_over(self, op: Operation, numbers: list[int]) -> None:
        for number in numbers:
            if hazard := self.hazards.of_overwriting(op.operands[number], op):
                self._report(op, "the tensor is copied first", hazard)
                op.operands[number] = self.writers.copy(op.operands[number], op)
                self.hazards.note_inserted(op)
        set_in_place(op, numbers)

    def _copy_back(self, end: Operation, number: int) -> list[Operation]:
        """Copy a result into its input's memory, and give the operations that do so."""
        reason = Hazard("it does not come from that input by updates in place")
        self._report(end, f"result {number} is copied into its input", reason)
        value = end.operands[number]
        if may_be_donated(value, self.function):  # Another of these copies may overwrite it.
            value = self.writers.copy(value, end)
        end.operands[number] = value = self.writers.copy(value, end)
        ops = dict.fromkeys([storage_of(value).owner, value.owner])
        return [op for op in ops if isinstance(op, Operation)]

    def _report(self, op: Operation, what: str, hazard: Hazard) -> None:
        reporting.count("copies")
        if self.remarks:
            notes = [(hazard.culprit, "see here")] if hazard.culprit else []
            reporting.remark(op, f"{what}: {hazard.reason}", *notes)
