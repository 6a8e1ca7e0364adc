"""Giving each buffer its place in an arena."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation

from ...dialects import expr, loop
from ...dialects.attributes import SizeAttr
from ...dialects.expr import Size
from ...dialects.target import CACHE_LINE_BYTES
from ...dialects.types import spec_of
from ..base import Pass
from .packing import Request, pack


@dataclass(frozen=True)
class PlanMemory(Pass):
    """Give every `loop.alloc` an offset, so that buffers that are never live together share memory.

    A function has one arena, and a kernel has one private area for each thread. A buffer is live
    from its first use to its last, and starts on a cache line.

        %a = loop.alloc : !loop.buffer<f32[100]>         offset = 0
        %b = loop.alloc : !loop.buffer<f32[100]>         offset = 448
        %c = loop.alloc : !loop.buffer<f32[100]>         offset = 0
        loop.call @k(%x, %a)
        loop.call @k(%a, %b)
        loop.call @k(%b, %c)
    """

    name = "plan-memory"

    def run(self, module: ModuleOp) -> None:
        for op in module.ops:
            if isinstance(op, FuncOp | loop.KernelOp) and op.body.blocks:
                _plan(op.body.block)


def cache_lines(alloc: loop.AllocOp) -> Size:
    """How many the plan sets aside for a buffer."""
    return expr.ceildiv(spec_of(alloc.result).nbytes, CACHE_LINE_BYTES)


def _plan(block: Block) -> None:
    allocs = [op for op in block.walk() if isinstance(op, loop.AllocOp)]
    if not allocs:
        return
    clock = _Clock(block)
    offsets = pack([clock.request(alloc) for alloc in allocs])
    for alloc, offset in zip(allocs, offsets, strict=True):
        alloc.properties["offset"] = SizeAttr(offset * CACHE_LINE_BYTES)


class _Clock:
    """Numbers the steps of a body.

    A whole `loop.for` is one step, since memory may carry data from one iteration to the next. The
    iterations of a `loop.parallel` are independent, so its body counts step by step.
    """

    def __init__(self, block: Block) -> None:
        self.step: dict[Operation, int] = {}
        self.outermost: dict[Operation, Operation] = {}
        self.steps_of: dict[Operation, list[int]] = {}
        now = 0
        for outer in block.ops:
            self.steps_of[outer] = []
            for op in outer.block.ops if isinstance(outer, loop.ParallelOp) else [outer]:
                now += 1
                self.steps_of[outer].append(now)
                for inner in op.walk():
                    self.step[inner], self.outermost[inner] = now, outer

    def request(self, alloc: loop.AllocOp) -> Request:
        users = [use.operation for use in alloc.result.uses]
        if not users:
            return Request(0, 0, 0)
        steps = [self.step[user] for user in users]
        outermost = {self.outermost[user] for user in users}
        if len(outermost) > 1:  # What is also used outside a parallel loop lasts through all of it.
            steps = [self.steps_of[op][end] for op in outermost for end in (0, -1)]
        return Request(cache_lines(alloc), min(steps), max(steps))
