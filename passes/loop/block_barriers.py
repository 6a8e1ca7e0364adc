"""The barriers inside a GPU's kernel: `loop.sync` in place of `lockstep`.

Two accesses conflict if they may touch the same memory and one of them writes. `barrier_walk.py`
then puts a `loop.sync` between them. Three kinds of pair are known to be harmless:

    store %a[%t * 2 + %i]; load %a[%t * 2 + %i]    the same address, and so the same thread
    store %b[%t * 8 + %i]; load %b[%t * 8 + %j]    %b has 8 elements for each thread
    store %out[%t]; store %out[%t + 64]            the kernel says `stores_once`

Every thread must reach a barrier, so none goes inside a loop or a condition whose bounds depend on
the thread. Such a region is called divergent, and counts as one operation.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from ...dialects import loop
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr_syntax import slot
from ...dialects.core.types.values import spec_of, tile_shape
from ...dialects.loop.control import Carrying
from ...dialects.loop.memory import MemoryOp
from .barrier_walk import BarrierWalk, Control
from .conflicts import Extent, extent_of

_READS = (loop.LoadOp, loop.GatherOp, loop.LoadMatricesOp)
_WRITES = (loop.StoreOp, loop.ScatterOp)


class _Use(NamedTuple):
    extent: Extent
    writes: bool
    pattern: Hashable
    """Which thread touches which element. Uses with equal patterns never conflict."""

    def conflicts_with(self, other: _Use) -> bool:
        is_ordered = (self.writes or other.writes) and self.pattern != other.pattern
        return is_ordered and self.extent.overlaps(other.extent)


def place_syncs(kernel: loop.KernelOp) -> None:
    thread = kernel.block.first_op
    if isinstance(thread, loop.ThreadOp) and thread.is_lockstep:
        if thread.count.data > 1:
            _InBlock(kernel, thread).place(kernel.block, set())
        thread.lockstep = thread.stores_once = None


class _InBlock(BarrierWalk[_Use]):
    BARRIER = loop.SyncOp

    def __init__(self, kernel: loop.KernelOp, thread: loop.ThreadOp) -> None:
        super().__init__()
        self.thread = thread
        self.varying, self.divergent = dependence_on(thread.result)
        accesses = [op for op in kernel.walk() if isinstance(op, _READS + _WRITES)]
        ordered = {op.buffer for op in accesses if isinstance(op, _WRITES)}
        if thread.stores_once and thread.stores_once.data:
            ordered -= {*kernel.buffers} - {op.buffer for op in accesses if isinstance(op, _READS)}
        self.accesses: dict[Operation, _Use] = {
            op: _Use(extent_of(op.buffer), isinstance(op, _WRITES), self._pattern(op))
            for op in accesses
            if op.buffer in ordered
        }
        # Whoever starts an asynchronous copy has put barriers around the buffer that it fills.
        for op in [op for op in kernel.walk() if isinstance(op, loop.CopyAsyncOp)]:
            if op.source in ordered:
                self.accesses[op] = _Use(extent_of(op.source), False, op)

    def uses(self, op: Operation) -> set[_Use] | None:
        if op.regions and op not in self.divergent:
            return None
        return {self.accesses[each] for each in op.walk() if each in self.accesses}

    def across_iterations(self, op: Control, uses: set[_Use]) -> set[_Use]:
        """A parallel loop's iterations may go to any block, so they cannot share an argument."""
        if isinstance(op, loop.ParallelOp):
            return {use for use in uses if not isinstance(use.extent.space, BlockArgument)}
        return uses

    def _pattern(self, op: MemoryOp | loop.LoadMatricesOp) -> Hashable:
        if isinstance(op, loop.LoadMatricesOp):
            return op
        guard = op.parent_op()
        while guard and guard not in self.divergent:
            guard = guard.parent_op()
        offsets = op.tiles[:1] if isinstance(op, loop.GatherOp | loop.ScatterOp) else ()
        inputs = (*offsets, *op.indices)
        varying = [value for value in inputs if value in self.varying]
        if not guard and varying == [self.thread.result] and self._keeps_to_own_slice(op):
            return op.buffer
        shape = tile_shape([*op.tiles, *op.results][0])
        return op.buffer, guard, op.offset, op.active, shape, inputs

    def _keeps_to_own_slice(self, op: MemoryOp) -> bool:
        """Whether the offset is `thread * n + rest`, in a buffer of `n` elements for each thread.

        All threads make this access, with the same `rest`. The first and the last stay inside the
        buffer, so `0 <= rest < n`.
        """
        if self.thread.result not in op.indices:
            return False
        thread = slot(op.indices.index(self.thread.result))
        n, left_over = expr.divide(spec_of(op.buffer).size, self.thread.count.data)
        rest = expr.variables(op.offset.data - thread * n, op.active_lanes or 0)
        return left_over == 0 and rest.isdisjoint(expr.variables(thread))


def dependence_on(thread: SSAValue) -> tuple[set[SSAValue], set[Operation]]:
    """The values that may differ between threads, and the regions whose bounds may."""
    varying, divergent, pending = {thread}, set[Operation](), [thread]
    while pending:
        for use in pending.pop().uses:
            op, at = use.operation, use.index
            affected: list[SSAValue] = list(op.results)
            if isinstance(op, loop.YieldOp):
                op = op.parent_op()
            if isinstance(op, Carrying) and at < len(op.results):
                affected = [op.carried[at], op.results[at]]
            elif isinstance(op, Carrying):
                divergent.add(op)
                affected += op.block.args
            pending += [value for value in affected if value not in varying]
            varying.update(affected)
    return varying, divergent
