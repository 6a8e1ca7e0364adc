"""The operation that holds stages, outputs and a schedule together.

Most passes only read a `Kernel` from it and make another. So one that is made from a `Kernel` keeps
a copy of that as a draft, and writes the operations inside it when they are first asked for. From
then on only they count, since whoever asked may change them.
"""

from __future__ import annotations

from functools import cached_property

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Region
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.traits import IsolatedFromAbove, NoTerminator

from ..core.operation import require
from ..core.sizes import expr
from ..core.types.values import is_tensor, spec_of, tensor_type
from ..graph.structure import TensorKernel
from .convert import read_kernel, reread, write_block
from .kernel import Kernel
from .legality import check_indices, check_schedule
from .ops import ComputeOp, OutputOp
from .schedule_ops import ScheduleOp
from .serial_legality import check_serial_outputs
from .serial_ops import SerialOutputOp


@irdl_op_definition
class KernelOp(TensorKernel):
    """Stages, then where their elements go, then at most one schedule.

    te.kernel @k0(%x: tensor<8xf32>) -> tensor<8xf32> {
      %y = te.compute (i < 8) -> tensor<8xf32> { ... }
      te.output %y -> 0[i]
      te.schedule { ... }
    }
    """

    name = "te.kernel"
    traits = traits_def(IsolatedFromAbove(), NoTerminator())

    @staticmethod
    def of(kernel: Kernel) -> KernelOp:
        op = KernelOp.make(symbol=kernel.name)
        op.outputs = ArrayAttr([tensor_type(spec) for spec in kernel.results])
        op.location = kernel.location
        del op.regions
        vars(op)["draft"] = reread(kernel)
        return op

    @cached_property
    def regions(self) -> tuple[Region, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        region = Region(write_block(vars(self).pop("draft")))
        region.parent = self
        return (region,)

    def read(self) -> Kernel:
        """A copy to analyse or change. `KernelOp.of` turns it back."""
        return reread(self.peek()) if self._draft else read_kernel(self)

    def peek(self) -> Kernel:
        """As `read`, but quicker, for a caller that changes nothing, or replaces the operation."""
        if not (draft := self._draft):
            return read_kernel(self)
        draft.name, draft.location = self.symbol_name, self.location
        draft.results = [spec_of(type_) for type_ in self.output_types]
        return draft

    @property
    def _draft(self) -> Kernel | None:
        return vars(self).get("draft")

    def drop_all_references(self) -> None:
        if vars(self).pop("draft", None):
            vars(self)["regions"] = ()
        super().drop_all_references()

    def write(self, kernel: Kernel) -> None:
        """Take the stages and the schedule of a kernel with the same arguments and results."""
        self.body.detach_block(old := self.block)
        old.drop_all_references()
        self.body.add_block(write_block(kernel))

    @property
    def is_scheduled(self) -> bool:
        if draft := self._draft:
            return draft.schedule is not None
        return isinstance(self.block.last_op, ScheduleOp)

    def verify_(self) -> None:
        require(all(map(is_tensor, self.block.args)), "a kernel's arguments are tensors")
        for op in self.block.ops:
            is_last_schedule = isinstance(op, ScheduleOp) and op is self.block.last_op
            allowed = is_last_schedule or isinstance(op, ComputeOp | OutputOp | SerialOutputOp)
            require(allowed, f"expected stages, outputs and last a schedule, not {op.name} here")
        kernel = self.read()
        _verify_outputs(kernel)
        check_serial_outputs(kernel)
        check_indices(kernel)
        if kernel.schedule is not None:
            check_schedule(kernel)


def _verify_outputs(kernel: Kernel) -> None:
    for source, number, at, _ in kernel.outputs:
        require(0 <= number < len(kernel.results), f"the kernel has no result {number}")
        result = kernel.results[number]
        fits = result.dtype is source.spec.dtype and result.rank == len(at)
        require(fits, f"an output does not fit result {number}, which is {result}")
    fills = [output for output in kernel.outputs if not (output.serial and output.serial.positions)]
    for number, result in enumerate(kernel.results):
        written = expr.total([o.source.spec.size for o in fills if o.number == number])
        repeats = any(o.repeats for o in fills if o.number == number)
        is_more = repeats and not expr.is_nonnegative(result.size - 1 - written)
        require(
            written == result.size or is_more,
            f"result {number} gets {written} of {result.size} elements",
        )
