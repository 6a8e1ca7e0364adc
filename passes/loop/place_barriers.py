"""Making threads wait for each other, only where one could see or spoil another's work."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ...dialects import expr, loop, program
from ..base import Pass
from .accesses import Access, accesses_of, across_iterations, bounded, conflict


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
    gets one barrier, and steps that thread 0 runs alone get none.
    """

    name = "place-barriers"

    def run(self, module: ModuleOp) -> None:
        placer = _Placer(module)
        for function in program.functions(module):
            for block in function.body.blocks:
                placer.place(block, set())


class _Exposure(NamedTuple):
    """The accesses of some operations that no barrier among them keeps from their neighbours."""

    first: set[Access]
    last: set[Access]
    always_waits: bool


class _Placer:
    def __init__(self, module: ModuleOp) -> None:
        self.kernels = {
            name: (op.written, op.is_parallel)
            for name, op in program.definitions(module).items()
            if isinstance(op, loop.KernelOp)
        }
        self.loops: dict[loop.ForOp, _Exposure] = {}

    def place(self, block: Block, pending: set[Access]) -> _Exposure:
        """Add barriers to a block, which `pending` precedes with no barrier in between."""
        first, last, has_waited = set[Access](), set[Access](), False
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
        if isinstance(op, loop.ForOp):
            if op not in self.loops:
                self.loops[op] = self._place_in_loop(op)
            return self.loops[op]
        return _Exposure(set(), set(), isinstance(op, loop.BarrierOp))

    def _place_in_loop(self, op: loop.ForOp) -> _Exposure:
        """First within one iteration, and then against what the earlier ones leave pending."""
        alone = self.place(op.block, set())
        first, last, waits = self.place(op.block, across_iterations(alone.last))
        runs = expr.is_nonnegative(op.stop.data - op.start.data - 1)
        return _Exposure(across_iterations(first), across_iterations(last), waits and runs)
