"""Fetching one contraction's operand while the contraction before it computes.

Blocked attention takes a block of keys and then a block of values. It reads both in strips, which
the processor cannot foresee. So the product with the keys asks for the values, a few cache lines
at each step, and the product with the values asks for the next block of keys.
"""

from __future__ import annotations

import math

from ...dialects import expr, te
from ...dialects.core.sizes.bounds import unflatten
from ...dialects.expr import Size, flatten
from ...dialects.scalar.terms import Load
from ...dialects.targets import CACHE_LINE_BYTES
from ...dialects.te.kernel import common_loops
from ..analysis import CostModel, factors
from . import Operand, Schedule, kernel_pass
from .prefetch_panels import stored_operands

# More prefetches at once would wait for the core's miss buffers.
MAX_LINES = 8
# More rows than this compute for far longer than their block takes to arrive.
MAX_USES = 16


@kernel_pass("prefetch-blocks", scheduled=True)
def PrefetchBlocks(s: Schedule) -> None:
    """Where contractions take turns in one loop, let each fetch the block that the next will read.

        te.for b {                                 te.for b {
          te.for n { ... te.run %scores }            te.for n { te.prefetch %v, offset = ... b ...
          te.for j { ... te.run %sum } }               ... te.run %scores }
                                                     te.for j { te.prefetch %k, offset = ... b + 1

    That is for operands other than weights that serve few rows and exceed the second cache.
    """
    stages = [] if s.target.is_gpu else list(filter(factors, s.stages))
    shared = list(common_loops(*map(s.around, stages))) if len(stages) > 1 else []
    if not shared or any(each.kind in ("rows", "lanes") for each in shared):
        return
    if any(loop.prefetches for loop in te.loops_in(s.body())):
        return
    for before, stage in zip([stages[-1], *stages], stages, strict=False):
        for reader, load in stored_operands(s, stage):
            if _is_streamed(s, load, shared):
                _fetch(s, Operand(reader, load), load, shared, before, stage is stages[0])


def _is_streamed(s: Schedule, load: Load, shared: list[te.Loop]) -> bool:
    """Whether each iteration reads another block of it, and uses that too little to hide a wait."""
    nbytes, used = load.source.spec.nbytes, expr.variables(*load.index)
    is_large = not isinstance(nbytes, int) or nbytes > CostModel(s.target).cache_bytes(2)
    steps = {loop.step for loop in shared if loop.axis in used}
    is_brief = math.prod(loop.step for loop in shared) <= MAX_USES
    is_plain = not load.operands and load.source not in s.constants
    return is_large and steps == {1} and is_brief and is_plain


def _fetch(
    s: Schedule,
    operand: Operand,
    load: Load,
    shared: list[te.Loop],
    during: te.Stage,
    is_next: bool,
) -> None:
    """Spread the prefetches for a block over the loops of `during`."""
    walked, offset = {loop.axis for loop in shared}, flatten(load.index, load.source.shape)
    inner = [a for i in load.index for a in sorted(expr.variables(i) - walked)]
    extents = {axis: expr.hint(operand.stage.all_axes[axis]) for axis in inner}
    size, line = math.prod(extents.values()), CACHE_LINE_BYTES // load.dtype.itemsize
    if not MAX_LINES * line < size <= CostModel(s.target).cache_bytes(2) // load.dtype.itemsize:
        return
    if is_next:
        axis = [loop.axis for loop in shared if loop.axis in expr.variables(offset)][-1]
        offset = expr.substitute(offset, {axis: expr.variable(axis) + 1})
    blocks = {loop.axis: loop.step for loop in shared}
    number: Size = 0
    steps = 1
    for loop in s.loops(during)[len(shared) :]:
        span = blocks.get(loop.axis)
        trips = math.ceil((span or expr.hint(te.extent_of(loop))) / loop.step)
        place = expr.variable(loop.axis) % span if span else expr.variable(loop.axis)
        number, steps = number * trips + place // loop.step, steps * trips
        blocks[loop.axis] = loop.step
        if steps and (lines := math.ceil(size / line / steps)) <= MAX_LINES:
            for n in range(lines):
                index = unflatten((number * lines + n) * line, tuple(extents.values()))
                at = expr.substitute(offset, dict(zip(extents, index, strict=True)))
                s.prefetch(operand, loop, offset=at)
            return
