"""Code that asks the runtime now and then whether to stop, which is how Ctrl-C ends a run.

Each thread counts its work down from a budget, and calls the frame's `POLL` when that is spent.
Code is *short* if its work is known to be less than one budget. Short code is emitted as it is,
and is paid for by the long code around it, so the hot loops count nothing.

    a long block                  pays for its short operations at its end, and polls if it must
    a long loop of short steps    runs in strips of one budget, and pays after each
    ... innermost, of open size   is paid for after its last step, and leaves polling to its parent

A thread that is told to stop returns at once. It reaches no further barrier, so no other thread
gets past one either, and nothing reads what it left unfinished. Its budget stays spent, so that
after a kernel the entry point polls again, and returns too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import Block

from ...dialects import loop
from ...dialects.loop.control import Counting
from ..llvm.builder import Unit
from ..llvm.emitter import Emitter, LoopBody
from ..llvm.values import I1, I64, PTR, Value, constant
from .program import Frame
from .work import Work, most_steps

# From about 0.1 ms of vector code to 50 ms of slow scalar code. A poll takes about 50 ns.
BUDGET = 1 << 23

FRAME = Value(PTR, "%frame")
LEFT = Value(PTR, "%budget")
"""Holds what is left of the thread's budget. An entry point has it, and lends it to kernels."""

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

    def is_long(self, block: Block) -> bool:
        return self._work.of_block(block) > BUDGET

    def emit_block(self, block: Block) -> None:
        if not self.is_long(block):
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
        if self._work.of(op) <= BUDGET or self.is_long(op.block):
            return code.loop(start, stop, initial, body)
        step_work = int(self._work.of_block(op.block))

        def run(first: Value, end: Value, carried: Sequence[Value]) -> tuple[list[Value], Value]:
            results = code.loop(first, end, carried, body)
            steps = code.intrinsic("smax", code.binary("sub", end, first), constant(I64, 0))
            return results, code.binary("mul", steps, step_work)

        if _is_open_and_innermost(op):
            results, work = run(start, stop, initial)
            self._pay(work)
            return results

        def strip(first: Value, *carried: Value) -> tuple[Value, list[Value]]:
            end = code.intrinsic("smin", code.binary("add", first, BUDGET // step_work), stop)
            results, work = run(first, end, carried)
            self._pay_and_poll(work)
            return code.compare("icmp slt", end, stop), [end, *results]

        return code.repeat([start, *initial], strip)[1:]

    def _pay(self, work: Value) -> Value:
        code = self.code
        left = code.binary("sub", code.emit(I64, f"load i64, {LEFT}"), work)
        code.do(f"store {left}, {LEFT}")
        return left

    def _pay_and_poll(self, work: Value) -> None:
        code = self.code

        def poll() -> None:
            code.unit.definitions["braze_poll"] = _POLL
            with code.when(code.emit(I1, f"call preserve_mostcc i1 @braze_poll({FRAME}, {LEFT})")):
                code.do("ret void")

        code.choose(code.compare("icmp sge", self._pay(work), 0), lambda: None, poll, likely=True)


def _is_open_and_innermost(op: Counting) -> bool:
    """Such a loop may start often and take few steps, and strips would slow that down."""
    is_nested = isinstance(op.parent_op(), Counting | loop.IfOp)
    is_leaf = not any(isinstance(inner, Counting | loop.CallOp) for inner in op.block.walk())
    return is_nested and is_leaf and most_steps(op.start.data, op.stop.data) == math.inf
