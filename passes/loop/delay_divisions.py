"""Ordering a GPU thread's arithmetic so that the chains of several gates overlap."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ...dialects import loop, scalar
from ...dialects.core.sizes import expr
from ...dialects.core.types.values import spec_of
from ...dialects.loop.tiles import TileOp
from ...dialects.targets.target import is_for_gpu
from ..rewriting.base import Pass

# The operands of all the divisions wait in registers, so this bounds their elements.
MAX_WAITING = 32

_MOVABLE = (scalar.ScalarOp, TileOp, loop.IndexOp, loop.LoadOp, loop.GatherOp, loop.ApplyOp)


@dataclass(frozen=True)
class DelayDivisions(Pass):
    """On a GPU, put a division of floats after all the loads and arithmetic that can precede it.

        %a = loop.load %x[0]                %a = loop.load %x[0]
        %p = scalar.div %one, %a     =>     %b = loop.load %x[64]
        %b = loop.load %x[64]               %p = scalar.div %one, %a
        %q = scalar.div %one, %b            %q = scalar.div %one, %b

    An exact division has a branch for rare operands, and `ptxas` moves nothing across that. The
    gates of a recurrent cell each end in one, so their loads and polynomials would run in turn.
    """

    name = "delay-divisions"

    def run(self, module: ModuleOp) -> None:
        kernels = [op for op in module.ops if isinstance(op, loop.KernelOp)]
        for kernel in kernels if is_for_gpu(module) else ():
            for block in dict.fromkeys(op.parent for op in kernel.walk() if _divides(op)):
                assert block is not None
                for can_move, run in groupby(list(block.ops), lambda op: isinstance(op, _MOVABLE)):
                    if can_move:
                        _reorder(block, list(run))


def _reorder(block: Block, ops: list[Operation]) -> None:
    waiting = sum(expr.fixed(spec_of(op.results[0]).size) for op in ops if _divides(op))
    if not 0 < waiting <= MAX_WAITING:
        return
    # An operation's rank is odd if it divides, and is 2 for each division that it waits for.
    ranks: dict[object, int] = {}
    for op in ops:
        rank = max([ranks.get(operand.owner, 0) for operand in op.operands], default=0)
        ranks[op] = rank + rank % 2 + _divides(op)
    following = ops[-1].next_op
    for op in sorted(ops, key=ranks.__getitem__):
        op.detach()
        block.insert_op_before(op, following) if following else block.add_op(op)


def _divides(op: Operation) -> bool:
    return isinstance(op, scalar.FunctionOp) and op.FUNCTION.name == "div" and op.dtype.is_float
