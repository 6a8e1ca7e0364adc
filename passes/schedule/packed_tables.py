"""Gathering from the packed copy of a weight, so that the plain one need not be kept.

Packing only moves elements. If the packing stage reads `w[k * 32 + l, j]` over `k`, `l` and `j`,
then each of those axes is a digit of the flat offset in `w`, and any other load of `w` can be
restated over them: `w[m, id]` is the stage's element at `m floordiv 32, m mod 32, id`.
"""

from __future__ import annotations

from ...dialects import te
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.expr import Shape
from ...dialects.core.sizes.expr_syntax import slot_names
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Load, Source


def strides_of(stage: te.Stage) -> list[int] | None:
    """Of each axis in the stage's one source, if it copies every element of that just once."""
    (value, *others) = stage.values
    load = value.operands[0] if isinstance(value, terms.Assumed) else value
    if others or not isinstance(load, Load) or load.operands:
        return None
    offset, origin = (
        stage.bounds().flatten(load.index, load.source.shape),
        dict.fromkeys(stage.axes, 0),
    )
    strides = [expr.magnitude(expr.substitute(offset, origin | {axis: 1})) for axis in stage.axes]
    if offset != expr.total(at * stride for at, stride in zip(stage.index, strides, strict=True)):
        return None
    covered = 1
    for stride, size in sorted(zip(strides, map(expr.fixed, stage.axes.values()), strict=True)):
        if size > 1 and stride != covered:
            return None
        covered *= size
    return strides if covered == load.source.spec.size else None


def is_only_gathered(kernel: te.Kernel, source: Source) -> bool:
    """Other loads were scheduled for the plain layout, and would be slow in another."""
    loads = [load for stage in kernel.stages for load in stage.loads() if load.source is source]
    fetched = [each for loop in te.loops_in(kernel.schedule or []) for each, _ in loop.prefetches]
    return bool(loads) and all(load.operands for load in loads) and source not in fetched


def index_in(copy: te.Stage, strides: list[int], load: Load, reader: te.Stage) -> Shape:
    """Where the stage that copies a load's source holds the loaded element."""
    slots = slot_names(len(load.operands))
    pairs = zip(map(expr.as_variable, load.index), load.source.shape, strict=True)
    bounds = Bounds(
        reader.all_axes | {name: size for name, size in pairs if name and name in slots}
    )
    offset = bounds.flatten(load.index, load.source.shape)
    return tuple(
        bounds.simplify(bounds.simplify(offset // max(stride, 1)) % size)
        for stride, size in zip(strides, copy.axes.values(), strict=True)
    )
