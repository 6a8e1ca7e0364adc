"""Several nests in one loop over their shared axes.

The loop takes a block of slices at a time, and each nest in turn does its part of that block, so
what passes between them stays in cache. A softmax of `x[i, j]` along `j` becomes

    for each block of i
      the maxima, then the exponentials, then their sums, then the quotients

If the kernel has a blocked axis, as blocked attention does, the nests that have it share a loop
over that too, inside the other.
"""

from __future__ import annotations

import math
from dataclasses import replace

from ....dialects import expr
from ....passes.analysis import Nest, blocked_axis, is_guarded, shared_axes
from .contraction import plan_contraction
from .dots import plan_dots
from .injective import plan_injective
from .reduction import plan_reduction
from .streaming import plan_streaming
from .tiling import Context, Plan

# Short slices are taken in blocks of about this many elements. Their reductions' results then fill
# a vector, and one slice's reduction need not finish before the next one's starts.
BLOCK_ELEMENTS = 2048


def schedule_nests(nests: list[Nest], context: Context) -> None:
    s, shared = context.s, shared_axes(nests) if len(nests) > 1 else {}
    for nest in nests:
        for stage in nest.stages[:-1]:
            s.compute_at(stage, nest.head)
    if len(nests) == 1 and (streaming := plan_streaming(nests[0], context)):
        return streaming.apply()
    axis = blocked_axis(s.kernel)
    blocked = [nest for nest in nests if axis and axis in nest.head.all_axes]
    one_block = {axis: 1} if axis else {}
    blocks = _blocks(nests, shared, replace(context, blocks=one_block)) if shared else {}
    cuts = {nest: blocks | one_block if nest in blocked else blocks for nest in nests}
    loops = {nest: s.block(nest.head, sizes) for nest, sizes in cuts.items() if sizes}
    s.join_nests([each[: len(blocks)] for each in loops.values()])
    if blocked and is_guarded(loop := s.join(*[loops[nest][-1] for nest in blocked])):
        s.skip(loop)
    for nest in nests:
        _plan(nest, replace(context, blocks=cuts[nest])).apply()


def _blocked_steps(nest: Nest, context: Context) -> int:
    """A nest's buffer holds only one of them."""
    return max(math.prod(expr.hint(nest.axes.get(axis, 1)) for axis in context.blocks), 1)


def _plan(nest: Nest, context: Context) -> Plan:
    if all(stage.reduced.keys() <= context.blocks.keys() for stage in nest.reductions):
        return plan_injective(nest, context)
    reduction, contraction = plan_reduction(nest, context), plan_contraction(nest, context)
    if contraction is None:
        return reduction
    # With the same lanes, a contraction is that reduction with a better tile and packed operands.
    same_lanes = contraction.tiling.lanes.keys() == reduction.tiling.lanes.keys()
    is_cheaper = contraction.tiling.cost <= reduction.tiling.cost
    plans = [contraction if same_lanes or is_cheaper else reduction, plan_dots(nest, context)]
    return min(filter(None, plans), key=lambda plan: plan.tiling.cost)


def _blocks(nests: list[Nest], shared: dict[str, expr.Size], context: Context) -> dict[str, int]:
    """The step of each shared axis, the outermost first.

    A block is a whole number of the register tiles of the nest that has the most work.
    """
    heaviest = max(nests, key=lambda nest: (nest.has_contraction, nest.work))
    tiling, extents = _plan(heaviest, context).tiling, context.extents(shared)
    tiled = {axis: n for axis, n in (tiling.rows | tiling.lanes).items() if axis in shared}
    slices, costs = max(math.prod(extents.values()), 1), context.costs
    if heaviest.has_contraction and len(tiled) == 1 and tiled.keys() == tiling.rows.keys():
        ((axis, step),) = tiled.items()
        buffers = [expr.hint(nest.nbytes) // _blocked_steps(nest, context) for nest in nests]
        # Each block packs all of a blocked axis's operands again, so it is twice as large.
        most = costs.slices_per_block(slices, buffers, step * (2 if context.blocks else 1)) // step
        tiles = math.ceil(extents[axis] / step)  # They go into blocks of about equal size.
        tiled[axis] = step * max(math.ceil(tiles / max(math.ceil(tiles / most), 1)), 1)
    elif not tiled:
        sizes = [nest.work if nest.has_contraction else expr.hint(nest.head.size) for nest in nests]
        length = max(max(sizes) // slices, 1)
        most = min(context.s.target.lanes, BLOCK_ELEMENTS // length, slices // costs.workers)
        tiled = {list(shared)[-1]: 1 << max(most, 1).bit_length() - 1}
    return {axis: 1 for axis in shared if axis not in tiled} | tiled
