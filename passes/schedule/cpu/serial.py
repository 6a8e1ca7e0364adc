"""The serial family: lanes and threads across the lines, and a plain loop along each."""

from __future__ import annotations

from dataclasses import replace

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.scalar import terms
from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.serial_legality import line_axes
from ...analysis.accesses import Access, loads_of
from ...analysis.nests import Nest, open_work, shared_axes
from .injective import VECTORS_IN_FLIGHT, choose_lanes, plan_injective
from .reduction import plan_reduction
from .threads import share_among_threads
from .tiling import Context, Tiling, nested, peeled


def schedule_serial(context: Context) -> list[Loop | Stage]:
    """All stages run in turn on a block of lines, so a scatter updates what it has just copied."""
    kernel = context.kernel
    stages, independent = list(kernel.stages), independent_axes(kernel)
    tilings = {stage: _tiling(stage, context) for stage in stages if kernel.serial_axis(stage)}
    first = next(iter(tilings.values()))
    blocks = {axis: (first.rows | first.lanes).get(axis, 1) for axis in independent}
    outer = [Loop(axis) if step == 1 else Loop(axis, "by", step) for axis, step in blocks.items()]
    schedule = nested(outer, stages)
    share_among_threads(schedule, expr.total(map(open_work, stages)), _speedup(first, context))
    context = replace(context, blocks=blocks)
    body = [node for stage in stages for node in _loops(stage, tilings.get(stage), context)]
    if not outer:
        return body
    outer[-1].body = body
    return schedule


def independent_axes(kernel: Kernel) -> dict[str, Size]:
    """The axes along which the whole of a kernel with serial outputs can be cut into pieces."""
    axes = shared_axes([Nest([stage]) for stage in kernel.stages])
    for output, serial in kernel.serial_outputs():
        kept = line_axes(kernel, output) if serial.positions else axes.keys()
        axes = {name: size for name, size in axes.items() if name in kept and name != serial.axis}
    return axes


def _loops(stage: Stage, tiling: Tiling | None, context: Context) -> list[Loop | Stage]:
    axis = context.kernel.serial_axis(stage)
    if tiling is None or axis is None:
        plan = plan_reduction if stage.combiner else plan_injective
        return plan(Nest([stage]), context).loops()
    across = tiling.loops([name for name in stage.axes if name != axis], context)
    return nested([*across, *peeled([Loop(axis)], [stage], context)], [stage])


def _tiling(stage: Stage, context: Context) -> Tiling:
    kernel, bounds = context.kernel, stage.bounds()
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


def _speedup(tiling: Tiling, context: Context) -> int:
    return context.target.lanes if tiling.lanes else 1
