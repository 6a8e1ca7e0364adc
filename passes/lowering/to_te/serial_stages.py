"""The stages and serial outputs that a cumulative or a scatter becomes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ....dialects import graph
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.sizes.expr_syntax import slot
from ....dialects.core.types.values import broadcast_shapes
from ....dialects.graph.base import broadcast_read, replaced
from ....dialects.scalar import running, terms
from ....dialects.scalar.terms import Source
from ....dialects.te import Output, Stage
from ....dialects.te.kernel import Serial

SERIAL_AXIS = "k"


class SerialStages(NamedTuple):
    stages: list[Stage]
    outputs: list[Output]
    """As if the operation's result were the kernel's first."""


def serial_stages(op: graph.SerialOp, sources: Sequence[Source]) -> SerialStages:
    if isinstance(op, graph.CumulativeOp):
        lowered = _cumulative(sources[0], **op.options)
    else:
        x, indices, updates = sources
        lowered = _scatter(x, indices, updates, **op.options)
    for stage in lowered.stages:
        stage.location = op.location
    return lowered


def _cumulative(
    x: Source, combiner: str, axis: int, reverse: bool = False, exclusive: bool = False
) -> SerialStages:
    axes, index = _axes(x.shape, replaced(_names(x.shape), axis, SERIAL_AXIS))

    def at(step: Size) -> Shape:
        return replaced(index, axis, x.shape[axis] - 1 - step if reverse else step)

    step = index[axis]
    value = x[at(expr.maximum(step - 1, 0) if exclusive else step)]
    if exclusive:
        value = terms.select(terms.below(0, step), value, running.identity(combiner, value.dtype))
    stage = Stage.of(axes, [value])
    output = Output(stage.results[0], 0, at(step), Serial(SERIAL_AXIS, combiner))
    return SerialStages([stage], [output])


def _scatter(
    x: Source, indices: Source, updates: Source, axis: int, combiner: str | None = None
) -> SerialStages:
    """An axis has one name in both stages where the updates cover all of it."""
    axes, index = _axes(x.shape, _names(x.shape))
    copy = Stage.of(axes, [x[index]], "old")
    filled = Output(copy.results[0], 0, index)
    shape = broadcast_shapes([indices.shape, updates.shape])
    if 0 in shape:
        return SerialStages([copy], [filled])
    names = [f"i{n}" if size == x.shape[n] else f"j{n}" for n, size in enumerate(shape)]
    axes, index = _axes(shape, replaced(names, axis, SERIAL_AXIS))
    position = terms.checked(broadcast_read(indices, index), x.shape[axis])
    update = Stage.of(axes, [broadcast_read(updates, index), position])
    new, where = update.results
    new.name, where.name = "new", "where"
    at = replaced(index, axis, slot(0))
    return SerialStages(
        [copy, update], [filled, Output(new, 0, at, Serial(SERIAL_AXIS, combiner, where))]
    )


def _names(shape: Shape) -> list[str]:
    return [f"i{number}" for number in range(len(shape))]


def _axes(shape: Shape, names: Sequence[str]) -> tuple[dict[str, Size], Shape]:
    """The axes that need a loop, and the index of an element."""
    axes = {n: size for n, size in zip(names, shape, strict=True) if size != 1 or n == SERIAL_AXIS}
    return axes, tuple(expr.variable(name) if name in axes else 0 for name in names)
