"""The arithmetic of a reduction: one step on a tile of accumulators, and folding that tile."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ....dialects import loop
from ....dialects.core.types.values import tile_shape
from ....dialects.scalar.terms import Term
from ....dialects.targets.instructions import find_instruction
from ....dialects.te import Merge, Stage
from ....dialects.te.instruction_legality import accumulated
from .elements import Elements
from .writer import TileShape, Values, Writer


def identities(writer: Writer, merge: Merge, shape: TileShape) -> Values:
    return [writer.broadcast(start, shape) for start in writer.compute(merge.identities)]


def merged(writer: Writer, merge: Merge, first: Values, second: Values) -> Values:
    """Every state keeps the shape of the tiles in `first`."""
    given = dict(zip(merge.parameters, (*first, *second), strict=True))
    pairs = zip(writer.compute(merge.values, given), first, strict=True)
    return [writer.broadcast(new, tile_shape(old)) for new, old in pairs]


def step(stage: Stage, elements: Elements, old: Values) -> Values:
    """The accumulators, with the terms of the tile that `elements` stands for."""
    writer, slacks, values = elements.writer, elements.tile.slacks, accumulated(stage)
    row = find_instruction(stage.instruction) if stage.instruction else None
    if row and row.depth > 1 and slacks:
        return _ragged_step(stage.merge(), values, elements, old, row.depth)
    if row:
        new: Values = []
        for value, accumulators in zip(values, old, strict=True):
            operands = elements.write(row.match(value) or [])
            op = loop.ContractOp.make(
                [accumulators, *operands], [accumulators.type], using=row.name
            )
            new.append(writer.value(op))
    else:
        new = merged(writer, stage.merge(), old, elements.write(values))
    for slack in slacks:
        counts = elements.holds(slack)
        new = [writer.apply("select", counts, a, b) for a, b in zip(new, old, strict=True)]
    return new


def folded(writer: Writer, stage: Stage, values: Values, axis: int) -> Values:
    """Merge the rows (axis 0) or the lanes (axis 1) of the accumulators."""
    rows, lanes = tile_shape(values[0])
    if not isinstance(stage.combiner, Merge):
        shape, options = (rows, 1) if axis else (1, lanes), {"combiner": stage.combiner}
        return [writer.reshaped(loop.ReduceOp, v, shape, axis=axis, **options) for v in values]
    if axis == 0:
        across = folded(writer, stage, list(map(writer.transposed, values)), 1)
        return list(map(writer.transposed, across))
    return _halved(writer, stage.combiner, values, lanes)


def _halved(writer: Writer, merge: Merge, values: Values, lanes: int) -> Values:
    """Fold in halves. An odd lane joins at the end."""
    if lanes == 1:
        return values
    half = lanes // 2
    low, high = (_lanes(writer, values, range(start, start + half)) for start in (0, half))
    total = _halved(writer, merge, merged(writer, merge, low, high), half)
    return merged(writer, merge, total, _lanes(writer, values, [lanes - 1])) if lanes % 2 else total


def _ragged_step(
    merge: Merge, values: Sequence[Term], elements: Elements, old: Values, depth: int
) -> Values:
    """Only some lanes of a group may count, which no instruction can be told."""
    writer, shape = elements.writer, elements.tile.shape
    new = [writer.broadcast(value, shape) for value in elements.write(values)]
    for slack in elements.tile.slacks:
        counts, pairs = (
            elements.holds(slack),
            zip(new, writer.compute(merge.identities), strict=True),
        )
        new = [writer.apply("select", counts, value, start) for value, start in pairs]
    for first in range(depth):
        old = merged(writer, merge, old, _lanes(writer, new, range(first, shape[1], depth)))
    return old


def _lanes(writer: Writer, values: Values, picks: Sequence[int]) -> list[SSAValue]:
    return [writer.shuffled(value, picks) for value in values]
