"""Buffers, and the operations that read and write them. Offsets count elements."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..core.attributes import Flag, SizeAttr, Symbol, Word
from ..core.operation import Op, require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.sizes.expr_syntax import parse_with_operands
from ..core.types.dtypes import DType
from ..core.types.literal import LiteralAttr
from ..core.types.values import BufferType, is_tile, spec_of, tile_shape
from ..targets.tensor_cores import SWIZZLE_ROW_BYTES
from .indexing import Indexed

SPACES = GLOBAL, SHARED = "global", "shared"
# A swizzle's pattern repeats after 8 rows.
SWIZZLE_BYTES = 8 * SWIZZLE_ROW_BYTES


@irdl_op_definition
class AllocOp(Op):
    """Uninitialised memory. In a function all threads share it. In a kernel each thread of a CPU
    has its own, as does each block of a GPU.

    Its `space` is `global`, the main memory, or `shared`, the small and fast memory of a GPU's
    block. Without one it lies in main memory, unless `--assign-spaces` moves it. `--plan-memory`
    gives it an `offset`, in bytes from the start of its function's or kernel's part of that space.

    In a `swizzled` buffer, the n-th 16 bytes of row r of 128 bytes lie at place `n xor (r mod 8)`,
    so that 8 rows can be read at once. Offsets do not show that: every access follows it.

    %t = loop.alloc offset = 4096 : !loop.buffer<f32[128, 768]>
    %tile = loop.alloc space = shared, offset = 0 : !loop.buffer<f32[8, 68]>
    """

    name = "loop.alloc"
    space = opt_prop_def(Word)
    swizzled = opt_prop_def(Flag)
    offset = opt_prop_def(SizeAttr)
    result = result_def(BufferType)

    @property
    def memory_space(self) -> str:
        return self.space.data if self.space else GLOBAL

    def verify_(self) -> None:
        require(self.memory_space in SPACES, f"the space must be {' or '.join(SPACES)}")
        if self.memory_space == SHARED:
            require(not _is_in_function(self), "only a kernel has shared memory")
        require(not (self.offset and expr.variables(self.offset.data)), "an offset is a size")
        if is_swizzled(self.result):
            sizes = (spec_of(self.result).nbytes, self.offset.data if self.offset else 0)
            fits = self.memory_space == SHARED and all(n % SWIZZLE_BYTES == 0 for n in sizes)
            require(fits, f"only whole runs of {SWIZZLE_BYTES} shared bytes can be swizzled")


def is_shared(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, AllocOp) and buffer.owner.memory_space == SHARED


def is_swizzled(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, AllocOp) and bool(buffer.owner.options.get("swizzled"))


def _is_in_function(op: Operation | None) -> bool:
    while op is not None and not isinstance(op, FuncOp):
        op = op.parent_op()
    return op is not None


@irdl_op_definition
class ConstantOp(Op):
    """Read-only data.

    %w = loop.constant f32 file("model.onnx", offset = 4096, count = 768) : !loop.buffer<f32[768]>
    """

    name = "loop.constant"
    value = prop_def(LiteralAttr)
    result = result_def(BufferType)

    def verify_(self) -> None:
        spec, literal = spec_of(self.result), self.value.data
        fits = spec.dtype is literal.dtype and spec.size == literal.size
        require(fits, f"{literal.size} elements of {literal.dtype} do not make a {spec}")


@irdl_op_definition
class GlobalOp(Op):
    """Memory that lives as long as the model. `@init` fills it, and `@main` only reads it.

    %packed = loop.global @w0 : !loop.buffer<f32[192, 768, 16]>
    """

    name = "loop.global"
    symbol = prop_def(Symbol)
    result = result_def(BufferType)

    def verify_(self) -> None:
        require(isinstance(spec_of(self.result).size, int), "a global cannot have an open size")


class MemoryOp(Indexed, ABC):
    """Written `%buffer[offset], tiles..., active = count`.

    `offset` may depend on `row`. With `active`, only that many leading lanes touch memory (it may
    be below 0 or above the tile's width), and a read gives 0 in the others.
    """

    TILES: ClassVar[int] = 0
    """How many tile operands stand between the buffer and the indices."""
    CHANGES_BUFFER: ClassVar[bool] = False
    """Whether it, or another block at the same time, may write there."""

    buffer = operand_def(BufferType)
    rest = var_operand_def()
    offset = prop_def(SizeAttr)
    active = opt_prop_def(SizeAttr)

    @property
    def tiles(self) -> Sequence[SSAValue]:
        return self.operands[1 : 1 + self.TILES]

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[1 + self.TILES :]

    @property
    def active_lanes(self) -> Size | None:
        return None if self.active is None else self.active.data

    def verify_(self) -> None:
        require(len(self.tiles) == self.TILES, f"expected {self.TILES} tile operands")
        require(all(map(is_tile, [*self.tiles, *self.results])), "expected scalars or tiles")
        self.verify_indices([self.offset.data], also=["row"])
        self.verify_indices([self.active_lanes or 0])

    def verify_data(self, data: SSAValue, offsets: SSAValue | None = None) -> None:
        held, moved = spec_of(self.buffer).dtype, spec_of(data).dtype
        require(held is moved, f"the buffer holds {held}, not {moved}")
        if offsets is not None:
            require(spec_of(offsets).dtype in (DType.I32, DType.I64), "offsets are i32 or i64")
            require(tile_shape(offsets) == tile_shape(data), "expected an offset for each element")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.buffer)
        printer.print_string(f"[{self.show(printer, self.offset.data)}]")
        for tile in self.tiles:
            printer.print_string(", ")
            printer.print_ssa_value(tile)
        if self.active is not None:
            printer.print_string(f", active = {self.show(printer, self.active.data)}")
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands: list[SSAValue] = [parser.parse_operand()]
        indices: list[SSAValue] = []
        options: dict[str, Any] = {}
        with parser.in_square_brackets():
            options["offset"] = parse_with_operands(parser, indices)
        for _ in range(cls.TILES):
            parser.parse_punctuation(",")
            operands.append(parser.parse_operand())
        if parser.parse_optional_punctuation(","):
            parser.parse_keyword("active")
            parser.parse_punctuation("=")
            options["active"] = parse_with_operands(parser, indices)
        return cls.parse_tail(parser, operands + indices, **options)


@irdl_op_definition
class LoadOp(MemoryOp):
    """Read each row of a tile from consecutive elements.

    %a = loop.load %x[%i * 4608 + row * 768 + %k] : vector<6x1xf32>
    """

    name = "loop.load"
    result = result_def()

    def verify_(self) -> None:
        super().verify_()
        self.verify_data(self.result)


@irdl_op_definition
class StoreOp(MemoryOp):
    """Write each row of a tile to consecutive elements, the rows in order.

    loop.store %y[%j * 16], %tile, active = @n - %j * 16
    """

    name = "loop.store"
    CHANGES_BUFFER: ClassVar[bool] = True
    TILES: ClassVar[int] = 1

    def verify_(self) -> None:
        super().verify_()
        self.verify_data(self.tiles[0])


@irdl_op_definition
class GatherOp(MemoryOp):
    """Read each element at the row's offset plus an offset of its own.

    %t = loop.gather %table[0], %offsets : vector<1x32xf32>
    """

    name = "loop.gather"
    TILES: ClassVar[int] = 1
    result = result_def()

    def verify_(self) -> None:
        super().verify_()
        self.verify_data(self.result, self.tiles[0])


@irdl_op_definition
class ScatterOp(MemoryOp):
    """Write each element at the row's offset plus an offset of its own, in order.

    loop.scatter %y[%i], %offsets, %tile
    """

    name = "loop.scatter"
    CHANGES_BUFFER: ClassVar[bool] = True
    TILES: ClassVar[int] = 2

    def verify_(self) -> None:
        super().verify_()
        self.verify_data(self.tiles[1], self.tiles[0])


@irdl_op_definition
class PrefetchOp(MemoryOp):
    """Ask for a cache line that will be read later. The offset may lie outside the buffer.

    loop.prefetch %w[%k * 16 + 12288]
    """

    name = "loop.prefetch"

    def verify_(self) -> None:
        super().verify_()
        self.verify_indices([self.offset.data])
