"""Skipping a loop's barriers in a call whose sizes leave all its work to thread 0.

With open sizes, only the call can tell whether a kernel has enough work for several threads. A
*slack* is a size that is negative when it has not. If every kernel in a loop has one, each barrier
in the loop goes inside `loop.if -1 < slack`, and a recurrent model with a small batch never waits.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce

from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import loop
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size

# Every thread runs these, so a loop that has one always needs its barriers.
_DECIDING = (loop.ReadOp, loop.SizeOp)


def single_threaded_loops(
    block: Block, kernels: Mapping[str, loop.KernelOp]
) -> Iterator[tuple[loop.ForOp, Size]]:
    """The outermost loops that thread 0 may run alone, each with its slack."""
    for op in block.ops:
        if isinstance(op, loop.ForOp) and (slack := _slack(op, kernels)) is not None:
            yield op, slack
        else:
            for region in op.regions:
                yield from single_threaded_loops(region.block, kernels)


def guard_barriers(steps: loop.ForOp, slack: Size) -> None:
    """Make the loop's barriers conditional.

    Without them the other threads run ahead, so a plain barrier goes on each side of the loop.
    """
    barriers = [op for op in steps.walk() if isinstance(op, loop.BarrierOp)]
    for barrier in barriers:
        guard = loop.IfOp.make([], [], [Region(Block([barrier.clone()]))], low=-1, high=slack)
        guard.location = barrier.location
        Rewriter.replace_op(barrier, guard)
    sides = (steps.prev_op, InsertPoint.before(steps)), (steps.next_op, InsertPoint.after(steps))
    for neighbour, place in sides:
        if barriers and not isinstance(neighbour, loop.BarrierOp):
            Rewriter.insert_op(barriers[0].clone(), place)


def unguard_barriers(steps: loop.ForOp, slack: Size) -> None:
    """Undo `guard_barriers`, so that placing barriers again finds those that are there."""
    for op in [op for op in steps.walk() if isinstance(op, loop.IfOp)]:
        inside = list(op.block.ops)
        is_barrier = len(inside) == 1 and isinstance(inside[0], loop.BarrierOp)
        if is_barrier and (op.low.data, op.high.data) == (-1, slack):
            Rewriter.replace_op(op, inside[0].clone())


def _slack(steps: Operation, kernels: Mapping[str, loop.KernelOp]) -> Size | None:
    inside = list(steps.walk())
    calls = [op for op in inside if isinstance(op, loop.CallOp)]
    slacks = {slack for call in calls for slack in kernels[call.callee].thread_slacks}
    if not slacks or 0 in slacks or any(isinstance(op, _DECIDING) for op in inside):
        return None
    return reduce(expr.maximum, sorted(slacks, key=str))
