"""`@main` and `@init` on the CPU: buffers from the frame, calls, barriers and decisions."""

from __future__ import annotations

from functools import partial

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.locations import error_at
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.capacity import capacity_name
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.open_sizes import data_sizes
from ...dialects.core.types.literal import Literal
from ...dialects.core.types.values import is_buffer, spec_of
from ...runtime.cpu.program import Entry, Frame, Weights
from ..llvm.builder import Unit
from ..llvm.values import I64, PTR, Type, Value, constant, listed, memory_element
from .convention import CONTEXT, THREAD, THREADS, CpuEmitter, KernelEmitter, Tables, numbered
from .polling import BUDGET, FRAME, LEFT

# A loop that reads garbage after an error might never end. The threads look for an error after
# this many steps, and no more often, because agreeing on it takes two barriers.
_STEPS_BETWEEN_CHECKS = 64

_NOT_VOLATILE = constant(Type("i1"), 0)


class EntryEmitter(CpuEmitter):
    """`@main` or `@init`, which every thread runs."""

    def __init__(self, unit: Unit, tables: Tables, op: FuncOp, symbol: str) -> None:
        super().__init__(unit, tables)
        self.statics: dict[Literal | str, int] = {}
        """The part of the module's table that it uses, in the order of use."""
        self._symbol = symbol
        self._called: list[KernelEmitter] = []
        self._sizes: dict[str, Value] = {}
        self._team = self.code.emit(PTR, "alloca i64")
        """Holds the number of threads, which a barrier may lower."""
        self.code.do(f"store {THREADS}, {self._team}")
        block = op.body.block
        if self.is_long(block):
            self.code.do(f"{LEFT.text} = alloca i64")
            self.code.do(f"store i64 {BUDGET}, {LEFT}")
        if op.function_type.outputs or not all(map(is_buffer, block.args)):
            raise error_at(op, "native code needs the loop level; run lower-to-loop first")
        for argument in block.args:
            self.buffers[argument] = self.read(PTR, FRAME, Frame.BUFFERS + argument.index)
        self._found_word = Frame.BUFFERS + len(block.args)
        self._data_sizes = {name: self.code.emit(PTR, "alloca i64") for name in data_sizes(op)}
        for name in self._data_sizes:
            self._set_size(name, constant(I64, 0))
        self._bring_donated(op)
        self.emit_block(block)
        self.code.define(symbol, CONTEXT, "void", "void")

    @property
    def private_ends(self) -> tuple[Size, ...]:
        return tuple({end: None for kernel in self._called for end in kernel.alloc_ends})

    def entry(self, weights: Weights) -> Entry:
        """Without its object code."""
        return Entry(
            self._symbol,
            objects=(),
            is_parallel=any(kernel.is_parallel for kernel in self._called),
            calls=len(self._called),
            arena_ends=tuple(self.alloc_ends),
            private_ends=self.private_ends,
            weights=weights,
            thread_slacks=self._thread_slacks(),
        )

    def scratch(self) -> Value:
        return self.read(PTR, FRAME, Frame.ARENA)

    def symbol(self, name: str) -> Value:
        if name in self._data_sizes:
            return self.code.emit(I64, f"load i64, {self._data_sizes[name]}")
        if name not in self._sizes:
            sizes = self.read(PTR, FRAME, Frame.SIZES)
            self._sizes[name] = self.read(I64, sizes, numbered(self.tables.symbols, name))
        return self._sizes[name]

    def error_number(self, message: str) -> Value:
        return constant(I64, numbered(self.tables.messages, message) + 1)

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
                offset = code.binary("mul", self.read(I64, FRAME, Frame.PRIVATE_BYTES), THREAD)
                private = code.offset(self.read(PTR, FRAME, Frame.PRIVATE), "i8", offset)
                buffers = [self.buffers[buffer] for buffer in op.buffers]
                arguments = [*buffers, private, FRAME, THREAD, self._threads(), *kernel.budget]
                arguments += [*self._registers(op.indices), *map(self.symbol, kernel.sizes)]
                arguments += map(self.error_number, kernel.errors)
                code.do(f"call void @{kernel.name}({listed(arguments)})")
            case loop.BarrierOp():
                self._barrier()
            case loop.ReadOp():
                element = Type(memory_element(spec_of(op.buffer).dtype))
                number = code.emit(element, f"load {element}, {self.buffers[op.buffer]}")
                self._bind(op.results, [code.convert("zext", number, "i64")])
            case loop.WhileOp():
                self._bind(op.results, self._while(op))
            case loop.SizeOp():
                self._define(op)
            case loop.StopOp():
                self.fail(op.message.data)
                code.do("ret void")
            case _:
                super().emit_other(op)

    def _bring_donated(self, op: FuncOp) -> None:
        """Copy each donated input to its output's buffer, unless the caller passed one for both."""
        code, arguments = self.code, op.body.block.args

        def copy(source: Value, target: Value, nbytes: Size) -> None:
            operands = [target, source, self.indices().scalar(nbytes), _NOT_VOLATILE]
            is_first = code.compare("icmp eq", THREAD, 0)
            code.choose(is_first, lambda: code.call("llvm.memcpy.p0.p0.i64", operands))
            self._barrier()

        outputs = arguments[len(program.signature(op)[0]) :]
        for result, given in program.donations(op).items():
            source, target = self.buffers[arguments[given]], self.buffers[outputs[result]]
            bring = partial(copy, source, target, spec_of(outputs[result]).nbytes)
            code.choose(code.compare("icmp ne", source, target), bring)

    def _thread_slacks(self) -> list[Size]:
        """See `Entry.thread_slacks`. A size from the data is unknown at the call: assume large."""
        slacks = {slack for kernel in self._called for slack in kernel.thread_slacks}
        is_certain = 0 in slacks or expr.symbols(*slacks) & self._data_sizes.keys()
        return [0] if is_certain else sorted(slacks, key=str)

    def _threads(self) -> Value:
        return self.code.emit(I64, f"load i64, {self._team}")

    def _while(self, op: loop.WhileOp) -> list[Value]:
        code, zero = self.code, constant(I64, 0)

        def is_set(flag: SSAValue) -> Value:
            return code.compare("icmp ne", self._registers([flag])[0], 0)

        def step(counter: Value) -> tuple[Value, list[Value]]:
            self._bind(op.block.args, [counter])
            self.emit_step(op.block)
            following = code.binary("add", counter, 1)
            is_due = code.compare(
                "icmp eq", code.binary("urem", following, _STEPS_BETWEEN_CHECKS), 0
            )
            code.choose(is_due, self._leave_if_failed)
            return is_set(op.terminator.operands[0]), [following]

        return code.choose(is_set(op.condition), lambda: code.repeat([zero], step), lambda: [zero])

    def _leave_if_failed(self) -> None:
        code = self.code
        self._barrier()
        flag = code.offset(FRAME, "i64", Frame.ERROR)
        error = code.emit(I64, f"load atomic i64, {flag} monotonic, align 8")
        self._barrier()
        self._leave_if(code.compare("icmp ne", error, 0))

    def _define(self, op: loop.SizeOp) -> None:
        values = {name: self.indices(op).scalar(size) for name, size in op.assignments.items()}
        for name, value in values.items():
            self._set_size(name, value)
        for name, value in values.items():
            self._leave_if(self.code.compare("icmp sgt", value, self.symbol(capacity_name(name))))

    def _set_size(self, name: str, value: Value) -> None:
        """Each thread keeps its own copy of a size. Thread 0 also writes it for the caller."""
        code, found = self.code, self.read(PTR, FRAME, self._found_word)
        code.do(f"store {value}, {self._data_sizes[name]}")
        word = code.offset(found, "i64", self.tables.data_sizes.index(name))
        code.choose(code.compare("icmp eq", THREAD, 0), lambda: code.do(f"store {value}, {word}"))

    def _leave_if(self, condition: Value) -> None:
        self.code.choose(condition, lambda: self.code.do("ret void"))

    def _barrier(self) -> None:
        threads = self._threads()
        self.code.choose(self.code.compare("icmp ugt", threads, 1), lambda: self._wait(threads))

    def _wait(self, threads: Value) -> None:
        code, barrier = self.code, self.read(PTR, FRAME, Frame.BARRIER)
        staying = code.emit(I64, f"call i64 {barrier.text}({threads})")
        self._leave_if(code.compare("icmp uge", THREAD, staying))
        code.do(f"store {staying}, {self._team}")

    def _static(self, key: Literal | str) -> Value:
        number = self.statics[key] = numbered(self.tables.statics, key)
        return self.read(PTR, self.read(PTR, FRAME, Frame.STATICS), number)
