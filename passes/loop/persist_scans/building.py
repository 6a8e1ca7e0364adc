"""Writing the kernel that runs a whole scan, and the small one that prepares its memory.

    loop.parallel %block {
      load the weights                                 they stay in registers
      loop.for %step carry(this step's inputs) {
        load the next step's inputs
        for each phase: its task, and then a wait for the other blocks
      }
    }

A block's threads are cut into groups, and each takes one task of a phase. A group that is left over
repeats the last task and stores nothing, so that all take the same way through the barriers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects import loop
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.values import BufferType, spec_of, tile_type
from ....dialects.loop.builder import Builder
from ....dialects.loop.indexing import INDEX_TYPE
from ....dialects.loop.memory import SHARED, MemoryOp
from .flows import Flow
from .registers import Registers
from .steps import Phase, Scan


@dataclass(frozen=True)
class Grid:
    """A scan on so many threads a block. Without `flows`, its blocks wait at barriers."""

    scan: Scan
    threads: int
    flows: Sequence[Flow] | None

    def blocks_of(self, phase: Phase) -> Size:
        return expr.ceildiv(phase.tasks, self.threads // phase.threads)

    @property
    def blocks(self) -> Size:
        blocks = self.blocks_of(self.scan.phases[0])
        for phase in self.scan.phases[1:]:
            blocks = expr.maximum(blocks, self.blocks_of(phase))
        return blocks

    @property
    def meeting_place(self) -> Spec:
        """The barrier's counter, or two halves of a mailbox for each flow."""
        if self.flows is None:
            return Spec((1,), DType.I32)
        return Spec((2, sum(flow.size for flow in self.flows)), DType.I64)

    def mailbox(self, flow: Flow, tag: Size) -> Size:
        """Where a flow's messages lie. Those of step `t` have the tag `t + 1`."""
        flows = list(self.flows or ())
        return tag % 2 * self.meeting_place.shape[1] + sum(
            f.size for f in flows[: flows.index(flow)]
        )

    @property
    def first_states(self) -> dict[SSAValue, Size]:
        """The buffers that `start_kernel` reads, each with the offset of a flow's first value."""
        return {root: at for flow in self.flows or () for root, at in self.first_state(flow)}

    def first_state(self, flow: Flow) -> list[tuple[SSAValue, Size]]:
        bindings = {key: each for phase in self.scan.phases for key, each in phase.bindings.items()}
        carried = [bindings[reader] for reader, lag in flow.readers.items() if lag]
        return [(root, expr.substitute(at, {"step": 0})) for root, at in carried[:1]]


def start_kernel(name: str, grid: Grid) -> loop.KernelOp:
    """It runs before every launch of the scan, so nothing depends on how the last one ended."""
    threads = 1 if grid.flows is None else grid.threads
    kernel, b, thread, buffers, meeting = _kernel(name, grid, list(grid.first_states), threads)
    zero = b.constant(0, DType.I32)
    if grid.flows is None:
        b.store(meeting, 0, zero)

    def post(flow: Flow, element: Size) -> None:
        first = [b.load(buffers[root], at + element) for root, at in grid.first_state(flow)]
        for tag, value in enumerate([*(first or [zero]), zero]):
            b.build(loop.SendOp, [meeting, value, zero], offset=grid.mailbox(flow, tag) + element)

    for flow in grid.flows or ():
        for start in range(0, flow.size, threads):
            b.when(thread, flow.size - start, partial(post, flow, start + thread))
    return kernel


def scan_kernel(name: str, grid: Grid) -> loop.KernelOp:
    return _Writer(name, grid).kernel


def _kernel(
    name: str, grid: Grid, roots: list[SSAValue], threads: int
) -> tuple[loop.KernelOp, Builder, Size, dict[SSAValue, SSAValue], SSAValue]:
    """An empty one, with a builder, the thread's number, and the arguments."""
    block = Block(arg_types=[*(root.type for root in roots), BufferType(grid.meeting_place)])
    kernel = loop.KernelOp.make([], [], [Region(block)], symbol=name)
    kernel.location = grid.scan.op.location
    b = Builder(block, kernel.location, checked=False)
    (thread,) = b.build(loop.ThreadOp, [], [INDEX_TYPE], count=threads)
    *arguments, meeting = block.args
    thread.ssa.name_hint, meeting.name_hint = "thread", "counter" if grid.flows is None else "mail"
    for root, argument in zip(roots, arguments, strict=True):
        argument.name_hint = root.name_hint
    return kernel, b, b.variable(thread), dict(zip(roots, arguments, strict=True)), meeting


class _Writer:
    def __init__(self, name: str, grid: Grid) -> None:
        self.grid, self.scan, self.flows = grid, grid.scan, list(grid.flows or ())
        parts = _kernel(name, grid, self.scan.roots, grid.threads)
        self.kernel, self.b, self.thread, self.buffers, self.meeting = parts
        self.registers = Registers(self.scan, grid.threads)
        self.copies = [self._shared((2, self._padded(flow)), flow.written) for flow in self.flows]
        """For each flow, the block's copy of its last two values."""
        self.private: dict[SSAValue, SSAValue] = {
            op.result: self._shared(
                (grid.threads // phase.threads, spec_of(op.result).size), op.result
            )
            for phase in self.scan.phases
            for op in phase.allocs
        }
        self.b.parallel(grid.blocks, self._block, name="block")

    def _shared(self, shape: tuple[Size, Size], like: SSAValue) -> SSAValue:
        return self.b.alloc(shape, spec_of(like).dtype, space=SHARED)

    def _padded(self, flow: Flow) -> int:
        return math.ceil(flow.size / self.grid.threads) * self.grid.threads

    def _block(self, block: Size) -> None:
        b, carried = self.b, [flow for flow in self.flows if any(flow.readers.values())]

        def step(counter: Size) -> None:
            for number, phase in enumerate(self.scan.phases):
                self._task(phase, block, counter)
                if self.grid.flows is None:
                    barriers = counter * len(self.scan.phases) + number + 1
                    arrivals = b.index(barriers * self.grid.blocks, dtype=DType.I32)
                    b.build(loop.GridSyncOp, [self.meeting, arrivals], offset=0)
                else:
                    sent = [flow for flow in self.flows if flow.phase is phase and flow.is_mailed]
                    self._receive(sent, counter + 1)

        if carried:
            self._receive(carried, 0)
        b.repeat(0, self.scan.steps, step, name="step")
        steps = b.created[-1]
        assert isinstance(steps, loop.ForOp)
        written = {self.buffers[root] for root in self.scan.written_roots}
        self.registers.fill(steps, set(self.buffers.values()) - written)

    def _receive(self, flows: list[Flow], tag: Size) -> None:
        """The block's threads fetch the flows together, into their copies."""
        b, number = self.b, self.b.index(tag, dtype=DType.I32)
        for flow in flows:
            padded, threads = self._padded(flow), self.grid.threads
            element = self.thread + (loop.ROW * threads if padded > threads else 0)
            inside = element if padded == flow.size else expr.minimum(element, flow.size - 1)
            rows, dtype = padded // threads, spec_of(flow.written).dtype
            type_ = tile_type(Spec((rows, 1), dtype))
            at = self.grid.mailbox(flow, tag) + inside
            (value,) = b.build(loop.ReceiveOp, [self.meeting, number], [type_], offset=at)
            # Idle groups of threads read other blocks' parts, so both halves must be written.
            for half in [tag % 2] if flow.is_mailed else [0, 1]:
                b.store(self.copies[self.flows.index(flow)], half * padded + element, value)
        b.build(loop.SyncOp)

    def _task(self, phase: Phase, block: Size, step: Size) -> None:
        b, groups = self.b, self.grid.threads // phase.threads
        group, thread = (self.thread // phase.threads, self.thread % phase.threads)
        group, thread = (group, thread) if groups > 1 else (0, self.thread)
        task = block * groups + group
        is_full = self.grid.blocks * groups == phase.tasks
        values = {
            phase.thread.result: b.index(thread).ssa,
            phase.grid.counter: b.index(
                task if is_full else expr.minimum(task, phase.tasks - 1)
            ).ssa,
        }

        def access(op: MemoryOp) -> None:
            if op.buffer in self.private:
                _move(b, op, self.private[op.buffer], group * spec_of(op.buffer).size)
            elif op.results:
                _move(b, op, *self._source(phase, op.buffer, step))
            elif is_full:
                self._store(phase, op, step)
            else:
                b.when(task, phase.tasks, partial(self._store, phase, op, step))

        ops = self._cloned(phase.grid.block, values)
        for op in [each for outer in ops for each in outer.walk() if isinstance(each, MemoryOp)]:
            with b.at(op):
                access(op)
            assert op.parent is not None
            op.parent.erase_op(op)

    def _cloned(self, block: Block, values: dict[SSAValue, SSAValue]) -> list[Operation]:
        """Copy a task, with the loops written out whose weights will stay in registers."""
        b, cloned = self.b, list[Operation]()
        for op in [op for op in block.ops if not isinstance(op, loop.YieldOp)]:
            if isinstance(op, loop.ForOp) and op in self.registers.unrolled:
                carried = [values[each] for each in op.initial]
                for trip in range(expr.fixed(op.start.data), expr.fixed(op.stop.data)):
                    values.update(zip(op.block.args, [b.index(trip).ssa, *carried], strict=True))
                    cloned += self._cloned(op.block, values)
                    carried = [values[each] for each in op.yielded]
                values.update(zip(op.results, carried, strict=True))
            else:
                b.location = op.location
                b.insert(copy := op.clone(values))
                cloned.append(copy)
        return cloned

    def _source(self, phase: Phase, argument: SSAValue, step: Size) -> tuple[SSAValue, Size]:
        for flow, copy in zip(self.flows, self.copies, strict=True):
            if argument in flow.readers:
                return copy, (step + 1 - flow.readers[argument]) % 2 * self._padded(flow)
        root, offset = phase.bindings[argument]
        return self.buffers[root], expr.substitute(offset, {"step": step})

    def _store(self, phase: Phase, op: MemoryOp, step: Size) -> None:
        b = self.b
        for flow, copy in zip(self.flows, self.copies, strict=True):
            if flow.written is op.buffer and flow.is_mailed:
                at = self.grid.mailbox(flow, step + 1) + b.expression(op, "offset")
                tag = b.index(step + 1, dtype=DType.I32)
                b.build(loop.SendOp, [self.meeting, *op.tiles, tag], offset=at)
            elif flow.written is op.buffer:
                _move(b, op, copy, (step + 1) % 2 * self._padded(flow))
        root, offset = phase.bindings[op.buffer]
        _move(b, op, self.buffers[root], expr.substitute(offset, {"step": step}))


def _move(b: Builder, op: MemoryOp, buffer: SSAValue, start: Size) -> None:
    """Write the same access, to the part of another buffer from `start` on."""
    active = None if op.active is None else b.expression(op, "active")
    offset, b.location = start + b.expression(op, "offset"), op.location
    results = b.build(type(op), [buffer, *op.tiles], op.result_types, offset=offset, active=active)
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new.ssa)
