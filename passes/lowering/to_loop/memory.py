"""The loads and stores that move one tile, chosen by how its offsets lie."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Attribute, SSAValue

from ....dialects import loop
from ....dialects.core.operation import Op
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Atom, Size
from ....dialects.core.sizes.expr_syntax import slot_names
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.values import spec_of, tile_shape, tile_type
from .tile import Tile
from .writer import TileShape, Writer

# Reading up to this many times the lanes that are needed, and shuffling, beats a gather.
MAX_SHUFFLED_SPAN = 4


class TileAccess:
    """One tile's worth of a buffer, at a flat offset in the tile's variables."""

    def __init__(self, writer: Writer, tile: Tile, buffer: SSAValue, offset: Size) -> None:
        self.writer, self.tile, self.buffer = writer, tile, buffer
        self.offset = tile.bounds.simplify(offset)
        self.is_filled: Size = 1
        """0 where the buffer is empty, so that not even a clamped index may be read."""
        self.has_gaps = False
        """Whether what lies between the tile's elements may not be read."""
        size = spec_of(buffer).size
        is_small = isinstance(size, int) and size <= DType.I32.limits[1]
        self.offset_type = DType.I32 if is_small else DType.I64

    def load(self, computed: Sequence[SSAValue] = ()) -> SSAValue:
        """`computed` are the values of the slots in the offset."""
        tiles = self._fill_slots(computed)
        base, along = _separate(self.offset, {*self.tile.lanes, *tiles})
        rows = self.tile.shape[0] if expr.variables(self.offset) & self.tile.rows.keys() else 1
        lanes, active = self.tile.shape[1], self.tile.active
        if along == 0:
            return self._read(loop.LoadOp, base, (rows, 1))
        if picks := self._lane_offsets(along):
            first, span = min(picks), max(picks) - min(picks) + 1
            if picks == list(range(first, first + len(picks))):
                return self._read(loop.LoadOp, base + first, (rows, lanes), active=active)
            is_dense = span <= MAX_SHUFFLED_SPAN * lanes and not self.has_gaps
            if is_dense and not isinstance(active, expr.Expr):
                wide = self._read(loop.LoadOp, base + first, (rows, span))
                picks = [pick - first for pick in picks] + [0] * (lanes - len(picks))
                return self.writer.reshaped(loop.ShuffleOp, wide, (rows, lanes), lanes=tuple(picks))
        if not tiles and self.is_filled == 1 and (start := self._transposed_start()) is not None:
            types = [self._type((lanes, rows))]
            (transposed,) = self.writer.indexed(
                loop.LoadOp, [self.buffer], types, offset=start
            ).results
            return self.writer.reshaped(loop.TransposeOp, transposed, (rows, lanes))
        offsets = self._offsets(along, tiles)
        shape = (max(rows, tile_shape(offsets)[0]), tile_shape(offsets)[1])
        offsets = self.writer.broadcast(offsets, shape)
        return self._read(loop.GatherOp, base, shape, offsets, active=active)

    def store(self, value: SSAValue, computed: Sequence[SSAValue] = ()) -> None:
        tiles = self._fill_slots(computed)
        rows, lanes = self.tile.shape
        value = self.writer.broadcast(value, (rows, lanes))
        base, along = _separate(self.offset, {*self.tile.lanes, *tiles})
        picks = self._lane_offsets(along)
        if picks and sorted(picks) == list(range(min(picks), min(picks) + len(picks))):
            if picks == sorted(picks):
                return self._write(loop.StoreOp, base + picks[0], value)
            if self.tile.active is None:
                order = tuple(np.argsort(picks).tolist())
                value = self.writer.reshaped(loop.ShuffleOp, value, (rows, lanes), lanes=order)
                return self._write(loop.StoreOp, base + min(picks), value)
        if not tiles and (start := self._transposed_start()) is not None:
            transposed = self.writer.reshaped(loop.TransposeOp, value, (lanes, rows))
            self.writer.indexed(loop.StoreOp, [self.buffer, transposed], offset=start)
        else:
            offsets = self.writer.broadcast(self._offsets(along, tiles), (rows, lanes))
            self._write(loop.ScatterOp, base, offsets, value)

    def _fill_slots(self, computed: Sequence[SSAValue]) -> dict[str, SSAValue]:
        """Scalars go into the offset as counters. The tiles that it still needs are returned."""
        tiles: dict[str, SSAValue] = {}
        for name, value in zip(slot_names(len(computed)), computed, strict=True):
            if name not in expr.variables(self.offset):
                continue
            if tile_shape(value) == (1, 1):
                counter = self.writer.counter(self.writer.cast(value, DType.I64))
                self.offset = expr.substitute(self.offset, {name: counter})
            else:
                tiles[name] = value
        return tiles

    def _lane_offsets(self, along: Size) -> list[int] | None:
        """What each lane that may be active adds to the offset, if it is the same every time."""
        if expr.symbols(along) or not expr.variables(along) <= self.tile.lanes.keys():
            return None
        active = self.tile.active
        lanes = np.arange(active if isinstance(active, int) else self.tile.shape[1])
        offsets = expr.evaluate(self.tile.place(along), {}, {"lane": lanes})
        return np.broadcast_to(offsets, lanes.shape).tolist()

    def _transposed_start(self) -> Size | None:
        """Where each lane begins, as a row of the transposed tile, if the rows are consecutive."""
        rest, down = _separate(self.offset, set(self.tile.rows))
        if self.tile.active is not None or len(self.tile.rows) != 1 or not self.tile.lanes:
            return None
        is_consecutive = expr.as_variable(down) in self.tile.rows
        return self.tile.place(rest, transposed=True) if is_consecutive else None

    def _offsets(
        self, value: Size, tiles: dict[str, SSAValue], dtype: DType | None = None
    ) -> SSAValue:
        """An expression as a tile, where some of its variables are tiles themselves."""
        writer, dtype = self.writer, dtype or self.offset_type

        def of_atom(atom: Atom) -> SSAValue:
            if atom.name in tiles and not atom.args:
                return writer.cast(tiles[atom.name], dtype)
            if atom.variables.isdisjoint(tiles):
                return self._offsets(expr.from_atom(atom), {}, dtype)
            # What is divided may be far larger than the buffer, as along a broadcast axis.
            a, b = (self._offsets(arg, tiles, DType.I64) for arg in atom.args)
            if atom.kind in ("min", "max"):
                return writer.cast(writer.apply(atom.kind, a, b), dtype)
            return writer.cast(_floored(writer, atom.kind, a, b), dtype)

        plain, mixed = _separate(value, set(tiles))
        parts = []
        if plain != 0 or mixed == 0:
            parts.append(writer.index(self.tile.place(plain), self.tile.shape, dtype))
        for monomial, coefficient in expr.terms_of(mixed).items():
            factors = [of_atom(atom) for atom in monomial]
            factors += [writer.constant(coefficient, dtype)] if coefficient != 1 else []
            parts.append(_fold(writer, "mul", factors))
        return _fold(writer, "add", parts)

    def _read(
        self,
        kind: type[Op],
        base: Size,
        shape: TileShape,
        *tiles: SSAValue,
        active: Size | None = None,
    ) -> SSAValue:
        active = active if shape[1] > 1 else None
        if self.is_filled != 1:
            active = self.is_filled * (active or shape[1])
        offset = self.tile.place(base)
        op = self.writer.indexed(
            kind, [self.buffer, *tiles], [self._type(shape)], offset=offset, active=active
        )
        return op.results[0]

    def _write(self, kind: type[Op], base: Size, *tiles: SSAValue) -> None:
        offset = self.tile.place(base)
        self.writer.indexed(kind, [self.buffer, *tiles], offset=offset, active=self.tile.active)

    def _type(self, shape: TileShape) -> Attribute:
        return tile_type(Spec(shape, spec_of(self.buffer).dtype))


def _separate(value: Size, names: set[str]) -> tuple[Size, Size]:
    """The terms that have none of the variables, and those that have some."""
    having = expr.polynomial(
        {m: c for m, c in expr.terms_of(value).items() if any(a.variables & names for a in m)}
    )
    return value - having, having


def _floored(writer: Writer, kind: str, a: SSAValue, b: SSAValue) -> SSAValue:
    """floordiv or mod. `div` truncates, so for a negative `a` it takes `~(~a / b)`."""
    sign = writer.apply("shr", a, writer.constant(63, DType.I64))
    quotient = writer.apply("xor", writer.apply("div", writer.apply("xor", a, sign), b), sign)
    if kind == "floordiv":
        return quotient
    rest = writer.apply("sub", a, writer.apply("mul", quotient, b))
    return writer.apply("mul", rest, writer.apply("min", b, writer.constant(1, DType.I64)))


def _fold(writer: Writer, function: str, values: list[SSAValue]) -> SSAValue:
    result = values[0]
    for value in values[1:]:
        result = writer.apply(function, result, value)
    return result
