"""`loop.contract`: an instruction's call, for each register of a tile of accumulators.

Two kinds of instruction keep their accumulators in a form of their own, from one step to the next.
One that gives 16-bit sums adds up those of several steps before it widens them. One that multiplies
small matrices has elements of several rows in each register. A `Tile` carries that form beside its
plain registers, and LLVM drops whichever of the two nothing uses.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...dialects.core.types.dtypes import DType
from ...dialects.targets.instructions import Instruction
from . import arithmetic, tiles
from .builder import Builder
from .tiles import Tile
from .values import Type, Value, constant, listed

# Registers hold these as their bits, but intrinsics take them as floats.
_HALF_ELEMENTS = {DType.F16: "half", DType.BF16: "bfloat"}
_BROADCAST_BITS = (16, 32, 64)


class Form(NamedTuple):
    """Accumulators as an instruction has them: one value for each call."""

    row: Instruction
    totals: Sequence[Value]
    sums: Sequence[Value] = ()
    """The 16-bit sums that the totals still lack."""
    steps: int = 0
    """How many of those have been added up, not counting earlier iterations of a loop."""


def contract(code: Builder, row: Instruction, accumulators: Tile, *operands: Tile) -> Tile:
    shape = len(accumulators.rows), accumulators.lanes
    if row.lanes is None:
        step = partial(call, code, row)
        return tiles.elementwise(code, step, [accumulators, *operands], accumulators.dtype, shape)
    form = accumulators.form
    if not (isinstance(form, Form) and form.row is row and form.sums):
        form = Form(row, fragments(code, row, accumulators))
    totals, sums = list[Value](), list[Value]()
    # LLVM keeps this order, in which each product is used up before the next needs a register.
    for n, place in enumerate(_places(row, shape)):
        given = _operands(code, row, operands, *place)
        if row.widen:
            new = _intrinsic(code, row, sums_type(row), None, given)
            sums.append(code.binary("add", form.sums[n], new) if form.sums else new)
            totals.append(widened(code, row, form.totals[n], sums[n]))
        else:
            totals.append(call(code, row, form.totals[n], *given))
    result, steps = from_fragments(code, row, totals, shape), form.steps + 1
    has_room = row.widen and steps < row.narrow_steps
    return result._replace(form=Form(row, form.totals, sums, steps)) if has_room else result


def call(code: Builder, row: Instruction, accumulators: Value, *operands: Value) -> Value:
    """One step, on values that are as wide as the instruction's."""
    if row.widen:
        sums = _intrinsic(code, row, sums_type(row), None, operands)
        return widened(code, row, accumulators, sums)
    before = _for_intrinsic(code, accumulators, row.term.dtype)
    result = _intrinsic(code, row, before.type, before, operands)
    result = code.convert("bitcast", result, accumulators.type.element)
    if row.takes_accumulators:
        return result
    return arithmetic.apply(code, row.combiner, row.term.dtype, accumulators, result)


def intrinsic_type(register: Type, dtype: DType) -> Type:
    return register.of(_HALF_ELEMENTS.get(dtype, register.element))


def fragments(code: Builder, row: Instruction, tile: Tile) -> Sequence[Value]:
    """The accumulators of each call. They need not be as wide as a register."""
    if isinstance(form := tile.form, Form) and form.row is row and not form.sums:
        return form.totals
    lanes = row.lanes or 1
    return [
        _joined(code, [_vector(code, tile, top + n, first, lanes) for n in range(row.rows)])
        for top, first in _places(row, (len(tile.rows), tile.lanes))
    ]


def from_fragments(
    code: Builder, row: Instruction, totals: Sequence[Value], shape: tuple[int, int]
) -> Tile:
    (height, lanes), count = shape, row.lanes or 1
    across = -(-lanes // count)
    width = tiles.register_type(code, row.term.dtype, lanes).lanes or 1
    rows: list[list[Value]] = []
    for number in range(height):
        band, place = divmod(number, row.rows)
        own = range(place * count, (place + 1) * count)
        parts = [_lanes(code, [total], own) for total in totals[band * across :][:across]]
        starts = [span.start for span in tiles.spans(code, lanes)]
        rows.append([_lanes(code, parts, range(start, start + width)) for start in starts])
    return Tile(row.term.dtype, lanes, rows, Form(row, totals))


def _places(row: Instruction, shape: tuple[int, int]) -> list[tuple[int, int]]:
    """The first row and lane of each call."""
    tops, firsts = range(0, shape[0], row.rows), range(0, shape[1], row.lanes or 1)
    return [(top, first) for top in tops for first in firsts]


def _operands(
    code: Builder, row: Instruction, operands: Sequence[Tile], top: int, first: int
) -> list[Value]:
    def for_each_lane(tile: Tile) -> Value:
        if 1 < tile.lanes == row.depth:
            return _repeated(code, tile, top, lanes)
        return _vector(code, tile, top, first * row.depth, lanes * row.depth)

    lanes = row.lanes or 1
    if row.rows == 1:
        return list(map(for_each_lane, operands))
    left = [_vector(code, operands[0], top + n, 0, row.depth) for n in range(row.rows)]
    return [_joined(code, left), for_each_lane(operands[1])]


def _intrinsic(
    code: Builder, row: Instruction, type_: Type, before: Value | None, operands: Sequence[Value]
) -> Value:
    given = [_for_intrinsic(code, *pair) for pair in zip(operands, row.operands, strict=True)]
    arguments = [each for n in row.arguments if (each := before if n is None else given[n])]
    if row.intrinsic == "llvm.fma":
        return code.pure(type_, code.declared_call(type_, f"llvm.fma.{type_.suffix}", arguments))
    # Without a declaration, LLVM checks the name and adds any suffix for the types.
    return code.pure(type_, f"call {type_} @{row.intrinsic}({listed(arguments)})")


def _for_intrinsic(code: Builder, value: Value, dtype: DType) -> Value:
    return code.convert("bitcast", value, intrinsic_type(value.type, dtype).element)


def sums_type(row: Instruction) -> Type:
    return Type("i16", 2 * (row.lanes or 1))


def widened(code: Builder, row: Instruction, total: Value, sums: Value) -> Value:
    text = f"call {total.type} @{row.widen}({sums}, {constant(sums.type, 1)})"
    return code.binary("add", total, code.pure(total.type, text))


def _repeated(code: Builder, tile: Tile, row: int, times: int) -> Value:
    """A row's lanes, so many times. As one wide element they are broadcast straight from memory."""
    register, bits = tile.rows[row % len(tile.rows)][0], tile.lanes * tile.dtype.bits
    count, rest = divmod(register.type.lanes, tile.lanes)
    if rest or not count or bits not in _BROADCAST_BITS:
        group = _vector(code, tile, row, 0, tile.lanes)
        return code.shuffle(group, None, list(range(tile.lanes)) * times)
    words, whole = Type(f"i{bits}", count), register.type._replace(lanes=tile.lanes * times)
    first = code.extract(code.pure(words, f"bitcast {register} to {words}"), 0)
    return code.pure(whole, f"bitcast {code.splat(first, times)} to {whole}")


def _vector(code: Builder, tile: Tile, row: int, first: int, count: int) -> Value:
    """So many lanes of a row, as one value. Those past its end hold anything."""
    registers = tile.rows[row % len(tile.rows)]
    if tile.lanes == 1:
        return code.splat(registers[0], count)
    return _lanes(code, list(registers), range(first, first + count))


def _joined(code: Builder, parts: list[Value]) -> Value:
    return _lanes(code, parts, range(len(parts) * (parts[0].type.lanes or 1)))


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
