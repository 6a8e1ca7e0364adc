"""A loop needs no barriers in a call whose sizes leave all its work to thread 0."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce

from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import loop
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size

# Every thread takes part in these.
_DECIDING = (loop.ReadOp, loop.SizeOp)


def lone_loops(
    block: Block, kernels: Mapping[str, loop.KernelOp]
) -> Iterator[tuple[loop.ForOp, Size]]:
    """The outermost of those loops, each with a size that is negative in such a call."""
    for op in block.ops:
        if isinstance(op, loop.ForOp) and (margin := _margin(op, kernels)) is not None:
            yield op, margin
        else:
            for region in op.regions:
                yield from lone_loops(region.block, kernels)


def guard_barriers(steps: loop.ForOp, margin: Size) -> None:
    """The other threads may then run ahead, so they wait on both sides of the loop."""
    barriers = [op for op in steps.walk() if isinstance(op, loop.BarrierOp)]
    for barrier in barriers:
        guard = loop.IfOp.make([], [], [Region(Block([barrier.clone()]))], low=-1, high=margin)
        guard.location = barrier.location
        Rewriter.replace_op(barrier, guard)
    sides = (steps.prev_op, InsertPoint.before(steps)), (steps.next_op, InsertPoint.after(steps))
    for neighbour, place in sides:
        if barriers and not isinstance(neighbour, loop.BarrierOp):
            Rewriter.insert_op(barriers[0].clone(), place)


def unguard_barriers(steps: loop.ForOp, margin: Size) -> None:
    """Undo `guard_barriers`, so that placing barriers again finds those that are there."""
    for op in [op for op in steps.walk() if isinstance(op, loop.IfOp)]:
        inside = list(op.block.ops)
        is_barrier = len(inside) == 1 and isinstance(inside[0], loop.BarrierOp)
        if is_barrier and (op.low.data, op.high.data) == (-1, margin):
            Rewriter.replace_op(op, inside[0].clone())


def _margin(steps: Operation, kernels: Mapping[str, loop.KernelOp]) -> Size | None:
    inside = list(steps.walk())
    calls = [op for op in inside if isinstance(op, loop.CallOp)]
    margins = {margin for call in calls for margin in kernels[call.callee].thread_margins}
    if not margins or 0 in margins or any(isinstance(op, _DECIDING) for op in inside):
        return None
    return reduce(expr.maximum, sorted(margins, key=str))
