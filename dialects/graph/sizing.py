"""Sizes that only the data gives, and what must hold of them."""

from __future__ import annotations

from collections.abc import Collection

from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, traits_def
from xdsl.traits import Pure

from ..core.attributes import Flag, SizeAttr, Symbol, Word
from ..core.operation import Op, require
from ..core.sizes import expr
from ..core.sizes.open_sizes import defined_sizes
from ..core.sizes.requirements import requirement
from ..core.types.dtypes import DType
from ..core.types.values import is_tensor, spec_of

NEGATIVE_SIZE = "a size computed from the data is negative"


@irdl_op_definition
class DefineSizeOp(Op):
    """A new open size, for the rest of the block. It is an error if the number is negative.

    graph.define_size %count, @n
    %positions = graph.iota : tensor<?xi64, #braze.sizes<[@n]>>
    """

    name = "graph.define_size"
    input = operand_def()
    symbol = prop_def(Symbol)
    traits = traits_def(Pure())

    @property
    def defined_sizes(self) -> tuple[str, ...]:
        return (self.symbol.data,)

    def verify_(self) -> None:
        spec = spec_of(self.input)
        is_number = is_tensor(self.input) and spec.dtype is DType.I64 and spec.size == 1
        require(is_number, "expected a tensor of one i64")


@irdl_op_definition
class RequireOp(Op):
    """End the run with an error unless a size is at least 0.

    It is for what a call cannot check beforehand: sizes from the data, and the needs of a branch.
    The message is the `reason` and then the condition, or with `verbatim` the reason alone.

    graph.require @n - 1
    """

    name = "graph.require"
    value = prop_def(SizeAttr)
    reason = opt_prop_def(Word)
    verbatim = opt_prop_def(Flag)

    @property
    def message(self) -> str:
        slack, reason = self.value.data, self.options.get("reason")
        is_whole = isinstance(slack, int) or self.options.get("verbatim")
        return reason if reason and is_whole else requirement(slack, reason)

    def verify_(self) -> None:
        require(not expr.variables(self.value.data), "expected a size")


def settled_sizes(op: Operation) -> Collection[str]:
    """The sizes that `op` defines or checks. A later use of one may not move before `op`."""
    return expr.symbols(op.value.data) if isinstance(op, RequireOp) else defined_sizes(op)
