"""Choosing which of a GPU kernel's buffers lie in shared memory."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...dialects import loop
from ...dialects.core.attributes import Word
from ...dialects.loop.memory import GLOBAL, SHARED
from ...dialects.loop.threads import shared_memory_bytes
from ...dialects.targets.target import CACHE_LINE_BYTES, is_for_gpu, target_of
from ..rewriting.base import Pass
from .plan_memory import cache_lines, smallest_first


@dataclass(frozen=True)
class AssignSpaces(Pass):
    """Give a memory space to each `loop.alloc` in a GPU's kernel that has none.

    Shared memory is much faster than global memory, but the more a block takes, the fewer blocks
    run at once. Buffers that already have `space = shared` take theirs first. The others follow,
    smallest first, up to 48 KiB in all, or in a kernel with asynchronous copies up to all that a
    block can have. The rest go to global memory, as do those of an open size and those that a
    `loop.copy_async` reads.

        %a = loop.alloc : !loop.buffer<f32[10000]>       space = global
        %b = loop.alloc : !loop.buffer<f32[4000]>        space = shared
        %c = loop.alloc : !loop.buffer<f32[@n]>          space = global

    A buffer that gets a space loses its offset, so `--plan-memory` must follow. For a CPU, which
    has one space, the pass does nothing.
    """

    name = "assign-spaces"

    def run(self, module: ModuleOp) -> None:
        if is_for_gpu(module):
            for kernel in [op for op in module.ops if isinstance(op, loop.KernelOp)]:
                target, most = target_of(module), shared_memory_bytes(target_of(module))
                is_pipelined = any(isinstance(op, loop.WaitCopiesOp) for op in kernel.walk())
                room = most if is_pipelined else min(target.l1_bytes, most)
                _assign(kernel, room // CACHE_LINE_BYTES)


def _assign(kernel: loop.KernelOp, capacity: int) -> None:
    """`capacity` counts cache lines, as the memory plan does."""
    allocs = [op for op in kernel.walk() if isinstance(op, loop.AllocOp)]
    for op in kernel.walk():
        if isinstance(op, loop.CopyAsyncOp) and isinstance(op.source.owner, loop.AllocOp):
            op.source.owner.space = Word(GLOBAL)
    taken = sum(cache_lines(op) for op in allocs if op.memory_space == SHARED)
    for alloc in smallest_first([op for op in allocs if op.space is None]):
        taken += cache_lines(alloc)
        alloc.space = Word(SHARED if isinstance(taken, int) and taken <= capacity else GLOBAL)
        alloc.offset = None
