"""A scan's loop as plain data: the kernels of one step, and the memory that each is given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ....dialects import loop, scalar
from ....dialects.core.operation import Definition
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.values import spec_of
from ....dialects.loop.control import Carrying
from ....dialects.loop.memory import MemoryOp
from ....dialects.loop.tiles import TileOp
from ....dialects.loop.views import whole_of
from ....dialects.targets.target import WARP_THREADS
from ..block_barriers import dependence_on, place_syncs

STEP = expr.variable("step")
"""The scan's counter, in the offsets of bindings."""

BUFFER_OPS = (loop.AllocOp, loop.ConstantOp, loop.GlobalOp)
ARITHMETIC = (scalar.ScalarOp, TileOp, loop.IndexOp, loop.ContractOp, loop.ApplyOp)
_MOVES = (loop.LoadOp, loop.GatherOp, loop.StoreOp)
_MEETINGS = (loop.SyncOp, loop.ExchangeOp)
_IN_A_TASK = (*ARITHMETIC, *_MOVES, *_MEETINGS, loop.ForOp, loop.IfOp, loop.YieldOp, loop.RequireOp)


class Binding(NamedTuple):
    """Where a kernel's argument lies: in a buffer that is the same in every step."""

    root: SSAValue
    offset: Size


@dataclass(eq=False)
class Phase:
    """One call in a step. A task is an iteration of its parallel loop, which was one block's."""

    kernel: loop.KernelOp
    """A copy, with the barriers that a task needs."""
    thread: loop.ThreadOp
    grid: loop.ParallelOp
    bindings: dict[SSAValue, Binding]

    @property
    def tasks(self) -> Size:
        return self.grid.stop.data

    @property
    def threads(self) -> int:
        return self.thread.count.data

    @property
    def allocs(self) -> list[loop.AllocOp]:
        return [op for op in self.kernel.block.ops if isinstance(op, loop.AllocOp)]

    @property
    def written(self) -> list[SSAValue]:
        return [x for x in self.bindings if any(_is_store(use.operation) for use in x.uses)]

    @property
    def read(self) -> list[SSAValue]:
        return [x for x in self.bindings if any(use.operation.results for use in x.uses)]


@dataclass(eq=False)
class Scan:
    op: loop.ForOp
    phases: list[Phase]

    @property
    def steps(self) -> Size:
        return self.op.stop.data

    @property
    def roots(self) -> list[SSAValue]:
        return list(dict.fromkeys(b.root for phase in self.phases for b in phase.bindings.values()))

    @property
    def written_roots(self) -> set[SSAValue]:
        return {phase.bindings[each].root for phase in self.phases for each in phase.written}


def scan_of(op: loop.ForOp, kernels: Mapping[str, Definition]) -> Scan | None:
    """If its body only calls kernels that can share their blocks."""
    if op.indices or op.start.data != 0:
        return None
    bindings: dict[SSAValue, Binding] = {}
    phases: list[Phase] = []

    def binding(buffer: SSAValue) -> Binding:
        return bindings.get(buffer, Binding(buffer, 0))

    for each in op.block.ops:
        if isinstance(each, loop.ViewOp) and set(each.indices) <= {op.counter}:
            root, start = binding(each.buffer)
            offset = expr.substitute(
                each.offset.data, dict.fromkeys(expr.variables(each.offset.data), STEP)
            )
            bindings[each.result] = Binding(root, start + offset)
        elif isinstance(each, loop.CallOp) and not each.indices:
            phase = _phase_of(kernels[each.callee], list(map(binding, each.buffers)))
            if not phase:
                return None
            phases.append(phase)
        elif not isinstance(each, BUFFER_OPS):
            return None
    scan = Scan(op, phases)
    # As arguments of one kernel, a buffer that is written must not overlap another.
    wholes = list(map(whole_of, scan.roots))
    overlaps = any(wholes.count(whole_of(root)) > 1 for root in scan.written_roots)
    return scan if phases and not overlaps else None


def _phase_of(callee: Definition, bindings: list[Binding]) -> Phase | None:
    kernel = callee.clone()
    assert isinstance(kernel, loop.KernelOp)
    thread, *rest = [op for op in kernel.block.ops if not _is_plain_alloc(op)] or [None]
    if not (isinstance(thread, loop.ThreadOp) and thread.count.data >= WARP_THREADS):
        return None
    if len(rest) != 1 or not isinstance(grid := rest[0], loop.ParallelOp):
        return None
    if grid.indices or grid.start.data != 0:
        return None
    place_syncs(kernel)
    for alloc in list(filter(_is_plain_alloc, grid.walk())):
        alloc.detach()
        kernel.block.insert_op_before(alloc, grid)
    inside = list(grid.block.walk())
    # Several tasks will share a block, so all must take the same way to wherever threads meet.
    uneven = dependence_on(grid.counter)[1]
    if any(isinstance(each, _MEETINGS) for op in uneven for each in op.walk()):
        return None
    if not all(isinstance(op, _IN_A_TASK) for op in inside):
        return None
    return Phase(kernel, thread, grid, dict(zip(kernel.buffers, bindings, strict=True)))


def loops_around(op: MemoryOp) -> list[Carrying]:
    """The loops and conditions between an access and its task."""
    around: list[Carrying] = []
    while isinstance(parent := (around[-1] if around else op).parent_op(), loop.ForOp | loop.IfOp):
        around.append(parent)
    return around


def _is_plain_alloc(op: Operation) -> bool:
    is_unplanned = isinstance(op, loop.AllocOp) and not any(op.options.values())
    return is_unplanned and isinstance(spec_of(op.results[0]).size, int)


def _is_store(op: Operation) -> bool:
    return isinstance(op, loop.StoreOp)
