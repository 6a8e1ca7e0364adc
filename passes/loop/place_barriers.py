"""Making threads wait for each other, only where one could see or spoil another's work."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects import loop
from ...dialects.core import program
from ...dialects.targets.target import is_for_gpu
from ..rewriting.base import Pass
from . import conflicts
from .barrier_elision import guard_barriers, single_threaded_loops, unguard_barriers
from .barrier_walk import BarrierWalk, Control
from .block_barriers import place_syncs
from .conflicts import BufferUse


@dataclass(frozen=True)
class PlaceBarriers(Pass):
    """Put a `loop.barrier` before each call that conflicts with one since the last barrier.

    Two calls conflict if one writes memory that the other touches, by the same buffer or through
    the memory plan, and they are not both run by thread 0 alone. The end of a function needs no
    barrier, because a run waits for all its threads.

        loop.call @k(%x, %a)                loop.call @k(%x, %a)
        loop.call @k(%x, %b)         =>     loop.call @k(%x, %b)
        loop.call @add(%a, %b, %y)          loop.barrier
                                            loop.call @add(%a, %b, %y)

    In a loop, a call also follows those of the iteration before. So a step of one parallel kernel
    gets one barrier, and steps that thread 0 runs alone get none. Where open sizes decide that, a
    `loop.if` around each barrier asks them. A `loop.read` is a read by all threads, so they agree
    on each condition, and pass the same barriers.

    A GPU needs no barrier between calls, because its launches never overlap. But the threads of a
    block must wait for each other inside a kernel. A kernel that asks for `lockstep` gets a
    `loop.sync` before each access that may touch what another thread has written, or overwrite what
    another has read. Any other kernel has its own barriers, and stays as it is.

        %t = loop.thread count = 64, lockstep = true       %t = loop.thread count = 64
        loop.store %tile[%t], %own                   =>    loop.store %tile[%t], %own
        %other = loop.load %tile[63 - %t]                  loop.sync
                                                           %other = loop.load %tile[63 - %t]
    """

    name = "place-barriers"

    def run(self, module: ModuleOp) -> None:
        definitions = program.definitions(module).items()
        kernels = {name: op for name, op in definitions if isinstance(op, loop.KernelOp)}
        for kernel in kernels.values():
            place_syncs(kernel)
        if is_for_gpu(module):
            return
        placer = _BetweenCalls(kernels)
        for function in program.functions(module):
            for block in function.body.blocks:
                elided = list(single_threaded_loops(block, kernels))
                for steps, slack in elided:
                    unguard_barriers(steps, slack)
                placer.place(block, set())
                for steps, slack in elided:
                    guard_barriers(steps, slack)


class _BetweenCalls(BarrierWalk[BufferUse]):
    BARRIER = loop.BarrierOp

    def __init__(self, kernels: dict[str, loop.KernelOp]) -> None:
        super().__init__()
        self.kernels = {name: (op.written, op.is_parallel) for name, op in kernels.items()}

    def uses(self, op: Operation) -> set[BufferUse] | None:
        if isinstance(op, loop.CallOp):
            return conflicts.uses_of_call(op, *self.kernels[op.callee])
        if isinstance(op, loop.ReadOp):
            return {conflicts.use_of_read(op)}
        return None if isinstance(op, Control) else set()

    def across_iterations(self, op: Control, uses: set[BufferUse]) -> set[BufferUse]:
        """In another iteration, a view may be any part of its buffer."""
        return {use._replace(view=None) for use in uses}

    def bounded(self, uses: set[BufferUse]) -> set[BufferUse]:
        return conflicts.bounded(uses)
