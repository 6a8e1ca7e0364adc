"""`loop.contract`: an instruction's call, for each register of a tile of accumulators."""

from __future__ import annotations

from functools import partial

from ...dialects.core.types.dtypes import DType
from ...dialects.targets.instructions import Instruction
from . import arithmetic, tiles
from .builder import Builder
from .tiles import Tile
from .values import Type, Value, listed

# Registers hold these as their bits, but intrinsics take them as floats.
_HALF_ELEMENTS = {DType.F16: "half", DType.BF16: "bfloat"}


def contract(code: Builder, row: Instruction, accumulators: Tile, *operands: Tile) -> Tile:
    shape = len(accumulators.rows), accumulators.lanes
    if row.lanes is None:
        step = partial(call, code, row)
        return tiles.elementwise(code, step, [accumulators, *operands], accumulators.dtype, shape)
    # The instruction's vectors need not be as wide as a register, so lanes are regrouped around it.
    rows: list[list[Value]] = []
    for number in range(shape[0]):
        results: list[Value] = []
        for first in range(0, accumulators.lanes, row.lanes):
            taken = [_vector(code, accumulators, number, first, row.lanes)]
            taken += [
                _vector(code, tile, number, first * row.depth, row.lanes * row.depth)
                for tile in operands
            ]
            results.append(call(code, row, *taken))
        rows.append(_registers(code, results, accumulators))
    return Tile(accumulators.dtype, accumulators.lanes, rows)


def call(code: Builder, row: Instruction, accumulators: Value, *operands: Value) -> Value:
    """One step, on values that are as wide as the instruction's."""
    pairs = zip((accumulators, *operands), (row.term.dtype, *row.operands), strict=True)
    before, *given = (
        code.convert("bitcast", v, intrinsic_type(v.type, t).element) for v, t in pairs
    )
    arguments, type_ = [before if n is None else given[n] for n in row.arguments], before.type
    if row.is_built_in and not row.lanes:
        text = code.declared_call(type_, f"{row.intrinsic}.{type_.suffix}", arguments)
    else:  # Without a declaration, LLVM checks the name and adds any suffix for the types.
        text = f"call {type_} @{row.intrinsic}({listed(arguments)})"
    result = code.convert("bitcast", code.pure(type_, text), accumulators.type.element)
    if None in row.arguments:
        return result
    return arithmetic.apply(code, row.combiner, row.term.dtype, accumulators, result)


def intrinsic_type(register: Type, dtype: DType) -> Type:
    return register.of(_HALF_ELEMENTS.get(dtype, register.element))


def _vector(code: Builder, tile: Tile, row: int, first: int, count: int) -> Value:
    """So many lanes of a row, as one value. Those past its end hold anything."""
    registers = tile.rows[row % len(tile.rows)]
    if tile.lanes == 1:
        return code.splat(registers[0], count)
    return _lanes(code, list(registers), range(first, first + count))


def _registers(code: Builder, results: list[Value], like: Tile) -> list[Value]:
    width = tiles.register_type(code, like.dtype, like.lanes).lanes or 1
    starts = [span.start for span in tiles.spans(code, like.lanes)]
    return [_lanes(code, results, range(start, start + width)) for start in starts]


def _lanes(code: Builder, parts: list[Value], wanted: range) -> Value:
    """Some lanes of equally wide vectors or scalars that are laid end to end."""
    width = parts[0].type.lanes or 1
    first = min(wanted.start // width, len(parts) - 1)
    parts, start = parts[first : -(-wanted.stop // width)], wanted.start - first * width
    if len(wanted) == 1:
        return code.extract(parts[0], start) if parts[0].type.lanes else parts[0]
    if not parts[0].type.lanes:
        return code.pack(parts, code.splat(parts[0], len(wanted)))
    while len(parts) > 1:
        pairs = zip(parts[::2], [*parts[1::2], None], strict=False)
        parts = [code.shuffle(a, b, range(2 * a.type.lanes)) for a, b in pairs]
    picks = [n if n < parts[0].type.lanes else None for n in range(start, start + len(wanted))]
    return code.shuffle(parts[0], None, picks)
