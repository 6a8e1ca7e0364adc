"""The blocks of a GPU's kernel waiting for each other.

That is safe only if all of them are on the GPU at once. So a kernel that waits has one
`loop.parallel` with a block for each iteration, and its launch fails if they do not all fit.
`loop.resident` tells beforehand whether they do.
"""

from __future__ import annotations

from abc import ABC
from typing import ClassVar

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, result_def, var_operand_def

from ..core.attributes import Symbol
from ..core.operation import Call, Definition, require
from ..core.types.dtypes import DType
from ..core.types.values import scalar_type, spec_of
from .control import KernelOp, ParallelOp
from .indexing import INDEX_TYPE
from .memory import MemoryOp
from .threads import ThreadOp

MAILED_TYPES = (DType.F32, DType.I32, DType.U32)


class GridOp(MemoryOp, ABC):
    """An access to an argument that other blocks use at the same time. Its last tile is an i32."""

    CHANGES_BUFFER: ClassVar[bool] = True

    def verify_(self) -> None:
        super().verify_()
        require(self.active is None, "all of its lanes take part")
        require(self.tiles[-1].type == scalar_type(DType.I32), "its last operand is an i32")
        kernel = self.buffer.owner.parent_op()
        is_argument = isinstance(kernel, KernelOp) and self.buffer in kernel.buffers
        require(is_argument, "the buffer must be an argument of the kernel")
        assert isinstance(kernel, KernelOp)
        require(isinstance(kernel.block.first_op, ThreadOp), "the kernel must have a loop.thread")
        if isinstance(self, WAITS):
            grids = [op for op in kernel.block.ops if isinstance(op, ParallelOp)]
            is_inside = len(grids) == 1 and grids[0].is_ancestor(self) and not grids[0].indices
            require(is_inside, "it must be in the kernel's only loop.parallel, over a size")

    def verify_mail(self, data: SSAValue) -> None:
        require(spec_of(self.buffer).dtype is DType.I64, "a mailbox holds i64")
        require(spec_of(data).dtype in MAILED_TYPES, "a message is f32, i32 or ui32")


@irdl_op_definition
class GridSyncOp(GridOp):
    """A barrier for all the threads of all the blocks. What they wrote is then visible to all.

    Each block adds 1 to a counter, which an earlier kernel has set to 0, and waits until that has
    reached `%arrivals`: the number of blocks, times the barriers so far with this one.

    loop.grid_sync %counter[0], %arrivals
    """

    name = "loop.grid_sync"
    TILES: ClassVar[int] = 1

    def verify_(self) -> None:
        super().verify_()
        require(spec_of(self.buffer).dtype is DType.I32, "the counter is an i32")


@irdl_op_definition
class SendOp(GridOp):
    """Store each element of a tile in a mailbox, in one i64 with a tag in its high half.

    loop.send %mail[%i], %value, %tag
    """

    name = "loop.send"
    TILES: ClassVar[int] = 2

    def verify_(self) -> None:
        super().verify_()
        self.verify_mail(self.tiles[0])


@irdl_op_definition
class ReceiveOp(GridOp):
    """Wait until these elements of a mailbox have the tag, and give the values that came with it.

    It is faster than a barrier and a load, but makes no other memory visible.

    %value = loop.receive %mail[%thread], %tag : f32
    """

    name = "loop.receive"
    TILES: ClassVar[int] = 1
    result = result_def()

    def verify_(self) -> None:
        super().verify_()
        self.verify_mail(self.result)


WAITS = (GridSyncOp, ReceiveOp)


def waits_for_blocks(op: Operation) -> bool:
    return any(isinstance(each, WAITS) for each in op.walk())


@irdl_op_definition
class ResidentOp(Call):
    """In a function: how many blocks of a kernel the GPU holds at once.

    %room = loop.resident @scan0() : i64
    loop.if 63 < %room { loop.call @scan0(%x, %y, %counter) }
    """

    name = "loop.resident"
    symbol = prop_def(Symbol)
    inputs = var_operand_def()
    result = result_def()

    def verify_(self) -> None:
        is_index = list(self.result_types) == [INDEX_TYPE]
        require(is_index and not self.operands, "it takes nothing, and gives an i64")

    def verify_callee(self, callee: Definition) -> None:
        fits = isinstance(callee, KernelOp) and waits_for_blocks(callee)
        require(fits, f"@{self.callee} is not a loop.kernel whose blocks wait for each other")
