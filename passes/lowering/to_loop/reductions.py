"""The arithmetic of a reduction: one step on a tile of accumulators, and folding that tile."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects import loop
from ....dialects.loop.builder import Builder, TileShape, Values
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.targets.rows import find_instruction
from ....dialects.te import Merge, Stage
from ....dialects.te.instruction_legality import accumulated
from .elements import Elements


def identities(builder: Builder, merge: Merge, shapes: Sequence[TileShape]) -> Values:
    return list(map(builder.broadcast, builder.compute(merge.identities), shapes))


def merged(builder: Builder, merge: Merge, first: Values, second: Values) -> Values:
    """Every state keeps the shape of the tiles in `first`."""
    given = dict(zip(merge.parameters, (*first, *second), strict=True))
    pairs = zip(builder.compute(merge.values, given), first, strict=True)
    return [builder.broadcast(new, old.shape) for new, old in pairs]


def state_axes(stage: Stage) -> list[frozenset[str]]:
    """For each state, the axes along which it can differ: its term's, and those of any state that
    the merge makes it from."""
    merge, axes = stage.merge(), [terms.free_variables([value]) for value in stage.values]
    sources = [
        {each.data % len(axes) for each in terms.in_order([value]) if each in merge.parameters}
        for value in merge.values
    ]
    for _ in axes:
        axes = [
            own.union(*[axes[n] for n in made]) for own, made in zip(axes, sources, strict=True)
        ]
    return axes


def step(stage: Stage, elements: Elements, group: Elements, old: Values) -> Values:
    """The accumulators, with the terms of the tile that `elements` stands for.

    `group` is that tile without its kept lanes: an operand that lacks them is loaded only once.
    """
    builder, slacks, values = elements.builder, elements.tile.slacks, accumulated(stage)
    row = find_instruction(stage.instruction) if stage.instruction else None
    if row and row.depth > 1 and slacks:
        return _ragged_step(stage.merge(), values, elements, old, row.depth)
    if row:
        new: Values = []
        for value, accumulators in zip(values, old, strict=True):
            operands = _operands(row.match(value) or [], elements, group)
            types = [accumulators.ssa.type]
            new += builder.build(loop.ContractOp, [accumulators, *operands], types, using=row.name)
    else:
        new = merged(builder, stage.merge(), old, elements.write(values))
    for slack in slacks:
        counts = elements.holds(slack)
        new = [builder.select(counts, a, b) for a, b in zip(new, old, strict=True)]
    return new


def _operands(operands: Sequence[Term], elements: Elements, group: Elements) -> Values:
    if group is elements:
        return elements.write(operands)
    return [(group if group.has_axes_of(each) else elements).write([each])[0] for each in operands]


def folded(builder: Builder, stage: Stage, values: Values, axis: int) -> Values:
    """Merge the rows (axis 0) or the lanes (axis 1) of the accumulators."""
    if not isinstance(stage.combiner, Merge):
        return [builder.reduce(str(stage.combiner), value, axis) for value in values]
    if axis == 0:
        across = folded(builder, stage, list(map(builder.transpose, values)), 1)
        return list(map(builder.transpose, across))
    return _halved(builder, stage.combiner, values, values[0].shape[1])


def _halved(builder: Builder, merge: Merge, values: Values, lanes: int) -> Values:
    """Fold in halves. An odd lane joins at the end."""
    if lanes == 1:
        return values
    half = lanes // 2
    low, high = (_lanes(builder, values, range(start, start + half)) for start in (0, half))
    total = _halved(builder, merge, merged(builder, merge, low, high), half)
    return (
        merged(builder, merge, total, _lanes(builder, values, [lanes - 1])) if lanes % 2 else total
    )


def _ragged_step(
    merge: Merge, values: Sequence[Term], elements: Elements, old: Values, depth: int
) -> Values:
    """Only some lanes of a group may count, which no instruction can be told."""
    builder, shape = elements.builder, elements.tile.shape
    new = [builder.broadcast(value, shape) for value in elements.write(values)]
    for slack in elements.tile.slacks:
        counts, pairs = (
            elements.holds(slack),
            zip(new, builder.compute(merge.identities), strict=True),
        )
        new = [builder.select(counts, value, start) for value, start in pairs]
    for first in range(depth):
        old = merged(builder, merge, old, _lanes(builder, new, range(first, shape[1], depth)))
    return old


def _lanes(builder: Builder, values: Values, picks: Sequence[int]) -> Values:
    return [builder.shuffle(value, picks) for value in values]
