"""Making threads wait for each other, only where one could see or spoil another's work."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.targets.target import is_for_gpu
from ..rewriting.base import Pass
from .barrier_elision import guard_barriers, single_threaded_loops, unguard_barriers
from .conflicts import BufferUse, access_of_read, accesses_of, across_iterations, bounded, conflict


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

    A GPU needs none, because its launches never overlap.
    """

    name = "place-barriers"

    def run(self, module: ModuleOp) -> None:
        if is_for_gpu(module):
            return
        definitions = program.definitions(module).items()
        kernels = {name: op for name, op in definitions if isinstance(op, loop.KernelOp)}
        placer = _Placer(kernels)
        for function in program.functions(module):
            for block in function.body.blocks:
                elided = list(single_threaded_loops(block, kernels))
                for steps, slack in elided:
                    unguard_barriers(steps, slack)
                placer.place(block, set())
                for steps, slack in elided:
                    guard_barriers(steps, slack)


class _Exposure(NamedTuple):
    """The accesses of some operations that no barrier among them keeps from their neighbours."""

    first: set[BufferUse]
    last: set[BufferUse]
    always_waits: bool


class _Placer:
    def __init__(self, kernels: dict[str, loop.KernelOp]) -> None:
        self.kernels = {name: (op.written, op.is_parallel) for name, op in kernels.items()}
        self.regions: dict[Operation, _Exposure] = {}

    def place(self, block: Block, pending: set[BufferUse]) -> _Exposure:
        """Add barriers to a block, which `pending` precedes with no barrier in between."""
        first, last, has_waited = set[BufferUse](), set[BufferUse](), False
        for op in list(block.ops):
            own = self._exposure(op)
            if conflict(own.first, pending) or conflict(own.first, last):
                barrier = loop.BarrierOp.make()
                barrier.location = op.location
                block.insert_op_before(barrier, op)
                pending, last, has_waited = set(), set(), True
            if not has_waited:
                first = bounded(first | own.first)
            if own.always_waits:
                pending, last, has_waited = set(), set(), True
            last = bounded(last | own.last)
        return _Exposure(first, last, has_waited)

    def _exposure(self, op: Operation) -> _Exposure:
        if isinstance(op, loop.CallOp):
            accesses = accesses_of(op, *self.kernels[op.callee])
            return _Exposure(accesses, accesses, False)
        if isinstance(op, loop.ReadOp):
            return _Exposure({access_of_read(op)}, {access_of_read(op)}, False)
        if isinstance(op, loop.ForOp | loop.WhileOp | loop.IfOp):
            if op not in self.regions:
                self.regions[op] = self._place_inside(op)
            return self.regions[op]
        return _Exposure(set(), set(), isinstance(op, loop.BarrierOp))

    def _place_inside(self, op: loop.ForOp | loop.WhileOp | loop.IfOp) -> _Exposure:
        """First within one iteration, and then against what the earlier ones leave pending."""
        alone = self.place(op.block, set())
        if isinstance(op, loop.IfOp):
            return alone._replace(always_waits=False)
        first, last, waits = self.place(op.block, across_iterations(alone.last))
        runs = isinstance(op, loop.ForOp) and expr.is_nonnegative(op.stop.data - op.start.data - 1)
        return _Exposure(across_iterations(first), across_iterations(last), waits and runs)
