"""The GPU's part of the emitter: kernels as entries, blocks and threads, and shared memory."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from ...dialects import loop
from ...dialects.core.locations import error_at
from ...dialects.core.operation import Definition
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.values import spec_of
from ...dialects.loop.grid import GridOp, waits_for_blocks
from ...dialects.loop.memory import GLOBAL, SHARED, MemoryOp
from ...dialects.loop.threads import block_threads
from ...dialects.targets.target import CACHE_LINE_BYTES, GPU_VECTOR_BYTES, WARP_THREADS
from ..llvm.builder import Unit
from ..llvm.emitter import Emitter, RunRange, planned_offset
from ..llvm.values import I32, I64, PTR, Value, constant
from .grid import emit_grid_op
from .memory import Transfer, alignment_of

_ERROR, _SCRATCH = Value(PTR, "%error"), Value(PTR, "%scratch")

# A launch passes at most 4,096 bytes, of which 16 are the error word's and the scratch memory's.
_MAX_ARGUMENTS = 510
# Each block needs scratch memory of its own, so their number is capped. This many fill any GPU.
_MAX_BLOCKS_WITH_SCRATCH = 1024


@dataclass
class Tables:
    """What a module's kernels share."""

    definitions: dict[str, Definition]
    alignments: dict[tuple[str, int], int]
    shared_bytes: int
    messages: dict[str, int] = field(default_factory=dict[str, int])


class KernelEmitter(Emitter):
    """An entry takes its buffers, the error word, scratch memory, its indices, and its open sizes.

    The scratch memory holds the buffers whose space is `global`, in a part for each block.
    """

    shared_bytes: int = 0

    def __init__(self, unit: Unit, tables: Tables, op: loop.KernelOp) -> None:
        super().__init__(unit)
        self.tables = tables
        self.entry = re.sub(r"\W", "_", unit.name_for(op.symbol_name))
        self.threads = block_threads(op)
        self.sizes: dict[str, Value] = {}
        self._alignments: dict[SSAValue, int] = {}
        for argument in op.buffers:
            key = op.symbol_name, argument.index
            self._alignments[argument] = tables.alignments.get(key, GPU_VECTOR_BYTES)
            self.buffers[argument] = Value(PTR, f"%buffer{argument.index}")
        # With `noalias` on memory that threads write, LLVM could move an access past a barrier.
        pointers = [
            str(buffer) if is_written else f"ptr noalias readonly {buffer.text}"
            for buffer, is_written in zip(self.buffers.values(), op.written, strict=True)
        ]
        indices = [Value(I64, f"%index{argument.index}") for argument in op.indices]
        self._bind(op.indices, indices)
        self._scratch_stride = self._place_allocs(op)
        self.blocks = _blocks(op)
        self.is_cooperative = waits_for_blocks(op)
        if self._scratch_stride != 0 and not self.is_cooperative:
            self.blocks = expr.minimum(self.blocks, _MAX_BLOCKS_WITH_SCRATCH)
        self.emit_block(op.block)
        parameters = [*pointers, _ERROR, _SCRATCH, *indices, *self.sizes.values()]
        if len(op.block.args) + len(self.sizes) > _MAX_ARGUMENTS:
            raise error_at(op, f"a GPU's kernel takes at most {_MAX_ARGUMENTS} buffers and sizes")
        if called := [name for name in unit.declarations if name.isidentifier()]:
            raise error_at(op, f"a GPU has no C library to give {called[0]}; run expand-math first")
        # Tell ptxas that one block may use all the registers, or it spills to fit in more blocks.
        limits = f'"nvvm.maxntid"="{self.threads}" "nvvm.minctasm"="1"'
        self.code.define(self.entry, parameters, "ptx_kernel void", "void", limits)

    @property
    def scratch_bytes(self) -> Size:
        return self.blocks * self._scratch_stride

    def symbol(self, name: str) -> Value:
        return self.sizes.setdefault(name, Value(I64, f"%size{len(self.sizes)}"))

    def share(self, op: loop.ParallelOp, start: Value, stop: Value, run: RunRange) -> None:
        """The blocks stride over the iterations, so a grid of any size is right."""
        code = self.code
        first = code.binary("add", start, self._special("ctaid"))

        def step(counter: Value) -> tuple[Value, list[Value]]:
            self._bind(op.block.args, [counter])
            self.emit_block(op.block)
            following = code.binary("add", counter, self._special("nctaid"))
            return code.compare("icmp slt", following, stop), [following]

        code.choose(code.compare("icmp slt", first, stop), lambda: code.repeat([first], step)[:0])

    def require(self, holds: Value, message: str) -> None:
        # The greatest number wins, so that the error does not depend on the threads' timing.
        number = self.tables.messages.setdefault(message, len(self.tables.messages) + 1)
        flag = f'atomicrmw umax {_ERROR}, i32 {number} syncscope("device") monotonic'
        self.code.choose(holds, lambda: None, lambda: self.code.do(flag), likely=True)

    def emit_other(self, op: Operation) -> None:
        match op:
            case loop.ThreadOp():
                if op.is_lockstep:
                    raise error_at(op, "threads do not run in lockstep; run place-barriers first")
                self._bind(op.results, [self._special("tid")])
            case loop.SyncOp():
                self.code.call("llvm.nvvm.barrier.cta.sync.aligned.all", [constant(I32, 0)])
            case loop.ExchangeOp():
                registers = self.tiles[op.input].registers
                self._bind(op.results, [self._exchange(r, op.distance.data) for r in registers])
            case loop.AllocOp():
                pass
            case _:
                super().emit_other(op)

    def _access(self, op: MemoryOp) -> None:
        if isinstance(op, loop.PrefetchOp):
            return  # A GPU hides the wait behind other warps.
        tiles = [self.tiles[tile] for tile in op.tiles]
        if isinstance(op, GridOp):
            buffer, thread = self.buffers[op.buffer], self._special("tid")
            if received := emit_grid_op(op, self.indices(op), buffer, tiles, thread):
                self.tiles[op.results[0]] = received
            return
        offsets = tiles[0] if isinstance(op, loop.GatherOp | loop.ScatterOp) else None
        buffer, alignment = self.buffers[op.buffer], self._alignments[op.buffer]
        transfer = Transfer(op, self.indices(op), buffer, alignment, offsets)
        if op.results:
            self.tiles[op.results[0]] = transfer.read()
        else:
            transfer.write(tiles[-1])

    def _apply(self, op: loop.ApplyOp) -> None:
        """Inline the function, because a PTX call passes its arguments through memory."""
        function = self.tables.definitions[op.callee]
        self._bind(function.block.args, self._registers(op.operands))
        self.emit_block(function.block)
        self._bind(op.results, self._registers(function.terminator.operands))

    def _place_allocs(self, kernel: loop.KernelOp) -> Size:
        """Give each buffer its address. Returns the bytes of scratch memory for one block."""
        allocs = [op for op in kernel.walk() if isinstance(op, loop.AllocOp)]
        ends: dict[str, Size] = {}
        for op in allocs:
            end = planned_offset(op) + spec_of(op.result).nbytes
            ends[op.memory_space] = expr.maximum(ends.get(op.memory_space, 0), end)
            if op.memory_space == SHARED:
                _check_shared(op, end, self.tables.shared_bytes)
        stride = expr.ceildiv(ends.get(GLOBAL, 0), CACHE_LINE_BYTES) * CACHE_LINE_BYTES
        code, indices, name = self.code, self.indices(), f"{self.entry}_shared"
        if SHARED in ends:
            storage = f"[{expr.maximum(ends[SHARED], 1)} x i8] undef, align {GPU_VECTOR_BYTES}"
            code.unit.definitions[name] = f"@{name} = internal addrspace(3) global {storage}"
        for op in allocs:
            if op.memory_space == SHARED:
                area = code.pure(PTR, f"addrspacecast ptr addrspace(3) @{name} to ptr")
            else:
                before = code.binary("mul", self._special("ctaid"), indices.scalar(stride))
                area = code.offset(_SCRATCH, "i8", before)
            self.buffers[op.result] = indices.address(area, "i8", planned_offset(op))
            self._alignments[op.result] = alignment_of(op.result)
        return stride

    def _special(self, register: str) -> Value:
        code = self.code
        call = code.declared_call(I32, f"llvm.nvvm.read.ptx.sreg.{register}.x", [])
        return code.pure(I64, f"zext {code.pure(I32, call, depth=0)} to i64", depth=0)

    def _exchange(self, value: Value, distance: int) -> Value:
        """A shuffle moves 32 bits, so a wider value goes in halves."""
        code, element = self.code, value.type.element
        if element in ("float", "double"):
            bits = code.convert("bitcast", value, "i32" if element == "float" else "i64")
            return code.convert("bitcast", self._exchange(bits, distance), element)
        if element == "i64":
            halves = [
                code.convert("trunc", v, "i32") for v in (value, code.binary("lshr", value, 32))
            ]
            low, high = (code.convert("zext", self._exchange(h, distance), "i64") for h in halves)
            return code.binary("or", low, code.binary("shl", high, 32))
        members = (1 << min(self.threads, WARP_THREADS)) - 1
        arguments = [constant(I32, members), code.convert("zext", value, "i32")]
        arguments += [constant(I32, distance), constant(I32, WARP_THREADS - 1)]
        word = code.emit(I32, code.declared_call(I32, "llvm.nvvm.shfl.sync.bfly.i32", arguments))
        return code.convert("trunc", word, element)


def _check_shared(op: loop.AllocOp, end: Size, limit: int) -> None:
    if expr.symbols(spec_of(op.result).nbytes):
        raise error_at(op, "a buffer in shared memory cannot have an open size")
    if not isinstance(end, int) or end > limit:
        raise error_at(op, f"it ends at byte {end}, but a block has {limit} bytes of shared memory")


def _blocks(kernel: loop.KernelOp) -> Size:
    """One for each parallel iteration, and at least one for whatever else the kernel does."""
    blocks: Size = 1
    for op in kernel.block.ops:
        if isinstance(op, loop.ParallelOp) and not op.indices:
            blocks = expr.maximum(blocks, op.stop.data - op.start.data)
    return blocks
