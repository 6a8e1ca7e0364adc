"""Copying an operand into the order in which it is read."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.te import Kernel, Loop, Stage
from ...analysis.accesses import loads_of
from .tiling import Context, Tiling, nested


def pack_operand(stage: Stage, operand: Term, axis: str, context: Context) -> list[Loop | Stage]:
    """Add a copy whose last axis is `axis`. Its loops belong inside those over its kept axes."""
    used = terms.free_variables([operand])
    order = [*(each for each in stage.all_axes if each in used - {axis}), axis]
    pack = add_copy(context.kernel, stage, operand, order)
    depth = [each for each in stage.reduced if each in used]
    accesses = [a for a in loads_of([operand], stage.bounds()) if a.stride(axis) != 1]
    transposed = accesses[0].consecutive_axis(depth) if accesses else None
    tiling = Tiling(rows={transposed: context.width(stage)} if transposed else {})
    return nested(tiling.loops(depth, context), [pack])


def add_copy(
    kernel: Kernel, reader: Stage, operand: Term, order: Sequence[str], name: str = "panel"
) -> Stage:
    """Make `reader` take an operand from a new stage, which has its axes in this order."""
    copy = Stage.of({axis: reader.all_axes[axis] for axis in order}, [operand], name)
    copy.location = reader.location
    kernel.stages.insert(kernel.stages.index(reader), copy)
    read = copy.results[0][copy.index]

    def replaced(term: Term) -> Term:
        return read if term is operand else term

    if reader.combiner:  # Only as a whole factor: it may also be a part of the other one.
        (product,) = reader.values
        reader.values = [product.with_operands(list(map(replaced, product.operands)))]
    else:
        reader.values = terms.rewrite(reader.values, replaced)
    return copy
