"""Making threads wait for each other, only where one could see or spoil another's work."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ...dialects import expr, loop, program
from ...dialects.expr import Size
from ...dialects.target import CACHE_LINE_BYTES
from ..base import Pass
from .plan_memory import cache_lines

# Each call is compared with the accesses since the last barrier. Beyond this many they count as
# touching everything, which keeps the pass linear and costs one barrier in dozens of kernels.
_MAX_PENDING = 64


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
    """

    name = "place-barriers"

    def run(self, module: ModuleOp) -> None:
        kernels = {
            name: _Kernel(op.is_parallel, op.written)
            for name, op in program.definitions(module).items()
            if isinstance(op, loop.KernelOp)
        }
        for function in program.functions(module):
            for block in function.body.blocks:
                _place(block, kernels)


class _Kernel(NamedTuple):
    is_parallel: bool
    written: list[bool]


class _Extent(NamedTuple):
    """Bytes of the arena, or by default the whole of something that lies apart from all else."""

    space: Hashable
    start: Size = 0
    stop: Size = 1

    def overlaps(self, other: _Extent) -> bool:
        if self.space != other.space:
            return _EVERYTHING in (self, other)
        return not (_at_most(self.stop, other.start) or _at_most(other.stop, self.start))


_EVERYTHING = _Extent(object())
_ARENA = object()


class _Access(NamedTuple):
    extent: _Extent
    writes: bool
    is_parallel: bool

    def conflicts_with(self, other: _Access) -> bool:
        return (
            (self.writes or other.writes)
            and (self.is_parallel or other.is_parallel)
            and self.extent.overlaps(other.extent)
        )


def _place(block: Block, kernels: dict[str, _Kernel]) -> None:
    pending: set[_Access] = set()  # since the last barrier
    for op in list(block.ops):
        if isinstance(op, loop.BarrierOp):
            pending.clear()
        elif isinstance(op, loop.CallOp):
            accesses = _accesses(op, kernels[op.callee])
            if any(new.conflicts_with(old) for new in accesses for old in pending):
                barrier = loop.BarrierOp.make()
                barrier.location = op.location
                block.insert_op_before(barrier, op)
                pending.clear()
            pending.update(accesses)
            if len(pending) > _MAX_PENDING:
                pending = {access._replace(extent=_EVERYTHING) for access in pending}


def _accesses(call: loop.CallOp, kernel: _Kernel) -> list[_Access]:
    return [
        _Access(_extent(buffer), writes, kernel.is_parallel)
        for buffer, writes in zip(call.operands, kernel.written, strict=True)
        if not isinstance(buffer.owner, loop.ConstantOp)
    ]


def _extent(buffer: SSAValue) -> _Extent:
    owner = buffer.owner
    if isinstance(owner, loop.AllocOp) and owner.offset is not None:
        start = owner.offset.data
        return _Extent(_ARENA, start, start + cache_lines(owner) * CACHE_LINE_BYTES)
    return _Extent(owner.symbol.data if isinstance(owner, loop.GlobalOp) else buffer)


def _at_most(a: Size, b: Size) -> bool:
    return a <= b if isinstance(a, int) and isinstance(b, int) else expr.is_nonnegative(b - a)
