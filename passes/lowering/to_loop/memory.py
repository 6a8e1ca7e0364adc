"""The loads and stores that move one tile, chosen by how its offsets lie."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Atom, Size
from ....dialects.core.sizes.expr_syntax import slot_names
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.values import spec_of
from ....dialects.loop import LANE, ROW
from ....dialects.loop.builder import Builder, TileShape, Value
from .tile import Tile

# Reading up to this many times the lanes that are needed, and shuffling, beats a gather.
MAX_SHUFFLED_SPAN = 4
# No instruction of a GPU moves more elements than this.
MAX_RUN = 16


class _Transposed(NamedTuple):
    start: Size
    """Where each lane begins, with `row` for the lane's number."""
    active: Size | None
    """How many rows are not repeats of the last, if the tile overhangs."""


class TileAccess:
    """One tile's worth of a buffer, at a flat offset in the tile's variables."""

    def __init__(self, builder: Builder, tile: Tile, buffer: SSAValue, offset: Size) -> None:
        self.builder, self.tile, self.buffer = builder, tile, buffer
        self.offset = tile.bounds.simplify(offset)
        self.is_filled: Size = 1
        """0 where the buffer is empty, so that not even a clamped index may be read."""
        self.has_gaps = False
        """Whether what lies between the tile's elements may not be read."""
        size = spec_of(buffer).size
        is_small = isinstance(size, int) and size <= DType.I32.limits[1]
        self.offset_type = DType.I32 if is_small else DType.I64

    def load(self, computed: Sequence[Value] = ()) -> Value:
        """`computed` are the values of the slots in the offset."""
        tiles = self._fill_slots(computed)
        base, along = _separate(self.offset, {*self.tile.lanes, *tiles})
        rows = self.tile.shape[0] if expr.variables(self.offset) & self.tile.rows.keys() else 1
        lanes, active = self.tile.shape[1], self.tile.active
        if along == 0:
            return self._read(base, (rows, 1))
        if not tiles and (runs := self._in_runs()):
            start, width = runs
            pieces = self.builder.load(self.buffer, start, (rows * lanes // width, width))
            return self.builder.reshape(pieces, (rows, lanes))
        if picks := self._lane_offsets(along):
            first, span = min(picks), max(picks) - min(picks) + 1
            if picks == list(range(first, first + len(picks))):
                return self._read(base + first, (rows, lanes), active=active)
            is_dense = span <= MAX_SHUFFLED_SPAN * lanes and not self.has_gaps
            reach = self._reach(picks, active) if isinstance(active, expr.Expr) else None
            if is_dense and (reach is not None or not isinstance(active, expr.Expr)):
                wide = self._read(base + first, (rows, span), active=reach)
                picks = [pick - first for pick in picks] + [0] * (lanes - len(picks))
                return self.builder.shuffle(wide, picks)
        across = self._transposed() if not tiles and self.is_filled == 1 else None
        if across and not (active and self.tile.slacks):
            return self.builder.transpose(self._columns(across))
        offsets = self._offsets(along, tiles)
        offsets = self.builder.broadcast(offsets, (max(rows, offsets.shape[0]), offsets.shape[1]))
        active = self._active(active, offsets.shape)
        return self.builder.gather(self.buffer, self.tile.place(base), offsets, active)

    def store(self, value: Value, computed: Sequence[Value] = ()) -> None:
        tiles = self._fill_slots(computed)
        rows, lanes = self.tile.shape
        value = self.builder.broadcast(value, (rows, lanes))
        if not tiles and (runs := self._in_runs()):
            start, width = runs
            pieces = self.builder.reshape(value, (rows * lanes // width, width))
            return self.builder.store(self.buffer, start, pieces)
        base, along = _separate(self.offset, {*self.tile.lanes, *tiles})
        picks = self._lane_offsets(along)
        if picks and sorted(picks) == list(range(min(picks), min(picks) + len(picks))):
            if picks == sorted(picks):
                return self._write(base + picks[0], value)
            if self.tile.active is None:
                value = self.builder.shuffle(value, np.argsort(picks).tolist())
                return self._write(base + min(picks), value)
        if not tiles and (across := self._transposed()):
            lane = ROW
            if self.tile.active is not None:  # The idle lanes go first, and are written over.
                lane, value = lanes - 1 - ROW, self.builder.shuffle(value, range(lanes)[::-1])
            start = self._at_active_lane(across.start, lane)
            self.builder.store(self.buffer, start, self.builder.transpose(value), across.active)
        else:
            offsets = self.builder.broadcast(self._offsets(along, tiles), (rows, lanes))
            self.builder.scatter(
                self.buffer, self.tile.place(base), offsets, value, self.tile.active
            )

    def _fill_slots(self, computed: Sequence[Value]) -> dict[str, Value]:
        """Scalars go into the offset as counters. The tiles that it still needs are returned."""
        tiles: dict[str, Value] = {}
        for name, value in zip(slot_names(len(computed)), computed, strict=True):
            if name not in expr.variables(self.offset):
                continue
            if value.shape == (1, 1):
                counter = self.builder.variable(value.cast(DType.I64))
                self.offset = expr.substitute(self.offset, {name: counter})
            else:
                tiles[name] = value
        return tiles

    def _in_runs(self) -> tuple[Size, int] | None:
        """Interleaved lanes move as more and shorter rows: their offset, and their lanes."""
        if not self.tile.has_runs or self.tile.active is not None or self.is_filled != 1:
            return None
        width = math.gcd(self.tile.shape[1], MAX_RUN)
        while (start := self.tile.run_start(self.offset, width)) is None:
            width //= 2
        return start, width

    def _lane_offsets(self, along: Size) -> list[int] | None:
        """What each lane that may be active adds to the offset, if it is the same every time."""
        if expr.symbols(along) or not expr.variables(along) <= self.tile.lanes.keys():
            return None
        active = self.tile.active
        lanes = active if isinstance(active, int) else self.tile.shape[1]
        return list(_in_each_lane(self.tile.place(along), lanes))

    def _reach(self, picks: list[int], active: Size) -> Size | None:
        """The span of the active lanes, if each step of their outermost axis moves on as far."""
        steps = next(iter(self.tile.lanes.values()))
        first = picks[: len(picks) // steps]
        stride = picks[len(first)] - picks[0]
        if stride < 0 or picks != [pick + n * stride for n in range(steps) for pick in first]:
            return None
        span = max(first) - min(first) + 1
        reach = (active // len(first) - 1) * stride + span
        # A GPU's thread may have no active lane, and must then read nothing.
        return reach if stride >= span else expr.minimum(reach, active * span)

    def _transposed(self) -> _Transposed | None:
        """The access of the transposed tile, if the rows are consecutive in memory."""
        tile = self.tile
        if len(tile.rows) != 1 or not tile.lanes:
            return None
        row = expr.variable(*tile.rows)
        rest, down = _separate(self.offset, set(tile.rows))
        if down == row:
            return _Transposed(tile.place(rest, transposed=True), None)
        if (clamp := expr.as_atom(down)) and clamp.kind == "min":
            for index, last in (clamp.args, clamp.args[::-1]):
                if expr.variables(index - row, last).isdisjoint(tile.rows | tile.lanes):
                    start = tile.place(rest + index - row, transposed=True)
                    return _Transposed(start, last + 1 - (index - row))
        return None

    def _columns(self, across: _Transposed) -> Value:
        """The transposed tile. Where the rows overhang, each column repeats its last element."""
        builder, (rows, lanes) = self.builder, self.tile.shape
        start = self._at_active_lane(across.start, ROW)
        columns = builder.load(self.buffer, start, (lanes, rows), across.active)
        if across.active is None:
            return columns
        count = expr.minimum(across.active, rows)
        last = builder.load(self.buffer, start + count - 1, (lanes, 1))
        slack = builder.index(expr.maximum(count, 0) - LANE, (1, rows), DType.I32)
        return builder.apply("select", slack > 0, columns, last)

    def _at_active_lane(self, start: Size, lane: Size) -> Size:
        """A transposed row stands for this lane, or for the last active one if that is idle."""
        active = self.tile.active
        return expr.substitute(start, {"row": expr.minimum(lane, active - 1)} if active else {})

    def _offsets(self, value: Size, tiles: dict[str, Value], dtype: DType | None = None) -> Value:
        """An expression as a tile, where some of its variables are tiles themselves."""
        builder, dtype = self.builder, dtype or self.offset_type

        def of_atom(atom: Atom) -> Value:
            if atom.name in tiles and not atom.args:
                return tiles[atom.name].cast(dtype)
            if atom.variables.isdisjoint(tiles):
                return self._offsets(expr.from_atom(atom), {}, dtype)
            # What is divided may be far larger than the buffer, as along a broadcast axis.
            a, b = (self._offsets(arg, tiles, DType.I64) for arg in atom.args)
            if atom.kind in ("min", "max"):
                return builder.apply(atom.kind, a, b).cast(dtype)
            return _floored(builder, atom.kind, a, b).cast(dtype)

        plain, mixed = _separate(value, set(tiles))
        parts = []
        if plain != 0 or mixed == 0:
            parts.append(builder.index(self.tile.place(plain), self.tile.shape, dtype))
        for monomial, coefficient in expr.terms_of(mixed).items():
            factors = [of_atom(atom) for atom in monomial]
            factors += [builder.constant(coefficient, dtype)] if coefficient != 1 else []
            parts.append(reduce(operator.mul, factors))
        return reduce(operator.add, parts)

    def _read(self, base: Size, shape: TileShape, active: Size | None = None) -> Value:
        active = self._active(active, shape)
        return self.builder.load(self.buffer, self.tile.place(base), shape, active)

    def _active(self, active: Size | None, shape: TileShape) -> Size | None:
        active = active if shape[1] > 1 else None
        return active if self.is_filled == 1 else self.is_filled * (active or shape[1])

    def _write(self, base: Size, value: Value) -> None:
        self.builder.store(self.buffer, self.tile.place(base), value, self.tile.active)


@lru_cache(maxsize=256)
def _in_each_lane(value: Size, lanes: int) -> tuple[int, ...]:
    values = expr.evaluate(value, {}, {"lane": np.arange(lanes)})
    return tuple(np.broadcast_to(values, (lanes,)).tolist())


def _separate(value: Size, names: set[str]) -> tuple[Size, Size]:
    """The terms that have none of the variables, and those that have some."""
    having = expr.polynomial(
        {m: c for m, c in expr.terms_of(value).items() if any(a.variables & names for a in m)}
    )
    return value - having, having


def _floored(builder: Builder, kind: str, a: Value, b: Value) -> Value:
    """floordiv or mod. `div` truncates, so for a negative `a` it takes `~(~a / b)`."""
    sign = a >> 63
    quotient = ((a ^ sign) / b) ^ sign
    return quotient if kind == "floordiv" else (a - quotient * b) * builder.min(b, 1)
