"""What a scan's threads keep in registers: their weights, and the next step's inputs.

A barrier among blocks empties the first cache, and each step is one chain of waits. So no load that
could have started earlier should be in that chain.
"""

from __future__ import annotations

import math
from collections.abc import Collection

from xdsl.ir import Operation, SSAValue

from ....dialects import loop, scalar
from ....dialects.core.sizes import expr
from ....dialects.core.types.values import spec_of
from ....dialects.loop.builder import Builder, Value, Values
from .steps import Scan, loops_around

# A multiprocessor has this many, and a thread at most so many of them.
BLOCK_REGISTERS, THREAD_REGISTERS = 65536, 255
# What a step needs beside its sums: addresses, counters, and the parts of its arithmetic.
WORKING_REGISTERS = 64
MAX_INPUT_REGISTERS = 16


class Registers:
    """Made before the scan's kernel is written, as it decides which loops are written out there."""

    def __init__(self, scan: Scan, threads: int) -> None:
        # Each sum starts as a broadcast of 0.
        sums = max(
            sum(_words(op) for op in phase.grid.walk() if isinstance(op, loop.BroadcastOp))
            for phase in scan.phases
        )
        self.spare = min(BLOCK_REGISTERS // threads, THREAD_REGISTERS) - WORKING_REGISTERS - sums
        self.unrolled: set[Operation] = set()
        self.weights = 0
        """How many registers they would all take."""
        for phase in scan.phases:
            for argument, (root, offset) in phase.bindings.items():
                is_weight = root not in scan.written_roots and not expr.variables(offset)
                for op in [use.operation for use in argument.uses] if is_weight else ():
                    self._count(op)
        if self.weights > self.spare:
            self.unrolled.clear()

    def _count(self, op: Operation) -> None:
        around = loops_around(op) if isinstance(op, loop.LoadOp) else []
        trips = [
            each.stop.data - each.start.data for each in around if isinstance(each, loop.ForOp)
        ]
        if len(trips) == len(around) and all(isinstance(n, int) for n in trips):
            self.weights += _words(op) * expr.fixed(expr.product(trips))
            self.unrolled.update(around)

    def fill(self, steps: loop.ForOp, unwritten: Collection[SSAValue]) -> None:
        """Move the loads of `unwritten` buffers out of the loop, or a step ahead in it."""
        weights, inputs = list[Operation](), list[Operation]()
        for op in steps.block.ops:
            if isinstance(op, loop.LoadOp) and op.buffer in unwritten:
                address = _address(op, steps)
                if address is not None:
                    is_moving = any(steps.counter in each.operands for each in address)
                    (inputs if is_moving else weights).append(op)
        inputs = _first(inputs, min(MAX_INPUT_REGISTERS, (self.spare - self.weights) // 2))
        b = Builder(steps, checked=False)
        for op in _first(weights, self.spare):
            _replace(op, _loaded(b, op, steps, steps.counter).ssa)
        if inputs:
            _load_ahead(b, steps, inputs)
        for op in reversed(list(steps.block.ops)):
            if isinstance(op, loop.IndexOp) and op.result.first_use is None:
                steps.block.erase_op(op)


def _load_ahead(b: Builder, steps: loop.ForOp, loads: list[Operation]) -> None:
    """Replace the loop with one that carries what these load. The last step loads its own again."""
    first = b.index(0).ssa
    ops = list(steps.block.ops)

    def body(step: expr.Size, *carried: Value) -> Values:
        following = b.index(expr.minimum(step + 1, steps.stop.data - 1)).ssa
        ahead = [_loaded(b, op, steps, following) for op in loads]
        steps.counter.replace_all_uses_with(b.index(step).ssa)
        for op, value in zip(loads, carried, strict=True):
            _replace(op, value.ssa)
        for op in [op for op in ops if op not in loads]:
            op.detach()
            b.location = op.location
            b.insert(op)
        return ahead

    b.repeat(0, steps.stop.data, body, [_loaded(b, op, steps, first) for op in loads], name="step")
    assert steps.parent is not None
    steps.parent.erase_op(steps)


def _address(load: Operation, steps: loop.ForOp) -> list[Operation] | None:
    """The load, after the operations in the loop that it needs. `None` if it needs data."""
    needed, pending = {load}, [load]
    while pending:
        for op in [each.owner for each in pending.pop().operands]:
            if isinstance(op, Operation) and op.parent is steps.block and op not in needed:
                if not isinstance(op, loop.IndexOp | scalar.ConstantOp):
                    return None
                needed.add(op)
                pending.append(op)
    return [op for op in steps.block.ops if op in needed]


def _loaded(b: Builder, load: Operation, steps: loop.ForOp, step: SSAValue) -> Value:
    """Write a load as it would be in that step."""
    values: dict[SSAValue, SSAValue] = {steps.counter: step}
    for op in _address(load, steps) or ():
        b.location = op.location
        b.insert(op.clone(values))
    return b.value(values[load.results[0]])


def _replace(op: Operation, value: SSAValue) -> None:
    assert op.parent is not None
    op.results[0].replace_all_uses_with(value)
    op.parent.erase_op(op)


def _first(loads: list[Operation], registers: int) -> list[Operation]:
    """As many as fit."""
    return [op for op in loads if (registers := registers - _words(op)) >= 0]


def _words(op: Operation) -> int:
    spec = spec_of(op.results[0])
    return expr.fixed(spec.size) * math.ceil(spec.dtype.itemsize / 4)
