"""The CPU's part of the emitter: kernels as functions, threads, and buffers from the frame."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ...dialects import loop
from ...dialects.expr import Size
from ...dialects.literal import Literal
from ...dialects.locations import error_at
from ...dialects.types import is_buffer, spec_of
from ..llvm.builder import Unit
from ..llvm.emitter import Emitter, RunRange
from ..llvm.values import I64, PTR, Type, Value, constant, listed, memory_element
from .program import Entry, Frame, Weights
from .stealing import NEXT, RANGE_BITS

_FRAME, _THREAD, _THREADS = Value(PTR, "%frame"), Value(I64, "%thread"), Value(I64, "%threads")
_CONTEXT = (_FRAME, _THREAD, _THREADS)
_PRIVATE = Value(PTR, "%private")

Key = TypeVar("Key", bound=Hashable)


@dataclass
class Tables:
    """What a module's functions share. The first three number their keys."""

    symbols: dict[str, int] = field(default_factory=dict[str, int])
    messages: dict[str, int] = field(default_factory=dict[str, int])
    statics: dict[Literal | str, int] = field(default_factory=dict[Literal | str, int])
    global_bytes: dict[str, int] = field(default_factory=dict[str, int])
    kernels: dict[str, KernelEmitter] = field(default_factory=dict[str, "KernelEmitter"])


class CpuEmitter(Emitter):
    """What kernels and entry points have in common."""

    def __init__(self, unit: Unit, tables: Tables) -> None:
        super().__init__(unit)
        self.tables = tables
        self.alloc_ends: dict[Size, None] = {}

    def scratch(self) -> Value:
        """The memory that a `loop.alloc` here is a part of."""
        raise NotImplementedError

    def symbol(self, name: str) -> Value:
        sizes = self.read(PTR, _FRAME, Frame.SIZES)
        return self.read(I64, sizes, _number(self.tables.symbols, name))

    def require(self, holds: Value, message: str) -> None:
        # The greatest number wins, so that the error does not depend on the threads' timing.
        number = _number(self.tables.messages, message) + 1

        def fail() -> None:
            flag = self.code.offset(_FRAME, "i64", Frame.ERROR)
            self.code.do(f"atomicrmw umax {flag}, i64 {number} monotonic")

        self.code.choose(holds, lambda: None, fail, likely=True)

    def emit_other(self, op: Operation) -> None:
        if not isinstance(op, loop.AllocOp):
            return super().emit_other(op)
        if op.offset is None:
            raise error_at(op, "the buffer has no offset; run plan-memory first")
        self.alloc_ends[op.offset.data + spec_of(op.result).nbytes] = None
        self.buffers[op.result] = self.indices().address(self.scratch(), "i8", op.offset.data)

    def read(self, type_: Type, table: Value, word: int) -> Value:
        """A word that never changes during a run, read once, outside any loop."""
        address = self.code.pure(PTR, f"getelementptr i64, {table}, i64 {word:d}", depth=0)
        return self.code.pure(type_, f"load {type_}, {address}", depth=0)


class KernelEmitter(CpuEmitter):
    """A kernel takes its buffers, its thread's private area, and an entry point's arguments."""

    def __init__(self, unit: Unit, tables: Tables, op: loop.KernelOp) -> None:
        super().__init__(unit, tables)
        self.name = unit.name_for(op.symbol_name)
        self.is_parallel = op.is_parallel
        buffers = [Value(PTR, f"%buffer{argument.index}") for argument in op.block.args]
        self.buffers.update(zip(op.block.args, buffers, strict=True))
        if self.is_parallel:
            self.emit_block(op.block)
        else:
            is_first = self.code.compare("icmp eq", _THREAD, 0)
            self.code.choose(is_first, lambda: self.emit_block(op.block))
        # Buffers that are only read may overlap, which `noalias` allows.
        distinct = [f"ptr noalias {buffer.text}" for buffer in (*buffers, _PRIVATE)]
        self.code.define(self.name, [*distinct, *_CONTEXT], "internal void", "void")

    def scratch(self) -> Value:
        return _PRIVATE

    def share(self, op: loop.ParallelOp, start: Value, stop: Value, run: RunRange) -> None:
        code = self.code
        count = code.intrinsic("smax", code.binary("sub", stop, start), constant(I64, 0))

        def first_of(thread: Value) -> Value:
            rounding = code.binary("sub", _THREADS, 1)
            scaled = code.binary("add", code.binary("mul", count, thread), rounding)
            return code.binary("udiv", scaled, _THREADS)

        def run_from_start(first: Value, end: Value) -> None:
            run(code.binary("add", start, first), code.binary("add", start, end))

        own = first_of(_THREAD), first_of(code.binary("add", _THREAD, 1))
        if op.is_balanced:
            self._balance(count, own, run_from_start)
        else:
            run_from_start(*own)

    def _balance(self, count: Value, own: tuple[Value, Value], run: RunRange) -> None:
        """Run what the pool hands out. Alone, or with too many iterations, run `own` at once."""
        code, claim = self.code, self.read(PTR, _FRAME, Frame.CLAIM)
        fits = code.compare("icmp ult", count, 1 << RANGE_BITS)
        is_shared = code.binary("and", code.compare("icmp ugt", _THREADS, 1), fits)

        def claimed(offer: Value) -> list[Value]:
            word = code.emit(I64, f"call i64 {claim.text}({listed([_THREAD, _THREADS, offer])})")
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


class EntryEmitter(CpuEmitter):
    """`@main` or `@init`, which every thread runs."""

    def __init__(self, unit: Unit, tables: Tables, op: FuncOp, symbol: str) -> None:
        super().__init__(unit, tables)
        self.statics: dict[Literal | str, int] = {}
        """The part of the module's table that it uses, in the order of use."""
        self._symbol = symbol
        self._called: list[KernelEmitter] = []
        self._team = self.code.emit(PTR, "alloca i64")
        """Holds the number of threads, which a barrier may lower."""
        self.code.do(f"store {_THREADS}, {self._team}")
        block = op.body.block
        if op.function_type.outputs or not all(map(is_buffer, block.args)):
            raise error_at(op, "native code needs the loop level; run lower-to-loop first")
        for argument in block.args:
            self.buffers[argument] = self.read(PTR, _FRAME, Frame.BUFFERS + argument.index)
        self.emit_block(block)
        self.code.define(symbol, _CONTEXT, "void", "void")

    @property
    def private_ends(self) -> tuple[Size, ...]:
        return tuple({end: None for kernel in self._called for end in kernel.alloc_ends})

    def entry(self, weights: Weights) -> Entry:
        return Entry(
            self._symbol,
            is_parallel=any(kernel.is_parallel for kernel in self._called),
            calls=len(self._called),
            arena_ends=tuple(self.alloc_ends),
            private_ends=self.private_ends,
            weights=weights,
        )

    def scratch(self) -> Value:
        return self.read(PTR, _FRAME, Frame.ARENA)

    def emit_other(self, op: Operation) -> None:
        code = self.code
        match op:
            case loop.ConstantOp():
                self.buffers[op.result] = self._static(op.value.data)
            case loop.GlobalOp():
                name, nbytes = op.symbol.data, spec_of(op.result).nbytes
                assert isinstance(nbytes, int)
                if self.tables.global_bytes.setdefault(name, nbytes) != nbytes:
                    raise error_at(op, f"@{name} has another size elsewhere")
                self.buffers[op.result] = self._static(name)
            case loop.ViewOp():
                whole, element = self.buffers[op.buffer], memory_element(spec_of(op.result).dtype)
                self.buffers[op.result] = self.indices(op).address(whole, element, op.offset.data)
            case loop.CallOp():
                self._called.append(kernel := self.tables.kernels[op.callee])
                offset = code.binary("mul", self.read(I64, _FRAME, Frame.PRIVATE_BYTES), _THREAD)
                private = code.offset(self.read(PTR, _FRAME, Frame.PRIVATE), "i8", offset)
                buffers = [self.buffers[buffer] for buffer in op.operands]
                arguments = [*buffers, private, _FRAME, _THREAD, self._threads()]
                code.do(f"call void @{kernel.name}({listed(arguments)})")
            case loop.BarrierOp():
                threads = self._threads()
                code.choose(code.compare("icmp ugt", threads, 1), lambda: self._wait(threads))
            case _:
                super().emit_other(op)

    def _threads(self) -> Value:
        return self.code.emit(I64, f"load i64, {self._team}")

    def _wait(self, threads: Value) -> None:
        code, barrier = self.code, self.read(PTR, _FRAME, Frame.BARRIER)
        staying = code.emit(I64, f"call i64 {barrier.text}({threads})")
        code.choose(code.compare("icmp uge", _THREAD, staying), lambda: code.do("ret void"))
        code.do(f"store {staying}, {self._team}")

    def _static(self, key: Literal | str) -> Value:
        number = self.statics[key] = _number(self.tables.statics, key)
        return self.read(PTR, self.read(PTR, _FRAME, Frame.STATICS), number)


def _number(table: dict[Key, int], key: Key) -> int:
    return table.setdefault(key, len(table))
