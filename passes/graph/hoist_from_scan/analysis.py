"""What each value of a scan's body depends on, and which are better computed before it."""

from __future__ import annotations

from enum import IntEnum

from xdsl.ir import Operation, OpResult, SSAValue

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.open_sizes import own_sizes
from ....dialects.core.types.values import spec_of
from ....dialects.graph import CastOp, ConvOp, ElementwiseOp, MatMulOp, ReduceOp, ReshapeOp, ScanOp
from ....dialects.graph.base import GraphOp
from ....dialects.graph.sizing import settled_sizes
from ..control_flow import can_fail
from .batching import can_batch


class Dependence(IntEnum):
    FIXED = 0
    """The same in every step."""
    SLICED = 1
    """Known for all steps before the first."""
    CARRIED = 2
    """It needs the step before, or cannot leave the body for another reason."""


class Body:
    """A scan's body, as it stood when this was made."""

    def __init__(self, scan: ScanOp) -> None:
        self.scan = scan
        self.worth_hoisting: dict[OpResult, None] = {}
        """The values to compute before the scan, as an ordered set."""
        self._dependences: dict[SSAValue, Dependence] = {
            **dict.fromkeys(scan.carried(scan.block.args), Dependence.CARRIED),
            **dict.fromkeys(scan.sliced(scan.block.args), Dependence.SLICED),
        }
        self.inner_sizes = {name for op in scan.block.ops for name in settled_sizes(op)}
        for op in scan.block.ops:
            dependence = self._classify(op)
            self._dependences.update(dict.fromkeys(op.results, dependence))
            if dependence is Dependence.SLICED and (self._pays(op) or self._comes_along(op)):
                self.worth_hoisting[op.results[0]] = None

    def dependence(self, value: SSAValue) -> Dependence:
        return self._dependences.get(value, Dependence.FIXED)

    def varying_operands(self, op: Operation) -> list[bool]:
        return [self.dependence(each) is not Dependence.FIXED for each in op.operands]

    def _classify(self, op: Operation) -> Dependence:
        if not isinstance(op, GraphOp) or self.inner_sizes & own_sizes(op):
            return Dependence.CARRIED
        dependence = max(map(self.dependence, op.operands), default=Dependence.FIXED)
        if dependence is Dependence.FIXED:
            # If the scan has no steps, hoisting it could raise an error that the model would not.
            can_leave = not can_fail(op)
        else:
            can_leave = can_batch(op, self.varying_operands(op))
        return dependence if can_leave else Dependence.CARRIED

    def _pays(self, op: Operation) -> bool:
        """Whether to hoist it: all steps can share one read of weights, or its result is small."""
        if not isinstance(op, MatMulOp | ConvOp | ReduceOp):
            return False
        if expr.product(op.reduction().extents) == 1:
            return False
        has_weights = not all(self.varying_operands(op))
        return has_weights or _size(op.results[0]) <= max(map(_size, op.operands))

    def _comes_along(self, op: Operation) -> bool:
        """Whether it can follow a hoisted value at no extra memory, as a bias follows a matmul."""
        return isinstance(op, ElementwiseOp | CastOp | ReshapeOp) and any(
            each in self.worth_hoisting and each.has_one_use() and _size(op.result) <= _size(each)
            for each in op.operands
        )


def _size(value: SSAValue) -> int:
    return expr.hint(spec_of(value).size)
