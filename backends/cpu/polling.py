"""Code that asks the runtime now and then whether to stop, which is how Ctrl-C ends a run.

Each thread has a budget of work. It subtracts what it has done, which is called paying, and polls
the runtime when the budget is spent. Code is *short* if its work is known to be less than one
budget, and otherwise *long*. Short code is emitted as it is, and the long code around it pays for
it, so hot loops have no counting code.

    a long block                  pays for its short operations at its end, and polls if it must
    a long loop of short steps    is cut into strips of one budget, and pays and polls after each

An innermost loop along an open axis may start often and take few steps. So it does not pay either.
The loop around it does, with strips whose length is worked out from the open size.

A thread that is told to stop returns at once. It reaches no further barrier, so no other thread
gets past one either, and nothing reads what it left unfinished. Its budget stays spent, so that
after a kernel the entry point polls again, and returns too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import Block, Operation

from ...dialects import loop
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.loop.control import Counting
from ...runtime.cpu.program import Frame
from ..llvm.builder import Unit
from ..llvm.emitter import Emitter, LoopBody
from ..llvm.values import I1, I64, PTR, Value, constant
from .work import Work, most_steps

# From about 0.1 ms of vector code to 50 ms of slow scalar code. A poll takes about 50 ns.
BUDGET = 1 << 23
# A loop of at most this many steps, such as one over a block of rows, is not cut into strips.
_FEW_STEPS = 8

FRAME = Value(PTR, "%frame")
LEFT = Value(PTR, "%budget")
"""Holds what is left of the thread's budget. The entry point passes its address to kernels."""

# With `preserve_most`, the loops around a call keep their counters and addresses in registers.
_POLL = f"""define internal preserve_mostcc i1 @braze_poll({FRAME}, {LEFT}) #0 cold {{
start:
  %field = getelementptr i64, {FRAME}, i64 {Frame.POLL:d}
  %poll = load ptr, ptr %field
  %is_absent = icmp eq ptr %poll, null
  br i1 %is_absent, label %go_on, label %ask
ask:
  %answer = call i64 %poll({FRAME})
  %must_stop = icmp ne i64 %answer, 0
  br i1 %must_stop, label %stop, label %go_on
go_on:
  store i64 {BUDGET}, {LEFT}
  ret i1 false
stop:
  ret i1 true
}}"""


class PollingEmitter(Emitter):
    def __init__(self, unit: Unit, work: Work) -> None:
        super().__init__(unit)
        self._work = work
        self._is_in_strip = False

    def is_long(self, block: Block) -> bool:
        return self._work.of_block(block) > BUDGET

    def emit_block(self, block: Block) -> None:
        if self._is_in_strip or not self.is_long(block):
            return super().emit_block(block)
        unpaid = 0
        for op in block.ops:
            self.emit_op(op)
            work = self._work.of(op)
            unpaid += int(work) if work <= BUDGET else 1
            may_have_stopped = work > BUDGET and isinstance(op, loop.CallOp)
            if may_have_stopped or unpaid > BUDGET or op is block.last_op:
                self._pay_and_poll(constant(I64, unpaid))
                unpaid = 0

    def emit_step(self, body: Block) -> None:
        """The body of a loop whose steps cannot be counted beforehand."""
        self.emit_block(body)
        if not self.is_long(body):
            self._pay_and_poll(constant(I64, int(self._work.of_block(body))))

    def count(
        self, op: Counting, start: Value, stop: Value, initial: Sequence[Value], body: LoopBody
    ) -> list[Value]:
        code = self.code
        is_paid_for = self._is_in_strip or self._work.of(op) <= BUDGET
        leaves_it_to_steps = _has_few_steps(op) and self.is_long(op.block)
        if is_paid_for or leaves_it_to_steps or (step := self._step_work(op.block)) is None:
            return code.loop(start, stop, initial, body)
        step_work = self.indices().scalar(expr.maximum(step, 1))
        most = self.indices().scalar(BUDGET // expr.maximum(step, 1) + 1)

        def strip(first: Value, *carried: Value) -> tuple[Value, list[Value]]:
            end = code.intrinsic("smin", code.binary("add", first, most), stop)
            self._is_in_strip = True
            results = code.loop(first, end, carried, body)
            self._is_in_strip = False
            steps = code.intrinsic("smax", code.binary("sub", end, first), constant(I64, 0))
            self._pay_and_poll(code.binary("mul", steps, step_work))
            return code.compare("icmp slt", end, stop), [end, *results]

        return code.repeat([start, *initial], strip)[1:]

    def _step_work(self, body: Block) -> Size | None:
        """The work of a step that may run without a poll, or else `None`."""
        parts = [part for op in body.ops if (part := self._unpolled_work(op)) is not None]
        is_short = 1 + sum(part for part in parts if isinstance(part, int)) <= BUDGET
        return 1 + expr.total(parts) if is_short and len(parts) == len(body.ops) else None

    def _unpolled_work(self, op: Operation) -> Size | None:
        if (work := self._work.of(op)) <= BUDGET:
            return int(work)
        if isinstance(op, loop.IfOp):
            return self._step_work(op.block)
        if work < math.inf or not isinstance(op, Counting):
            return None
        steps = most_steps(op.start.data, op.stop.data)
        if steps is None or not (_has_few_steps(op) or _is_innermost(op)):
            return None
        step = self._step_work(op.block)
        return None if step is None else steps * step

    def _pay_and_poll(self, work: Value) -> None:
        code = self.code

        def poll() -> None:
            code.unit.definitions["braze_poll"] = _POLL
            with code.when(code.emit(I1, f"call preserve_mostcc i1 @braze_poll({FRAME}, {LEFT})")):
                code.do("ret void")

        left = code.binary("sub", code.emit(I64, f"load i64, {LEFT}"), work)
        code.do(f"store {left}, {LEFT}")
        code.choose(code.compare("icmp sge", left, 0), lambda: None, poll, likely=True)


def _has_few_steps(op: Counting) -> bool:
    steps = most_steps(op.start.data, op.stop.data)
    return isinstance(steps, int) and steps <= _FEW_STEPS


def _is_innermost(op: Counting) -> bool:
    return not any(isinstance(inner, Counting | loop.CallOp) for inner in op.block.walk())
