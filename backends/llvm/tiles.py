"""Tiles as rows of registers, and the operations that move elements between them.

With 8 lanes in a register, `vector<2x12xf32>` is two rows of two registers. The last four lanes of
each row's second register are padding, which must never reach memory or a reduction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from ...dialects.core.types.dtypes import DType
from . import arithmetic
from .builder import Builder
from .casts import HALVES, cast
from .values import I1, Type, Value, poison, register_element

# Shuffles are cheapest within 128 bits, which is this many lanes.
_GROUP = 4


class Tile(NamedTuple):
    """Each row is full-width registers, or scalars if the tile or the machine has one lane.

    The last register of a row may end in padding lanes, which hold anything.
    """

    dtype: DType
    lanes: int
    rows: Sequence[Sequence[Value]]
    form: object = None
    """The same accumulators as an instruction keeps them: see contract.py."""

    @staticmethod
    def of(dtype: DType, shape: tuple[int, int], registers: Sequence[Value]) -> Tile:
        rows, lanes = shape
        step = len(registers) // rows
        return Tile(dtype, lanes, [registers[row * step : (row + 1) * step] for row in range(rows)])

    @property
    def registers(self) -> list[Value]:
        return [register for row in self.rows for register in row]


def register_type(code: Builder, dtype: DType, lanes: int) -> Type:
    width = code.machine.lanes
    return Type(register_element(dtype), width if min(lanes, width) > 1 else 0)


def spans(code: Builder, lanes: int) -> list[range]:
    """The lanes that each register of a row holds."""
    width = code.machine.lanes
    return [range(first, min(first + width, lanes)) for first in range(0, lanes, width)]


def elementwise(
    code: Builder,
    function: Callable[..., Value],
    operands: Sequence[Tile],
    dtype: DType,
    shape: tuple[int, int],
) -> Tile:
    """Apply a function of registers, broadcasting the operands.

    A scalar is splatted just before its first use, so that a tile of accumulators needs only one
    more register for all its rows' scalars.
    """
    rows, lanes = shape

    def register(tile: Tile, row: int, column: int) -> Value:
        registers = tile.rows[row % len(tile.rows)]
        if tile.lanes == lanes:
            return registers[column]
        return code.splat(registers[0], code.machine.lanes)

    columns = range(len(spans(code, lanes)))
    results = [
        [function(*(register(tile, row, column) for tile in operands)) for column in columns]
        for row in range(rows)
    ]
    return Tile(dtype, lanes, results)


def broadcast(code: Builder, tile: Tile, shape: tuple[int, int]) -> Tile:
    return elementwise(code, lambda register: register, [tile], tile.dtype, shape)


def convert(code: Builder, tile: Tile, dtype: DType) -> Tile:
    rows = [[cast(code, value, tile.dtype, dtype) for value in row] for row in tile.rows]
    return Tile(dtype, tile.lanes, rows)


def shuffle(code: Builder, tile: Tile, picks: Sequence[int]) -> Tile:
    if tile.lanes == 1:
        return broadcast(code, tile, (len(tile.rows), len(picks)))
    if 1 in (len(picks), code.machine.lanes):
        rows = [[_lane(code, row, pick) for pick in picks] for row in tile.rows]
        return Tile(tile.dtype, len(picks), rows)
    parts = [picks[span.start : span.stop] for span in spans(code, len(picks))]
    rows = [[_hidden(code, _pick(code, row, part), part) for part in parts] for row in tile.rows]
    return Tile(tile.dtype, len(picks), rows)


def _hidden(code: Builder, shuffled: Value, picks: Sequence[int]) -> Value:
    """Empty assembly, around a fault of LLVM 22 with AVX-512.

    If selects keep only the first four lanes of `[0, 1, 2, 3, 3, 3, 0, 1, ...]`, it makes those
    `[0, 1, 0, 1]`.
    """
    steps = [after - before for before, after in pairwise(picks)]
    is_clamped = steps[:2] == [1, 1] and 0 in steps and shuffled.type.element in ("float", "i32")
    if not (is_clamped and code.machine.hides_clamped_shuffles):
        return shuffled
    return code.pure(shuffled.type, f'call {shuffled.type} asm "", "=v,0"({shuffled}) memory(none)')


def reshape(code: Builder, tile: Tile, shape: tuple[int, int]) -> Tile:
    elements = [_lane(code, row, lane) for row in tile.rows for lane in range(tile.lanes)]
    type_, (rows, lanes) = register_type(code, tile.dtype, shape[1]), shape
    if type_.lanes:
        starts = range(0, rows * lanes, lanes)
        parts = [elements[n + s.start : n + s.stop] for n in starts for s in spans(code, lanes)]
        elements = [code.pack(part, poison(type_)) for part in parts]
    return Tile.of(tile.dtype, shape, elements)


def transpose(code: Builder, tile: Tile) -> Tile:
    height = len(tile.rows)
    if 1 in (height, code.machine.lanes):
        columns = [[_lane(code, row, n) for row in tile.rows] for n in range(tile.lanes)]
        return Tile(tile.dtype, height, columns)
    blank = poison(register_type(code, tile.dtype, height))
    bands = [tile.rows[span.start : span.stop] for span in spans(code, height)]
    if tile.lanes == 1:
        row = [code.pack([scalar for (scalar,) in band], blank) for band in bands]
        return Tile(tile.dtype, height, [row])
    rows: list[Sequence[Value]] = []
    for column, span in enumerate(spans(code, tile.lanes)):
        squares = [_transpose_square(code, [row[column] for row in band]) for band in bands]
        rows += [[square[lane] for square in squares] for lane in range(len(span))]
    return Tile(tile.dtype, height, rows)


def reduce(code: Builder, tile: Tile, combiner: str, axis: int) -> Tile:
    if tile.dtype in HALVES:
        wide = reduce(code, convert(code, tile, DType.F32), combiner, axis)
        return convert(code, wide, tile.dtype)

    def combine(a: Value, b: Value) -> Value:
        return arithmetic.apply(code, combiner, tile.dtype, a, b)

    if axis == 0:
        columns = zip(*tile.rows, strict=True)
        return Tile(tile.dtype, tile.lanes, [[_pairwise(combine, column) for column in columns]])
    return Tile(tile.dtype, 1, [[_reduce_row(code, combine, row, tile.lanes)] for row in tile.rows])


def all_true(code: Builder, tile: Tile) -> Value:
    """Whether every element of a mask holds."""
    (row,) = reduce(code, tile, "min", axis=0).rows
    if not row[0].type.lanes:
        return _pairwise(lambda a, b: code.binary("and", a, b), row)
    filled = [
        code.shuffle(register, None, [lane % len(span) for lane in range(code.machine.lanes)])
        for register, span in zip(row, spans(code, tile.lanes), strict=True)
    ]
    mask = _pairwise(lambda a, b: code.binary("and", a, b), filled)
    name = f"llvm.vector.reduce.and.{mask.type.suffix}"
    return code.pure(I1, code.declared_call(I1, name, [mask]))


def _lane(code: Builder, row: Sequence[Value], lane: int) -> Value:
    if not row[0].type.lanes:
        return row[lane]
    column, lane = divmod(lane, code.machine.lanes)
    return code.extract(row[column], lane)


def _pick(code: Builder, row: Sequence[Value], picks: Sequence[int]) -> Value:
    """One register, filled with the lanes `picks` of a row.

    Lanes from two registers take one shuffle, and each further register takes another.
    """
    width = code.machine.lanes
    first, *others = dict.fromkeys(pick // width for pick in picks)
    padding = [None] * (width - len(picks))
    result = row[first]
    places = [pick % width if pick // width == first else None for pick in picks]
    if not others:
        return code.shuffle(result, None, places + padding)
    for source in others:
        places = [
            width + pick % width if pick // width == source else place
            for pick, place in zip(picks, places, strict=True)
        ]
        result = code.shuffle(result, row[source], places + padding)
        places = [None if place is None else lane for lane, place in enumerate(places)]
    return result


def _transpose_square(code: Builder, given: Sequence[Value]) -> list[Value]:
    """Two rounds of interleaving transpose each 4 by 4 block, and the others exchange blocks."""
    width = code.machine.lanes
    blank = poison(given[0].type)
    rows = [*given, *[blank] * (width - len(given))]
    lanes = range(width)
    for distance in (2, 1, *(step for step in (4, 8) if step < width)):
        if distance < _GROUP:
            low = [lane - lane % _GROUP + lane % _GROUP // 2 + lane % 2 * width for lane in lanes]
            high = [pick + _GROUP // 2 for pick in low]
        else:
            low = [lane - distance + width if lane & distance else lane for lane in lanes]
            high = [pick + distance for pick in low]
        for upper in (row for row in lanes if not row & distance):
            a, b = rows[upper], rows[upper + distance]
            if (a, b) != (blank, blank):
                rows[upper] = code.shuffle(a, b, low)
                rows[upper + distance] = code.shuffle(a, b, high)
    return rows


def _reduce_row(
    code: Builder, combine: Callable[[Value, Value], Value], row: Sequence[Value], lanes: int
) -> Value:
    """Reduce a row to a scalar, by combining the two halves of a vector again and again.

    The lanes of a partly filled last register join at the steps where they fit, without its
    padding.
    """
    if lanes == 1:
        return row[0]
    width = code.machine.lanes
    whole, rest = divmod(lanes, width)
    total = _pairwise(combine, row[:whole]) if whole else None
    taken = 0
    while width := width // 2:
        parts = [] if total is None else [_slice(code, total, at, width) for at in (0, width)]
        if rest & width:
            parts.append(_slice(code, row[-1], taken, width))
            taken += width
        total = _pairwise(combine, parts) if parts else None
    assert total is not None
    return total


def _slice(code: Builder, vector: Value, start: int, count: int) -> Value:
    if count == 1:
        return code.extract(vector, start)
    return code.shuffle(vector, None, range(start, start + count))


def _pairwise(combine: Callable[[Value, Value], Value], values: Iterable[Value]) -> Value:
    """Combine as a balanced tree, whose depth is the latency."""
    level = list(values)
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [combine(a, b) for a, b in pairs] + level[len(level) & ~1 :]
    return level[0]
