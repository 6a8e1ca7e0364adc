"""Taking apart the groups that cannot become one kernel."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.graph import FusionOp
from ..rewriting.rules import replace


def ungroup(scope: Operation, is_unfit: Callable[[Operation], bool]) -> None:
    """Put the operations of every group that holds an unfit one in the group's place."""
    for group in [op for op in scope.walk() if isinstance(op, FusionOp)]:
        *inner, terminator = group.block.ops
        if any(map(is_unfit, inner)):
            for op in inner:
                op.detach()
            Rewriter.insert_op(inner, InsertPoint.before(group))
            replace(group, list(terminator.operands))
