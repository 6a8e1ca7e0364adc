"""Fetching what a contraction's epilogue reads, while the sum is still running."""

from __future__ import annotations

from itertools import product

from ...dialects import expr, te
from ...dialects.targets import CACHE_LINE_BYTES
from ..analysis import Nest, find_nests, loads_of
from . import Operand, Schedule, kernel_pass

# A shorter sum ends before the memory answers.
MIN_DEPTH = 128


@kernel_pass("prefetch-epilogues", scheduled=True)
def PrefetchEpilogues(s: Schedule) -> None:
    """Ask for a tile of a large tensor before the sum that it will be combined with.

        te.for i rows 2 {             te.for i rows 2 {
          te.for k { te.run %sum }      te.prefetch %x, offset = i * 1024 + j
          te.run %y                     te.prefetch %x, offset = i * 1024 + j + 1024
                                        te.for k { te.run %sum }
                                        te.run %y

    The rows of a tile lie far apart, so the processor does not foresee them. This is for tensors
    that outgrow the second cache, such as the activations that a gradient reads, and for kernels
    that prefetch nothing else.
    """
    if s.target.is_gpu or any(loop.prefetches for loop in te.loops_in(s.body())):
        return
    for nest in find_nests(s.kernel):
        if nest.has_contraction and len(nest.stages) == 2:
            _prefetch(s, nest)


def _prefetch(s: Schedule, nest: Nest) -> None:
    stage, head = nest.stages
    tile = [loop for loop in s.loops(stage) if loop.kind in ("lanes", "rows")]
    is_deep = expr.hint(expr.product(stage.reduced.values())) >= MIN_DEPTH
    if not is_deep or [loop.kind for loop in tile] != ["lanes", "rows"]:
        return
    lanes, rows = tile
    for load in head.loads():
        is_large = expr.hint(load.source.spec.nbytes) > s.target.l2_bytes
        if not is_large or load.operands or load.source not in s.kernel.arguments:
            continue
        (access,) = loads_of([load], head.bounds())
        known = {loop.axis for loop in s.inside(rows)}
        is_tile = access.stride(lanes.axis) == 1 and access.stride(rows.axis)
        if not is_tile or not expr.variables(access.offset) <= known:
            continue
        lines = range(0, lanes.step, CACHE_LINE_BYTES // load.dtype.itemsize)
        with s.together():
            for row, line in product(range(rows.step), lines):
                offset = expr.substitute(access.offset, {rows.axis: expr.variable(rows.axis) + row})
                s.prefetch(Operand(head, load), rows, offset=offset + line)
