"""The serial family: lanes and threads across the lines, and a plain loop along each.

A line is the elements that must be computed in order: one column, in a running total down a matrix.
"""

from __future__ import annotations

from dataclasses import replace

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.te import Stage
from ....passes.analysis import Access, Nest, independent_axes, loads_of, open_work
from .injective import VECTORS_IN_FLIGHT, choose_lanes, plan_injective
from .reduction import plan_reduction
from .threads import share_among_threads
from .tiling import Context, Tiling, arrange


def schedule_serial(context: Context) -> None:
    """All stages run in turn on a block of lines, so a scatter updates what it has just copied."""
    s, kernel = context.s, context.s.kernel
    tilings = {each: _tiling(each, context) for each in s.stages if kernel.serial_axis(each)}
    first = next(iter(tilings.values()))
    blocks = {axis: (first.rows | first.lanes).get(axis, 1) for axis in independent_axes(kernel)}
    s.join_nests([s.block(stage, blocks) for stage in s.stages])
    work, speedup = expr.total(map(open_work, s.stages)), s.target.lanes if first.lanes else 1
    share_among_threads(s, work, speedup, depth=len(blocks))
    context = replace(context, blocks=blocks)
    for stage in s.stages:
        if axis := kernel.serial_axis(stage):
            across = tilings[stage].apply(stage, [a for a in stage.axes if a != axis], context)
            s.reorder(*across, along := s.loop(stage, axis))
            arrange([along], [stage], context)
        else:
            plan = plan_reduction if stage.combiner else plan_injective
            plan(Nest([stage]), context).apply()


def _tiling(stage: Stage, context: Context) -> Tiling:
    kernel, bounds = context.s.kernel, stage.bounds()
    across = {name: n for name, n in stage.axes.items() if name != kernel.serial_axis(stage)}
    accesses = loads_of(stage.values, bounds)
    for output in kernel.outputs_of(stage):
        positions = output.serial and output.serial.positions
        moved = [stage.values[stage.results.index(positions)]] if positions else []
        offset = bounds.flatten(output.at, kernel.results[output.number].shape)
        accesses.append(Access(offset, terms.free_variables(moved)))
    tiling = choose_lanes(stage, across, accesses, context)
    is_scatter = any(serial.positions for _, serial in kernel.serial_outputs())
    if tiling.lanes or is_scatter or not across:
        return tiling
    # Each step waits for the one before, so several lines take turns.
    return Tiling(rows={list(across)[-1]: VECTORS_IN_FLIGHT})
