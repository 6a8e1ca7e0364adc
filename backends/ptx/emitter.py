"""The GPU's part of the emitter: kernels as entries, blocks and threads, and shared memory."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from ...dialects import loop, scalar
from ...dialects.core.locations import error_at
from ...dialects.core.operation import Definition
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.expr_syntax import slot_names
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import spec_of, tile_shape
from ...dialects.loop.control import Counting
from ...dialects.loop.grid import GridOp, waits_for_blocks
from ...dialects.loop.indexing import Indexed
from ...dialects.loop.memory import GLOBAL, SHARED, SWIZZLE_BYTES, MemoryOp, is_swizzled
from ...dialects.loop.threads import block_threads, shared_memory_bytes
from ...dialects.targets.target import CACHE_LINE_BYTES, GPU_VECTOR_BYTES, KIB, WARP_THREADS, Target
from ...runtime.cuda.plan import MOST_BLOCKS
from ..llvm.builder import Unit
from ..llvm.emitter import Emitter, RunRange, planned_offset
from ..llvm.indices import Indices
from ..llvm.tiles import Tile
from ..llvm.values import I32, I64, PTR, Value, constant, register_element
from . import tensor_cores
from .grid import emit_grid_op
from .memory import (
    SHARED_SPACE,
    Place,
    Transfer,
    alignment_of,
    copy_async,
    in_space,
    is_copied_in_vectors,
)
from .words import Words

_ERROR, _SCRATCH = Value(PTR, "%error"), Value(PTR, "%scratch")

# A launch passes at most 4,096 bytes, of which 16 are the error word's and the scratch memory's.
_MAX_ARGUMENTS = 510
# Each block needs scratch memory of its own, so their number is capped. This many fill any GPU.
_MAX_BLOCKS_WITH_SCRATCH = 1024
# A kernel can declare this much shared memory. More must be asked for at its launch.
_MAX_STATIC_SHARED_BYTES = 48 * KIB
_APPROXIMATIONS = {
    "exp2": "llvm.nvvm.ex2.approx.ftz.f32",
    "reciprocal": "llvm.nvvm.rcp.approx.ftz.f",
}


@dataclass
class Tables:
    """What a module's kernels share."""

    definitions: dict[str, Definition]
    alignments: dict[tuple[str, int], int]
    target: Target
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
        self._words, self._extents = Words(self.code), _extents(op)
        self._places: dict[SSAValue, Place] = {}
        for argument in op.buffers:
            alignment = tables.alignments.get((op.symbol_name, argument.index), GPU_VECTOR_BYTES)
            self._place(argument, Value(PTR, f"%buffer{argument.index}"), alignment)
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

    def indices(self, op: Indexed | None = None) -> Indices:
        at, values = super().indices(op), op.indices if op else ()
        pairs = zip(slot_names(len(values)), values, strict=True)
        at.bounds = Bounds({name: self._extents[x] for name, x in pairs if x in self._extents})
        return at

    def share(self, op: loop.ParallelOp, start: Value, stop: Value, run: RunRange) -> None:
        """The blocks stride over the iterations, unless each has exactly one."""
        code = self.code
        first = code.binary("add", start, self._special("ctaid"))
        has_one_each = start.number == 0 and stop.number == self.blocks
        # Without a loop, ptxas holds no registers for a second iteration.
        if has_one_each and expr.fixed(self.blocks) <= MOST_BLOCKS:
            self._bind(op.block.args, [first])
            return self.emit_block(op.block)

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
            case loop.CopyAsyncOp():
                copy_async(op, self.indices(op), self._places[op.buffer], self._places[op.source])
            case loop.CommitCopiesOp():
                self.code.call("llvm.nvvm.cp.async.commit.group", [])
            case loop.WaitCopiesOp():
                self.code.call("llvm.nvvm.cp.async.wait.group", [constant(I32, op.pending.data)])
                if op.options.get("fence") and self.tables.target.has("sm_90"):
                    self.code.call("llvm.nvvm.fence.proxy.async.shared_cta", [])
            case loop.ApproximateOp():
                code, name = self.code, _APPROXIMATIONS[op.function.data]
                given = self.tiles[op.input].registers
                self._bind(
                    op.results,
                    [code.pure(x.type, code.declared_call(x.type, name, [x])) for x in given],
                )
            case loop.LoadMatricesOp():
                self._bind(op.results, self._load_matrices(op))
            case loop.MmaOp() | loop.MmaAsyncOp():
                self.code.unit.instructions.setdefault(op.using.data, op.location)
                self.tiles[op.result] = self._multiply(op)
            case loop.WaitMmaOp():
                if not self.tables.target.has("sm_90a"):
                    raise error_at(op, "it needs the target sm_90a")
                total, pending = self.tiles[op.input], op.pending.data
                self.tiles[op.result] = tensor_cores.wait_for_products(self.code, total, pending)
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
        transfer = Transfer(op, self.indices(op), self._words, self._places[op.buffer], offsets)
        if op.results:
            self.tiles[op.results[0]] = transfer.read()
        else:
            transfer.write(tiles[-1])

    def _compute(self, op: scalar.ScalarOp) -> Tile:
        """Where a GPU has one instruction for what takes a CPU several."""
        code, operands = self.code, [self.tiles[operand] for operand in op.operands]
        name = op.FUNCTION.name if isinstance(op, scalar.FunctionOp) else None
        if not operands or operands[0].dtype is not DType.F32:
            return super()._compute(op)
        if isinstance(op, scalar.CastOp) and op.dtype.is_half:
            rows = [self._words.rounded(row, op.dtype) for row in operands[0].rows]
            return Tile(op.dtype, operands[0].lanes, rows)

        if name != "round_tf32" or not self.tables.target.has("sm_90"):
            return super()._compute(op)
        calls = [code.declared_call(I32, "llvm.nvvm.f2tf32.rn", [x]) for x in operands[0].registers]
        rounded = self._words.split([code.pure(I32, call) for call in calls], "float")
        return Tile.of(op.dtype, tile_shape(op.result), rounded)

    def _load_matrices(self, op: loop.LoadMatricesOp) -> list[Value]:
        code, place, at, words = self.code, self._places[op.buffer], self.indices(op), list[Value]()
        name = f"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4{'.trans' * op.is_transposed}.b16.p3"
        for row in range(tile_shape(op.result)[0]):
            address = place.address(at, expr.substitute(op.offset.data, {"row": row}))
            given = [in_space(code, address, SHARED_SPACE)]
            words += tensor_cores.intrinsic(code, [I32] * 4, name, given)
        return self._words.split(words, register_element(place.dtype))

    def _multiply(self, op: loop.MmaOp | loop.MmaAsyncOp) -> Tile:
        total, words = self.tiles[op.accumulators], self._words
        if isinstance(op, loop.MmaOp):
            left, right = self.tiles[op.left], self.tiles[op.right]
            return tensor_cores.multiply(words, op.instruction, total, left, right)
        left, right = self._places.get(op.left) or self.tiles[op.left], self._places[op.right]
        # A warp's threads have the same descriptors. A shuffle shows ptxas that they do.
        at, code, thread = self.indices(op), self.code, self._special("tid")
        given = [constant(I32, -1), code.pure(I32, f"trunc {thread} to i32", 0)]
        given += [constant(I32, 0), constant(I32, WARP_THREADS - 1)]
        first = code.pure(I32, code.declared_call(I32, "llvm.nvvm.shfl.sync.idx.i32", given), 0)
        uniform = code.pure(I64, f"zext {first} to i64", 0)
        at = at.given(**{name: uniform for name, value in at.variables.items() if value == thread})
        return tensor_cores.multiply_async(words, op, at, total, left, right)

    def _place(self, buffer: SSAValue, pointer: Value, alignment: int) -> None:
        self.buffers[buffer] = pointer
        layout = is_swizzled(buffer), is_copied_in_vectors(buffer)
        self._places[buffer] = Place(pointer, spec_of(buffer).dtype, alignment, *layout)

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
                _check_shared(op, end, shared_memory_bytes(self.tables.target))
        stride = expr.ceildiv(ends.get(GLOBAL, 0), CACHE_LINE_BYTES) * CACHE_LINE_BYTES
        code, indices, name = self.code, self.indices(), f"{self.entry}_shared"
        if SHARED in ends:
            nbytes = expr.fixed(ends[SHARED])
            has_swizzle = any(is_swizzled(op.result) for op in allocs)
            storage = f"internal addrspace(3) global [{max(nbytes, 1)} x i8] undef"
            if nbytes > _MAX_STATIC_SHARED_BYTES:
                self.shared_bytes, storage = nbytes, "external addrspace(3) global [0 x i8]"
            alignment = SWIZZLE_BYTES if has_swizzle or self.shared_bytes else GPU_VECTOR_BYTES
            code.unit.definitions[name] = f"@{name} = {storage}, align {alignment}"
        for op in allocs:
            if op.memory_space == SHARED:
                area = code.pure(PTR, f"addrspacecast ptr addrspace(3) @{name} to ptr")
            else:
                before = code.binary("mul", self._special("ctaid"), indices.scalar(stride))
                area = code.offset(_SCRATCH, "i8", before)
            pointer = indices.address(area, "i8", planned_offset(op))
            self._place(op.result, pointer, alignment_of(op.result))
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


def _extents(kernel: loop.KernelOp) -> dict[SSAValue, int]:
    """For the indices that are never negative, a number that they stay below."""
    extents: dict[SSAValue, int] = {}
    for op in kernel.walk():
        if isinstance(op, loop.ThreadOp):
            extents[op.result] = op.count.data
        elif isinstance(op, Counting | loop.IndexOp):
            pairs = zip(slot_names(len(op.indices)), op.indices, strict=True)
            bounds = Bounds({name: extents[x] for name, x in pairs if x in extents})
            if isinstance(op, Counting):
                value, ends = op.block.args[0], (op.start.data, op.stop.data - 1)
            else:
                value, ends = op.result, (op.value.data, op.value.data)
            if bounds.proves(ends[0]) and isinstance(high := bounds.range(ends[1])[1], int):
                extents[value] = high + 1
    return extents


def _blocks(kernel: loop.KernelOp) -> Size:
    """One for each parallel iteration, and at least one for whatever else the kernel does."""
    blocks: Size = 1
    for op in kernel.block.ops:
        if isinstance(op, loop.ParallelOp) and not op.indices:
            blocks = expr.maximum(blocks, op.stop.data - op.start.data)
    return blocks
