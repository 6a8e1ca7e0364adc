"""An upper bound on the work of loop IR, counted in operations on single elements."""

from __future__ import annotations

import math

from xdsl.ir import Block, Operation

from ...dialects import loop
from ...dialects.core.operation import Call, Definition, RegionOp
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.values import is_tile, tile_shape
from ...dialects.loop.control import Counting

# Threads take some hundreds of nanoseconds to meet.
_BARRIER_WORK = 256


class Work:
    """The bound for blocks and operations. It is infinite where open sizes or the data decide."""

    def __init__(self) -> None:
        self._callees: dict[str, Block] = {}
        self._known: dict[Block | Operation, float] = {}

    def define(self, callee: Definition) -> None:
        self._callees[callee.symbol_name] = callee.block

    def of_block(self, block: Block) -> float:
        if block not in self._known:
            self._known[block] = 1 + sum(map(self.of, block.ops))
        return self._known[block]

    def of(self, op: Operation) -> float:
        if op not in self._known:
            self._known[op] = self._counted(op)
        return self._known[op]

    def _counted(self, op: Operation) -> float:
        match op:
            case Counting():
                steps = most_steps(op.start.data, op.stop.data)
                return (
                    max(steps, 1) * self.of_block(op.block) if isinstance(steps, int) else math.inf
                )
            case loop.WhileOp():
                return math.inf
            case RegionOp():
                return self.of_block(op.block)
            case Call():
                return self.of_block(self._callees[op.callee])
            case loop.BarrierOp():
                return _BARRIER_WORK
            case _:
                tiles = filter(is_tile, op.results or op.operands)
                return max((math.prod(tile_shape(tile)) for tile in tiles), default=1)


def most_steps(start: Size, stop: Size) -> Size | None:
    """A bound on a loop's steps, if one is known. From `8 * i` to `min(8 * i + 8, @n)` it is 8."""
    if (last := expr.as_atom(stop)) and last.kind == "min":
        bounds = [most_steps(start, each) for each in last.args]
    elif (first := expr.as_atom(start)) and first.kind == "max":
        bounds = [most_steps(each, stop) for each in first.args]
    else:
        return Bounds({}).range(stop - start)[1]
    known = [bound for bound in bounds if bound is not None]
    return min(known, key=lambda bound: bound if isinstance(bound, int) else math.inf, default=None)
