"""Moving a thread's tile, with vector instructions wherever the address is known to be aligned."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.divisibility import known_divisor
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import spec_of, tile_shape
from ...dialects.loop.memory import MemoryOp
from ...dialects.targets.target import GPU_VECTOR_BYTES, GPU_VECTOR_ELEMENTS
from ..llvm.indices import Indices
from ..llvm.tiles import Tile
from ..llvm.values import Type, Value, constant, memory_element, poison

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


class Transfer:
    """One load, store, gather or scatter. Only a gather or a scatter has `offsets`."""

    def __init__(
        self, op: MemoryOp, indices: Indices, buffer: Value, alignment: int, offsets: Tile | None
    ) -> None:
        self.code = indices.code
        self.dtype = spec_of(op.buffer).dtype
        self.element = memory_element(self.dtype)
        self.shape = rows, self.lanes = tile_shape([*op.tiles, *op.results][0])
        self.offsets = offsets
        self.active = None if op.active_lanes is None else indices.scalar(op.active_lanes)
        starts = [expr.substitute(op.offset.data, {"row": row}) for row in range(rows)]
        is_column = self.lanes == 1 and self.active is None and offsets is None
        if is_column and all(start - starts[0] == row for row, start in enumerate(starts)):
            starts, self.lanes = starts[:1], rows
        self.starts = [indices.address(buffer, self.element, start) for start in starts]
        aligned = 1 if offsets else alignment // self.dtype.itemsize
        self.widths = [math.gcd(aligned, known_divisor(s), GPU_VECTOR_ELEMENTS) for s in starts]

    def read(self) -> Tile:
        code = self.code

        def move(row: int, lanes: range) -> list[Value]:
            type_ = Type(self.element, len(lanes) if len(lanes) > 1 else 0)
            value = code.emit(type_, f"load {type_}, {self._place(row, lanes)}")
            return [code.extract(value, n) for n in range(type_.lanes)] or [value]

        values = self._each(move, [constant(Type(self.element), 0)])
        if self.dtype is DType.BOOL:
            values = [code.compare("icmp ne", value, 0) for value in values]
        return Tile.of(self.dtype, self.shape, values)

    def write(self, tile: Tile) -> None:
        code = self.code
        values = [code.convert("zext", value, self.element) for value in tile.registers]

        def move(row: int, lanes: range) -> list[Value]:
            parts = [values[row * self.lanes + lane] for lane in lanes]
            blank = poison(Type(self.element, len(parts)))
            value = code.pack(parts, blank) if len(parts) > 1 else parts[0]
            code.do(f"store {value}, {self._place(row, lanes)}")
            return []

        self._each(move, [])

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
        offset = self.offsets.rows[row][lanes.start] if self.offsets else lanes.start
        address = self.code.offset(self.starts[row], self.element, offset)
        return f"{address}, align {len(lanes) * self.dtype.itemsize}"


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
