"""Time, for programs that measure themselves."""

from __future__ import annotations

from xdsl.irdl import irdl_op_definition, result_def

from ..core.operation import Op, require
from .indexing import INDEX_TYPE


@irdl_op_definition
class ClockOp(Op):
    """A counter that rises at a steady rate, which depends on the machine.

    %now = loop.clock : i64
    """

    name = "loop.clock"
    result = result_def()

    def verify_(self) -> None:
        require(self.result.type == INDEX_TYPE, "the result must be i64")
