"""The CPU's part of the emitter: kernels as functions, and their share of the work."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.ir import Operation

from ...dialects import loop
from ...dialects.core.locations import error_at
from ...dialects.core.sizes.capacity import upper_bound
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.literal import Literal
from ...dialects.core.types.values import spec_of
from ...dialects.loop.memory import GLOBAL
from ...dialects.targets.parallel_work import MIN_BALANCED_WORK, MIN_PARALLEL_WORK
from ...runtime.cpu.native.constants import NEXT, RANGE_BITS
from ...runtime.cpu.program import Frame
from ..llvm.builder import Unit
from ..llvm.emitter import RunRange, planned_offset
from ..llvm.values import I64, PTR, Type, Value, constant, listed
from .polling import FRAME, LEFT, PollingEmitter
from .work import Work

THREAD, THREADS = Value(I64, "%thread"), Value(I64, "%threads")
CONTEXT = (FRAME, THREAD, THREADS)
_PRIVATE = Value(PTR, "%private")

Key = TypeVar("Key", bound=Hashable)


@dataclass
class Tables:
    """What a module's functions share. The first three fields give each key its number."""

    symbols: dict[str, int] = field(default_factory=dict[str, int])
    messages: dict[str, int] = field(default_factory=dict[str, int])
    statics: dict[Literal | str, int] = field(default_factory=dict[Literal | str, int])
    global_bytes: dict[str, int] = field(default_factory=dict[str, int])
    kernels: dict[str, KernelEmitter] = field(default_factory=dict[str, "KernelEmitter"])
    data_sizes: tuple[str, ...] = ()
    work: Work = field(default_factory=Work)


class CpuEmitter(PollingEmitter):
    """What kernels and entry points have in common."""

    def __init__(self, unit: Unit, tables: Tables) -> None:
        super().__init__(unit, tables.work)
        self.tables = tables
        self.alloc_ends: dict[Size, None] = {}

    def scratch(self) -> Value:
        """The memory that a `loop.alloc` here is a part of."""
        raise NotImplementedError

    def error_number(self, message: str) -> Value:
        """What `Frame.ERROR` holds for a message."""
        raise NotImplementedError

    def require(self, holds: Value, message: str) -> None:
        self.code.choose(holds, lambda: None, lambda: self.fail(message), likely=True)

    def fail(self, message: str) -> None:
        # The greatest number wins, so that the error does not depend on the threads' timing.
        flag = self.code.offset(FRAME, "i64", Frame.ERROR)
        self.code.do(f"atomicrmw umax {flag}, {self.error_number(message)} monotonic")

    def emit_other(self, op: Operation) -> None:
        if not isinstance(op, loop.AllocOp):
            return super().emit_other(op)
        if op.memory_space != GLOBAL:
            raise error_at(op, f"a CPU has no {op.memory_space} memory")
        end = planned_offset(op) + spec_of(op.result).nbytes
        self.alloc_ends[upper_bound(end, self.tables.data_sizes)] = None
        self.buffers[op.result] = self.indices().address(self.scratch(), "i8", planned_offset(op))

    def read(self, type_: Type, table: Value, word: int) -> Value:
        """A word that never changes during a run, read once, outside any loop."""
        address = self.code.pure(PTR, f"getelementptr i64, {table}, i64 {word:d}", depth=0)
        return self.code.pure(type_, f"load {type_}, {address}", depth=0)


class KernelEmitter(CpuEmitter):
    """A kernel is a function. It takes its buffers, its thread's private area, the entry point's
    arguments, the thread's budget if it polls, its indices, its open sizes and its errors' numbers.

    So its text has no number that depends on the rest of the module. And where sizes come from the
    data, another thread may be a step ahead and have new ones.
    """

    def __init__(self, unit: Unit, tables: Tables, op: loop.KernelOp) -> None:
        super().__init__(unit, tables)
        self.name = unit.name_for(op.symbol_name)
        self.is_parallel = op.is_parallel
        self.thread_slacks = op.thread_slacks
        self.sizes: dict[str, Value] = {}
        self.errors: dict[str, Value] = {}
        self.budget = [LEFT] if self.is_long(op.block) else []
        buffers = [Value(PTR, f"%buffer{argument.index}") for argument in op.buffers]
        self.buffers.update(zip(op.buffers, buffers, strict=True))
        indices = [Value(I64, f"%index{argument.index}") for argument in op.indices]
        self._bind(op.indices, indices)
        if self.is_parallel:
            self.emit_block(op.block)
        else:
            is_first = self.code.compare("icmp eq", THREAD, 0)
            self.code.choose(is_first, lambda: self.emit_block(op.block))
        # Buffers that are only read may overlap, which `noalias` allows.
        distinct = [f"ptr noalias {buffer.text}" for buffer in (*buffers, _PRIVATE)]
        parameters = [*distinct, *CONTEXT, *self.budget, *indices]
        parameters += [*self.sizes.values(), *self.errors.values()]
        self.code.define(self.name, parameters, "internal void", "void")

    def symbol(self, name: str) -> Value:
        return self.sizes.setdefault(name, Value(I64, f"%size{len(self.sizes)}"))

    def error_number(self, message: str) -> Value:
        numbered(self.tables.messages, message)  # Numbers follow the order of the kernels.
        return self.errors.setdefault(message, Value(I64, f"%error{len(self.errors)}"))

    def scratch(self) -> Value:
        return _PRIVATE

    def share(self, op: loop.ParallelOp, start: Value, stop: Value, run: RunRange) -> None:
        code = self.code
        count = code.intrinsic("smax", code.binary("sub", stop, start), constant(I64, 0))

        def is_enough(work: Size, least: int) -> Value:
            return code.compare("icmp sge", self.indices(op).scalar(work), least)

        def first_of(thread: Value) -> Value:
            rounding = code.binary("sub", THREADS, 1)
            scaled = code.binary("add", code.binary("mul", count, thread), rounding)
            return code.binary("udiv", scaled, THREADS)

        def equal_share() -> list[Value]:
            return [first_of(THREAD), first_of(code.binary("add", THREAD, 1))]

        def all_or_none() -> list[Value]:
            zero = constant(I64, 0)
            return [zero, code.select(code.compare("icmp eq", THREAD, 0), count, zero)]

        def run_from_start(first: Value, end: Value) -> None:
            run(code.binary("add", start, first), code.binary("add", start, end))

        if op.work:
            work, one = op.work.data, constant(I64, 1)
            first, end = code.choose(is_enough(work, MIN_PARALLEL_WORK), equal_share, all_or_none)
            balancing = code.select(is_enough(work, MIN_BALANCED_WORK), THREADS, one)
        else:
            (first, end), balancing = equal_share(), THREADS
        if op.is_balanced:
            self._balance(count, balancing, (first, end), run_from_start)
        else:
            run_from_start(first, end)

    def _balance(
        self, count: Value, threads: Value, own: tuple[Value, Value], run: RunRange
    ) -> None:
        """Run what the pool hands out. Alone, or with too many iterations, run `own` at once."""
        code, claim = self.code, self.read(PTR, FRAME, Frame.CLAIM)
        fits = code.compare("icmp ult", count, 1 << RANGE_BITS)
        is_shared = code.binary("and", code.compare("icmp ugt", threads, 1), fits)

        def claimed(offer: Value) -> list[Value]:
            word = code.emit(I64, f"call i64 {claim.text}({listed([THREAD, THREADS, offer])})")
            return [
                code.binary("lshr", word, RANGE_BITS),
                code.binary("urem", word, 1 << RANGE_BITS),
            ]

        def piece(offer: Value) -> tuple[Value, list[Value]]:
            first, end = code.choose(is_shared, lambda: claimed(offer), lambda: own)
            run(first, end)
            again = code.binary("and", is_shared, code.compare("icmp ult", first, end))
            return again, [constant(I64, NEXT)]

        code.repeat([code.binary("or", code.binary("shl", own[0], RANGE_BITS), own[1])], piece)


def numbered(table: dict[Key, int], key: Key) -> int:
    return table.setdefault(key, len(table))
