"""Giving each buffer its place in an arena."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import loop
from ...dialects.core.attributes import SizeAttr
from ...dialects.core.linking import walk
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.values import spec_of
from ...dialects.loop.memory import is_swizzled
from ...dialects.targets.target import CACHE_LINE_BYTES
from ..rewriting.base import Pass
from .arena import Request, place


@dataclass(frozen=True)
class PlanMemory(Pass):
    """Give every `loop.alloc` an offset, so that buffers that are never live together share memory.

    A function has one arena, and a kernel has one private area for each thread. A buffer is live
    from its first use to its last, through views too, and starts on a cache line. One that is
    allocated inside a loop has the same place in every iteration.

        %a = loop.alloc : !loop.buffer<f32[100]>         offset = 0
        %b = loop.alloc : !loop.buffer<f32[100]>         offset = 448
        %c = loop.alloc : !loop.buffer<f32[100]>         offset = 0
        loop.call @k(%x, %a)
        loop.call @k(%a, %b)
        loop.call @k(%b, %c)

    Each memory space is planned by itself, from offset 0. In a kernel with `loop.thread` no two
    buffers overlap, because one thread may still use the first when another has reached the second.
    """

    name = "plan-memory"

    def run(self, module: ModuleOp) -> None:
        for op in module.ops:
            if isinstance(op, FuncOp | loop.KernelOp) and op.body.blocks:
                _plan(op.body.block, walk(op))


def cache_lines(alloc: loop.AllocOp) -> Size:
    """How many the plan sets aside for a buffer."""
    return expr.ceildiv(spec_of(alloc.result).nbytes, CACHE_LINE_BYTES)


def smallest_first(allocs: list[loop.AllocOp]) -> list[loop.AllocOp]:
    """Those of an open size come last."""
    return sorted(allocs, key=lambda op: (bool(expr.symbols(n := cache_lines(op))), expr.hint(n)))


def _plan(block: Block, ops: list[Operation]) -> None:
    allocs = [op for op in ops if isinstance(op, loop.AllocOp)]
    for space in dict.fromkeys(op.memory_space for op in allocs):
        _plan_space(block, [op for op in allocs if op.memory_space == space])


def _plan_space(block: Block, allocs: list[loop.AllocOp]) -> None:
    if isinstance(block.first_op, loop.ThreadOp):
        # Swizzled buffers come first, where their own sizes keep them aligned.
        allocs = sorted(smallest_first(allocs), key=lambda op: not is_swizzled(op.result))
        offsets = accumulate(map(cache_lines, allocs[:-1]), initial=0)
    else:
        clock = _Clock(block)
        requests = [clock.request(alloc) for alloc in allocs]
        # A size that only a `loop.stop` guards may be negative, in a branch that is not taken.
        if any(isinstance(op, loop.StopOp) for op in clock.first):
            requests = [each._replace(size=expr.maximum(each.size, 0)) for each in requests]
        offsets = place(requests)
    for alloc, offset in zip(allocs, offsets, strict=True):
        alloc.properties["offset"] = SizeAttr(offset * CACHE_LINE_BYTES)


class _Clock:
    """Numbers the operations of a body, those inside its loops too."""

    def __init__(self, block: Block) -> None:
        ops = list(block.walk())
        self.first = {op: now for now, op in enumerate(ops)}
        self.last: dict[Operation, int] = {}
        for op in reversed(ops):
            end = op.regions[0].block.last_op if op.regions else None
            self.last[op] = self.last[end] if end else self.first[op]

    def request(self, alloc: loop.AllocOp) -> Request:
        """A buffer's size and lifetime.

        A loop may keep data in it between iterations, so it lives through any loop that uses it.
        The exception is a `loop.parallel` that is its only user, whose iterations are independent.
        """
        if not (users := _users(alloc.result)):
            return Request(0, 0, 0)
        spans = _ancestors_in(alloc.parent, users)
        if len(spans) == 1 and isinstance(only := next(iter(spans)), loop.ParallelOp):
            spans = _ancestors_in(only.block, users)
        first, last = min(self.first[op] for op in spans), max(self.last[op] for op in spans)
        return Request(cache_lines(alloc), first, last)


def _users(buffer: SSAValue) -> list[Operation]:
    """What touches a buffer's memory, directly or through views."""
    users: list[Operation] = []
    pending = [buffer]
    while pending:
        for use in pending.pop().uses:
            if isinstance(use.operation, loop.ViewOp):
                pending.append(use.operation.result)
            else:
                users.append(use.operation)
    return users


def _ancestors_in(block: Block | None, ops: list[Operation]) -> set[Operation]:
    assert block is not None
    return {block.find_ancestor_op_in_block(op) or op for op in ops}
