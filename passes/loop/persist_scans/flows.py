"""What passes from one kernel of a scan to a later one, if all of it can go without a barrier.

Each block keeps a copy of such a value in shared memory. An LSTM's output is needed by every block,
so it is mailed: whoever computes an element sends it, and all blocks receive them all. An element
of its cell state is used by one task alone, which only updates its own block's copy.

A block that waits for mail that is never sent would hang. So the addresses of the stores are worked
out here for every thread, which takes little time, as only small values are mailed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import loop, scalar
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.sizes.expr_syntax import slot_names
from ....dialects.core.types.literal import Array
from ....dialects.core.types.values import spec_of, tile_shape
from ....dialects.loop.grid import MAILED_TYPES
from ....dialects.loop.indexing import Indexed
from ....dialects.loop.memory import MemoryOp
from .steps import STEP, Phase, Scan, loops_around

# All the flows of a scan have at most this many elements. Their copies then take 16 KiB.
MAX_ELEMENTS = 2048


class Flow(NamedTuple):
    phase: Phase
    written: SSAValue
    """The argument of that phase's kernel."""
    readers: dict[SSAValue, int]
    """The arguments that read it, each with how many steps later: 0 or 1."""
    is_mailed: bool

    @property
    def size(self) -> int:
        return expr.fixed(spec_of(self.written).size)


def flows_of(scan: Scan) -> list[Flow] | None:
    """`None` if the scan needs barriers."""
    if not all(isinstance(phase.tasks, int) for phase in scan.phases):
        return None
    read = {phase.bindings[each].root for phase in scan.phases for each in phase.read}
    writes = [(phase, each) for phase in scan.phases for each in phase.written]
    roots = [phase.bindings[each].root for phase, each in writes]
    flows: list[Flow] = []
    for (phase, written), root in zip(writes, roots, strict=True):
        offset, size = phase.bindings[written].offset, spec_of(written).size
        if roots.count(root) > 1:
            return None
        if root not in read:
            # Without barriers, a later step must not store over another block's elements.
            stride = expr.substitute(offset, {"step": STEP + 1}) - offset
            if not (isinstance(size, int) and isinstance(stride, int) and abs(stride) >= size):
                return None
        elif flow := _flow(scan, phase, written):
            flows.append(flow)
        else:
            return None
    return flows if sum(flow.size for flow in flows) <= MAX_ELEMENTS else None


def _flow(scan: Scan, phase: Phase, written: SSAValue) -> Flow | None:
    (root, offset), spec = phase.bindings[written], spec_of(written)
    if spec.dtype not in MAILED_TYPES or not isinstance(spec.size, int) or spec.size > MAX_ELEMENTS:
        return None
    readers: dict[SSAValue, int] = {}
    for other in scan.phases:
        is_later = scan.phases.index(other) > scan.phases.index(phase)
        for each in [each for each in other.read if other.bindings[each].root is root]:
            at = other.bindings[each].offset
            if each is written or spec_of(each).size != spec.size:
                return None
            if is_later and at == offset:
                readers[each] = 0
            elif expr.substitute(at, {"step": STEP + 1}) == offset:
                readers[each] = 1
            else:
                return None
    stored = _touched(phase, written)
    # Each element has one task that stores it, and each task sends something.
    if stored is None or (stored.sum(axis=0) != 1).any() or not stored.any(axis=1).all():
        return None
    loaded = [_touched(phase, each) if each in phase.bindings else None for each in readers]
    is_own = all(each is not None and not (each & ~stored).any() for each in loaded)
    return Flow(phase, written, readers, is_mailed=not is_own)


def _touched(phase: Phase, buffer: SSAValue) -> Array | None:
    """For each task and element, whether it is accessed. `None` if that depends on more."""
    tasks = np.arange(expr.fixed(phase.tasks))[:, None]
    known: dict[SSAValue, Array] = {
        phase.grid.counter: tasks,
        phase.thread.result: np.arange(phase.threads),
    }

    def evaluate(op: Indexed, value: Size, **more: int) -> Array | None:
        indices = list(map(number, op.indices))
        if expr.symbols(value) or any(each is None for each in indices):
            return None
        named = dict(zip(slot_names(len(indices)), indices, strict=True))
        return np.asarray(expr.evaluate(value, {}, named | more))

    def number(index: SSAValue) -> Array | None:
        if isinstance(op := index.owner, loop.IndexOp):
            return evaluate(op, op.value.data)
        return op.value.data.array if isinstance(op, scalar.ConstantOp) else known.get(index)

    touched = np.zeros((len(tasks), expr.fixed(spec_of(buffer).size)), bool)
    for op in [use.operation for use in buffer.uses]:
        assert isinstance(op, MemoryOp)
        if isinstance(op, loop.GatherOp) or op.active is not None:
            return None
        runs = np.ones((len(tasks), phase.threads), bool)
        for guard in loops_around(op):
            is_condition = isinstance(guard, loop.IfOp)
            slack = evaluate(guard, guard.high.data - guard.low.data) if is_condition else None
            if slack is None:
                return None
            runs &= slack > 0
        rows, lanes = tile_shape([*op.tiles, *op.results][0])
        for row in range(rows):
            if (start := evaluate(op, op.offset.data, row=row)) is None:
                return None
            task, first = (np.broadcast_to(each, runs.shape)[runs] for each in (tasks, start))
            elements = first[:, None] + np.arange(lanes)
            if ((elements < 0) | (elements >= touched.shape[1])).any():
                return None
            touched[task[:, None], elements] = True
    return touched
