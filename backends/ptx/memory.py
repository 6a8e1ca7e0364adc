"""Moving a thread's tile, with vector instructions wherever the address is known to be aligned."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.divisibility import known_divisor
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import spec_of, tile_shape
from ...dialects.loop.memory import SWIZZLE_BYTES, SWIZZLE_ROW_BYTES, MemoryOp
from ...dialects.targets.target import GPU_VECTOR_BYTES, GPU_WORD_BYTES
from ..llvm.builder import Builder
from ..llvm.indices import Indices
from ..llvm.tiles import Tile
from ..llvm.values import I32, I64, Type, Value, constant, listed, memory_element, poison
from .words import Words

_GLOBAL_SPACE, SHARED_SPACE = 1, 3
# What an instruction can add to its address by itself, in bytes.
_MAX_DISPLACEMENT = 1 << 23

_Move = Callable[[int, range], list[Value]]
"""Moves some lanes of a row in one instruction, and gives what it read."""


def argument_alignments(module: ModuleOp) -> dict[tuple[str, int], int]:
    """The alignment in bytes that holds at every call, by kernel and argument number."""
    found: dict[tuple[str, int], int] = {}
    for function in program.functions(module):
        for call in [op for op in function.walk() if isinstance(op, loop.CallOp)]:
            for position, buffer in enumerate(call.buffers):
                key = call.callee, position
                found[key] = math.gcd(found.get(key, 0), alignment_of(buffer))
    return found


def alignment_of(buffer: SSAValue) -> int:
    """The known alignment in bytes of any buffer but a kernel's argument."""
    op = buffer.owner
    if isinstance(op, loop.ViewOp):
        offset = op.offset.data * spec_of(buffer).dtype.itemsize
        return math.gcd(alignment_of(op.buffer), known_divisor(offset))
    planned = op.offset.data if isinstance(op, loop.AllocOp) and op.offset else 0
    return math.gcd(GPU_VECTOR_BYTES, known_divisor(planned))


def is_copied_in_vectors(buffer: SSAValue) -> bool:
    def is_whole(op: Operation) -> bool:
        if not isinstance(op, loop.CopyAsyncOp) or op.buffer is not buffer:
            return False
        elements = math.gcd(op.lanes.data, known_divisor(op.offset.data))
        return elements * spec_of(buffer).dtype.itemsize % GPU_VECTOR_BYTES == 0

    others = [use.operation for use in buffer.uses if not isinstance(use.operation, loop.LoadOp)]
    return bool(others) and all(map(is_whole, others))


class Place(NamedTuple):
    """Where a buffer lies."""

    pointer: Value
    dtype: DType
    alignment: int
    is_swizzled: bool = False
    is_in_vectors: bool = False
    """Whether only whole vectors are copied into it, so that one can be read if any part can."""

    def address(self, at: Indices, offset: Size) -> Value:
        code, itemsize = at.code, self.dtype.itemsize
        if not self.is_swizzled:
            return at.address(self.pointer, memory_element(self.dtype), offset)
        # The swizzle repeats, so whole periods are added after it. What is left seldom changes.
        periods, rest = expr.divide(offset * itemsize, SWIZZLE_BYTES)
        more = expr.terms_of(rest).get((), 0) // SWIZZLE_BYTES
        periods, rest = periods + more, rest - more * SWIZZLE_BYTES
        within, row = at.scalar(rest), at.scalar(rest // SWIZZLE_ROW_BYTES % 8 * GPU_VECTOR_BYTES)
        moved = code.pure(I64, f"xor {within}, {row.text}", max(within.depth, row.depth))
        return at.address(code.offset(self.pointer, "i8", moved), "i8", periods * SWIZZLE_BYTES)

    def divisor(self, offset: Size) -> int:
        """The most elements, up to a vector's, that the address is sure to be a multiple of."""
        return math.gcd(max(self.alignment // self.dtype.itemsize, 1), known_divisor(offset))


def shared_address(code: Builder, pointer: Value) -> Value:
    return code.pure(I32, f"ptrtoint {in_space(code, pointer, SHARED_SPACE)} to i32")


def in_space(code: Builder, pointer: Value, space: int) -> Value:
    type_ = Type(f"ptr addrspace({space})")
    return code.pure(type_, f"addrspacecast {pointer} to {type_}")


def copy_async(op: loop.CopyAsyncOp, at: Indices, target: Place, source: Place) -> None:
    """In the widest pieces that both sides allow."""
    for row in range(op.rows.data):
        sizes = (op.offset.data, op.source_offset.data, op.slack.data if op.slack else 0)
        start, origin, slack = (expr.substitute(each, {"row": row}) for each in sizes)
        holds = at.code.compare("icmp sge", at.scalar(slack), 0) if op.slack else None
        for lanes in _pieces(op.lanes.data, min(target.divisor(start), source.divisor(origin))):
            to, nbytes = target.address(at, start + lanes.start), len(lanes) * source.dtype.itemsize
            copy = _copy_by_register if nbytes < GPU_WORD_BYTES else _start_copy
            copy(at, to, source, origin + lanes.start, nbytes, holds)


def _start_copy(
    at: Indices, to: Value, source: Place, origin: Size, nbytes: int, holds: Value | None
) -> None:
    """In inline PTX, so that rows share an address register and differ by a displacement."""
    code, moved = at.code, expr.terms_of(origin).get((), 0)
    moved = moved if abs(moved) * source.dtype.itemsize < _MAX_DISPLACEMENT else 0
    pointer = in_space(code, source.address(at, origin - moved), _GLOBAL_SPACE)
    given = [shared_address(code, to), pointer]
    given += [code.select(holds, nbytes, constant(I32, 0))] if holds else []
    # Only a copy of a whole vector may bypass the first-level cache.
    cache = "cg" if nbytes == GPU_VECTOR_BYTES else "ca"
    text = f"cp.async.{cache}.shared.global [$0], [$1+{moved * source.dtype.itemsize}], {nbytes}"
    text, kinds = (f"{text}, $2;", "r,l,r") if holds else (f"{text};", "r,l")
    code.do(f'call void asm sideeffect "{text}", "{kinds},~{{memory}}"({listed(given)})')


def _copy_by_register(
    at: Indices, to: Value, source: Place, origin: Size, nbytes: int, holds: Value | None
) -> None:
    code, type_ = at.code, Type(f"i{8 * nbytes}")

    def load() -> list[Value]:
        return [code.emit(type_, f"load {type_}, {source.address(at, origin)}, align {nbytes}")]

    (value,) = code.choose(holds, load, lambda: [constant(type_, 0)]) if holds else load()
    code.do(f"store {value}, {to}, align {nbytes}")


class Transfer:
    """One load, store, gather or scatter. Only a gather or a scatter has `offsets`."""

    def __init__(
        self, op: MemoryOp, at: Indices, words: Words, place: Place, offsets: Tile | None
    ) -> None:
        self.code, self.at, self.words, self.place = at.code, at, words, place
        self.dtype, self.element = place.dtype, memory_element(place.dtype)
        self.shape = rows, self.lanes = tile_shape([*op.tiles, *op.results][0])
        self.offsets = offsets
        self.active = None if op.active_lanes is None else at.scalar(op.active_lanes)
        self.starts = starts = [expr.substitute(op.offset.data, {"row": n}) for n in range(rows)]
        self.order: Sequence[int] = range(rows * self.lanes)
        """Where each element of the tile is among those that move."""
        # Rows that lie end to end move as one. Equal rows are read once.
        distinct, lanes = list(dict.fromkeys(starts)) if op.results else starts, self.lanes
        is_run = all(start - starts[0] == row * lanes for row, start in enumerate(distinct))
        if is_run and self.active is None and offsets is None:
            self.order = [distinct.index(row) * lanes + n for row in starts for n in range(lanes)]
            self.starts, self.lanes = starts[:1], len(distinct) * lanes
        self.widths = [1 if offsets else place.divisor(start) for start in self.starts]

    def read(self) -> Tile:
        code = self.code

        def move(row: int, lanes: range) -> list[Value]:
            type_ = self._type(lanes)
            value = code.emit(type_, f"load {type_}, {self._place(row, lanes)}")
            parts = [code.extract(value, n) for n in range(type_.lanes)] or [value]
            return parts if len(parts) == len(lanes) else self.words.split(parts, self.element)

        values = self._each(move, [constant(Type(self.element), 0)])
        if self.dtype is DType.BOOL:
            values = [code.compare("icmp ne", value, 0) for value in values]
        return Tile.of(self.dtype, self.shape, [values[n] for n in self.order])

    def write(self, tile: Tile) -> None:
        code = self.code
        values = [code.convert("zext", value, self.element) for value in tile.registers]

        def move(row: int, lanes: range) -> list[Value]:
            type_, parts = self._type(lanes), [values[row * self.lanes + lane] for lane in lanes]
            parts = parts if type_.element == self.element else self.words.joined(parts)
            value = code.pack(parts, poison(type_)) if type_.lanes else parts[0]
            code.do(f"store {value}, {self._place(row, lanes)}")
            return []

        self._each(move, [])

    def _type(self, lanes: range) -> Type:
        """Narrow elements move as whole words where they can."""
        words = len(lanes) * self.dtype.itemsize // GPU_WORD_BYTES
        element, count = ("i32", words) if 0 < words < len(lanes) else (self.element, len(lanes))
        return Type(element, count if count > 1 else 0)

    def _each(self, move: _Move, idle: list[Value]) -> list[Value]:
        """Move every active lane. Each of the others gives `idle`."""
        code, active, rows = self.code, self.active, range(len(self.starts))

        def leading(count: int) -> list[Value]:
            values: list[Value] = []
            for row in rows:
                for lanes in _pieces(count, self.widths[row]):
                    values += move(row, lanes)
                values += idle * (self.lanes - count)
            return values

        if active is None:
            return leading(self.lanes)
        if active.number is not None:
            return leading(min(max(int(active.number), 0), self.lanes))

        def column(lane: int) -> Sequence[Value]:
            if lane == self.lanes - 1:
                return idle * len(rows)
            return code.choose(
                code.compare("icmp sgt", active, lane),
                lambda: [value for row in rows for value in move(row, range(lane, lane + 1))],
                lambda: idle * len(rows),
            )

        def partly() -> list[Value]:
            columns = map(column, range(self.lanes))
            return [value for row in zip(*columns, strict=True) for value in row]

        is_full = code.compare("icmp sge", active, self.lanes)
        return code.choose(is_full, lambda: leading(self.lanes), partly, likely=True)

    def _place(self, row: int, lanes: range) -> str:
        at, start = self.at, self.starts[row] + lanes.start
        if self.offsets:
            at = at.given(own=self.code.convert("sext", self.offsets.rows[row][lanes.start], "i64"))
            start = self.starts[row] + expr.variable("own")
        # Told the alignment, LLVM joins an unrolled loop's loads. It may then read a whole vector.
        aligned = max(len(lanes), self.place.divisor(start) if self.place.is_in_vectors else 1)
        return f"{self.place.address(at, start)}, align {aligned * self.dtype.itemsize}"


def _pieces(count: int, width: int) -> list[range]:
    """Runs of `width` lanes, and then of ever smaller powers of two."""
    pieces: list[range] = []
    first = 0
    while first < count:
        while first + width > count:
            width //= 2
        pieces.append(range(first, first + width))
        first += width
    return pieces
