"""Copies to a GPU's shared memory that run while their thread goes on: PTX's `cp.async`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def

from ..core.attributes import Flag, Int, SizeAttr
from ..core.operation import Op, require
from ..core.types.values import BufferType, spec_of
from .indexing import Addressing
from .memory import is_shared


@irdl_op_definition
class CopyAsyncOp(Addressing):
    """Start to copy a tile from global to shared memory. Each row is consecutive in both.

    A row whose `slack` is negative becomes zeros, and its source is not read. The copy may be used
    after `loop.commit_copies`, `loop.wait_copies` and, by other threads, `loop.sync`.

    loop.copy_async %tile[%t * 8 + row * 2048], %x[%i + row * 24576], rows = 4, lanes = 8
    """

    name = "loop.copy_async"
    OFFSETS: ClassVar[tuple[str | None, ...]] = ("offset", "source_offset")

    buffer = operand_def(BufferType)
    source = operand_def(BufferType)
    rest = var_operand_def()
    offset = prop_def(SizeAttr)
    source_offset = prop_def(SizeAttr)
    rows = prop_def(Int)
    lanes = prop_def(Int)
    slack = opt_prop_def(SizeAttr)

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[2:]

    def verify_(self) -> None:
        slack = self.slack.data if self.slack else 0
        self.verify_indices([self.offset.data, self.source_offset.data, slack], also=["row"])
        is_inward = is_shared(self.buffer) and not is_shared(self.source)
        require(is_inward, "it copies from global memory to a buffer whose space is shared")
        is_alike = spec_of(self.buffer).dtype is spec_of(self.source).dtype
        is_tile = min(self.rows.data, self.lanes.data) > 0
        require(is_alike and is_tile, "it copies at least one element, and keeps its type")


@irdl_op_definition
class CommitCopiesOp(Op):
    """Make a group of the copies that this thread has started since the last. It may be empty.

    loop.commit_copies
    """

    name = "loop.commit_copies"


@irdl_op_definition
class WaitCopiesOp(Op):
    """Wait until at most the newest `pending` groups of this thread's copies are unfinished.

    With `fence`, what the thread has put in shared memory may also be read by `loop.mma_async`.

    loop.wait_copies pending = 2
    """

    name = "loop.wait_copies"
    pending = prop_def(Int)
    fence = opt_prop_def(Flag)

    def verify_(self) -> None:
        require(self.pending.data >= 0, "`pending` cannot be negative")
