"""Moving tiles to and from memory. Addresses need only their element's alignment.

A tile moves one register at a time, and only its `active` leading lanes may touch memory. If that
number is a constant, the last register gets a shorter or a masked access. If it is known only in
the run, all registers get masks. Where masks are slow, the code first tests whether all lanes are
active, and then uses plain accesses. If they are not, a store is made of shorter ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from ...dialects.core.types.dtypes import DType
from .builder import Builder
from .tiles import Tile, spans
from .values import I32, I64, Type, Value, constant, constant_vector, memory_element

Extent: TypeAlias = int | Value
"""The lanes of a register that touch memory: a number of leading lanes, or a mask."""


class Piece(NamedTuple):
    """One register of a tile."""

    row: int
    column: int
    extent: Extent


class Transfer:
    """An access to a tile's worth of memory. `starts` holds the address of each row."""

    def __init__(
        self, code: Builder, dtype: DType, lanes: int, starts: Sequence[Value], active: Value | None
    ) -> None:
        self.code = code
        self.dtype = dtype
        self.lanes = lanes
        self.starts = starts
        self.active = active or constant(I64, lanes)
        self.type = Type(memory_element(dtype), code.machine.lanes if lanes > 1 else 0)
        self.zero = constant(self.type, 0)
        self.align = f"align {dtype.itemsize}"

    def load(self) -> Tile:
        can_mask = self._can_mask(self.code.machine.masked_load_bytes)

        def read(piece: Piece) -> Value:
            address, extent = self._address(piece), piece.extent
            if not isinstance(extent, int) or (can_mask and extent.bit_count() > 1):
                return self._masked_read("load", address, extent)
            if not self.type.lanes:
                return self._read(self.type, address)
            if 1 < extent < self.type.lanes and extent * self.dtype.itemsize in (2, 4):
                return self._in_one_word(address, extent)
            return self._leading(self._read(Type(self.type.element, extent), address), extent)

        return self._tile(self._each(read, can_mask))

    def store(self, tile: Tile) -> None:
        can_mask = self._can_mask(self.code.machine.masked_store_bytes)

        def write(piece: Piece) -> None:
            address, extent, value = self._address(piece), piece.extent, self._stored(tile, piece)
            if not isinstance(extent, int) or (can_mask and extent.bit_count() > 1):
                self._masked_write("store", value, address, extent)
            else:
                part = self.code.shuffle(value, None, range(extent)) if self.type.lanes else value
                self.code.do(f"store {part}, {address}, {self.align}")

        if can_mask or self.active.number is not None or not self.type.lanes:
            self._each(write, can_mask, reads=False)
        else:
            self._each(write, can_mask, reads=False, partly=partial(self._store_by_bits, tile))

    def _store_by_bits(self, tile: Tile) -> None:
        """Plain stores for each bit of the number of active lanes: 13 go as 8, 4 and 1."""
        code, element, width = self.code, self.type.element, self.type.lanes
        count = code.intrinsic("smax", self.active, constant(I64, 0))
        rows = [[code.convert("zext", each, element) for each in row] for row in tile.rows]
        for size in (1 << bit for bit in reversed(range((self.lanes - 1).bit_length()))):
            is_set = code.compare("icmp ne", code.binary("and", count, size), 0)
            halves = [self._halves(row, size) for row in rows]
            with code.when(is_set):
                for start, (parts, _) in zip(self.starts, halves, strict=True):
                    place = code.offset(start, element, code.binary("and", count, -2 * size))
                    for n, part in enumerate(parts):
                        address = code.offset(place, element, n * width)
                        code.do(f"store {part}, {address}, {self.align}")
            rows = [
                [code.select(is_set, *pair) for pair in zip(later, row, strict=False)]
                + row[len(later) : size // width]
                for row, (_, later) in zip(rows, halves, strict=True)
            ]

    def _halves(self, row: list[Value], size: int) -> tuple[list[Value], list[Value]]:
        """The first `size` lanes of some registers, and those after them in registers again."""
        width = self.type.lanes
        if size >= width:
            return row[: size // width], row[size // width :]
        later = [*range(size, 2 * size), *[None] * (width - size)]
        first = self.code.shuffle(row[0], None, range(size))
        return [first], [self.code.shuffle(row[0], None, later)] if size > 1 else []

    def gather(self, offsets: Tile) -> Tile:
        code, element = self.code, self.type.element
        in_hardware = code.machine.has_fast_gather and self._can_mask(4)
        own_way = code.machine.gather_words
        has_words = self.dtype.itemsize == offsets.dtype.itemsize == 4

        def read(piece: Piece) -> Value:
            extent, width = piece.extent, self.type.lanes
            if not width:
                return self._read(self.type, self._scattered(offsets, piece))
            if in_hardware or not isinstance(extent, int):
                return self._masked_read("gather", self._scattered(offsets, piece), extent)
            register, start = offsets.rows[piece.row][piece.column], self.starts[piece.row]
            if own_way and has_words:
                repeated = code.shuffle(register, None, [lane % extent for lane in range(width)])
                return self._leading(own_way(code, self.type, start, repeated), extent)
            places = (code.offset(start, element, code.extract(register, n)) for n in range(extent))
            return code.pack([self._read(Type(element), place) for place in places], self.zero)

        return self._tile(self._each(read, in_hardware))

    def scatter(self, offsets: Tile, tile: Tile) -> None:
        def write(piece: Piece) -> None:
            value, addresses = self._stored(tile, piece), self._scattered(offsets, piece)
            if self.type.lanes:
                self._masked_write("scatter", value, addresses, piece.extent)
            else:
                self.code.do(f"store {value}, {addresses}, {self.align}")

        self._each(write, can_mask=bool(self.type.lanes), reads=False)

    def _each(
        self,
        move: Callable[[Piece], Value | None],
        can_mask: bool,
        reads: bool = True,
        partly: Callable[[], None] | None = None,
    ) -> list[Value]:
        """Move every register. Where masks are slow, a tile with all lanes active avoids them.

        `partly` then stands in for the masks of any other tile.
        """
        code, active = self.code, self.active
        columns = spans(code, self.lanes)

        def move_all(extents: Sequence[Extent]) -> list[Value]:
            moved = [
                move(Piece(row, column, extent)) if extent else None
                for row in range(len(self.starts))
                for column, extent in enumerate(extents)
            ]
            return [value or self.zero for value in moved] if reads else []

        def leading(count: int) -> list[Value]:
            return move_all([len(range(span.start, min(span.stop, count))) for span in columns])

        def masked() -> list[Value]:
            if not self.type.lanes:
                return leading(0)
            clamped = code.intrinsic("smin", active, constant(I64, self.lanes))
            count = code.convert("trunc", code.intrinsic("smax", clamped, constant(I64, 0)), "i32")
            limit, width = code.splat(count, self.type.lanes), self.type.lanes
            places = (constant_vector("i32", range(s.start, s.start + width)) for s in columns)
            return move_all([code.compare("icmp slt", lanes, limit) for lanes in places])

        if active.number is not None:
            return leading(int(active.number))
        if can_mask:
            return masked()
        is_full = code.compare("icmp sge", active, self.lanes)
        return code.choose(is_full, lambda: leading(self.lanes), partly or masked, likely=True)

    def _can_mask(self, narrowest: int | None) -> bool:
        return bool(self.type.lanes) and narrowest is not None and self.dtype.itemsize >= narrowest

    def _address(self, piece: Piece) -> Value:
        return self.code.offset(
            self.starts[piece.row], self.type.element, piece.column * self.type.lanes
        )

    def _scattered(self, offsets: Tile, piece: Piece) -> Value:
        register = offsets.rows[piece.row][piece.column]
        return self.code.offset(self.starts[piece.row], self.type.element, register)

    def _read(self, type_: Type, address: Value) -> Value:
        return self.code.emit(type_, f"load {type_}, {address}, {self.align}")

    def _in_one_word(self, address: Value, count: int) -> Value:
        """LLVM would widen each element of so short a vector, and then narrow it again."""
        word = Type(f"i{8 * count * self.dtype.itemsize}")
        words = constant(word._replace(lanes=self.type.lanes // count), 0)
        words = self.code.insert(words, self._read(word, address), 0)
        return self.code.pure(self.type, f"bitcast {words} to {self.type}")

    def _leading(self, vector: Value, count: int) -> Value:
        """A register of the vector's first lanes, and then zeros."""
        picks = [lane if lane < count else vector.type.lanes for lane in range(self.type.lanes)]
        return self.code.shuffle(vector, constant(vector.type, 0), picks)

    def _masked_read(self, kind: str, address: Value, extent: Extent) -> Value:
        name = f"llvm.masked.{kind}.{self.type.suffix}.{address.type.suffix}"
        operands = [self._aligned(address), self._mask(extent), self.zero]
        return self.code.emit(self.type, self.code.declared_call(self.type, name, operands))

    def _masked_write(self, kind: str, value: Value, address: Value, extent: Extent) -> None:
        name = f"llvm.masked.{kind}.{self.type.suffix}.{address.type.suffix}"
        self.code.call(name, [value, self._aligned(address), self._mask(extent)])

    def _aligned(self, address: Value) -> Value:
        return address._replace(text=f"{self.align} {address.text}")

    def _mask(self, extent: Extent) -> Value:
        if not isinstance(extent, int):
            return extent
        return constant_vector("i1", [lane < extent for lane in range(self.type.lanes)])

    def _stored(self, tile: Tile, piece: Piece) -> Value:
        return self.code.convert("zext", tile.rows[piece.row][piece.column], self.type.element)

    def _tile(self, registers: list[Value]) -> Tile:
        if self.dtype is DType.BOOL:
            registers = [self.code.compare("icmp ne", value, 0) for value in registers]
        return Tile.of(self.dtype, (len(self.starts), self.lanes), registers)


def prefetch(code: Builder, address: Value) -> None:
    to_read, into_every_level, data = (constant(I32, flag) for flag in (0, 3, 1))
    code.call("llvm.prefetch.p0", [address, to_read, into_every_level, data])
