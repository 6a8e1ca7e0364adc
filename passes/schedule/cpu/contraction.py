"""The contraction family: the register tile of multiply-adds that costs least.

In `z[i, j] = sum(a[i, k] * b[k, j])`, a tile of 6 rows along `i` by 2 vectors along `j` has 12
accumulators, and a step of `k` makes 12 multiply-adds from 8 loads. Every choice of lanes, rows and
shape that fits the registers is costed, with its tails, its packing and its stores.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.targets import CACHE_LINE_BYTES
from ....dialects.te import Stage
from ....passes.analysis import (
    TRANSPOSE_COST,
    Nest,
    factors,
    in_memory_order,
    is_window,
    loads_of,
    stores_of,
    work,
)
from .packing import decodes_panels, is_constant, is_direct
from .panels import PanelLoops, sharing_loops
from .steps import Step, choose_step
from .tiling import Context, Plan, Tiling
from .versions import for_long_sizes

# Two multiply-adds and two loads start in a cycle, and a multiply-add takes four. So a step of the
# reduction takes as long as its multiply-adds, its loads or this many of either.
MIN_STEP_COST = 8
# Loads and the loop's own instructions are not quite free, even beside the multiply-adds.
LOAD_COST = 0.25
LOOP_COST = 1
# Broadcasting from weights, or from elements that lie far apart, waits for memory.
UNPACKED_PENALTY = 1.3
# Larger tiles save almost no loads, and run out of the registers that hold addresses.
MAX_TILE_VECTORS = 4
MAX_TILE_ROWS = 9
# A short open axis gets the tile for its longest likely extent, up to this many rows. Tiles of 4, 6
# and 8 rows all divide it, so none is charged for a tail.
MAX_OPEN_HEIGHT = 24
# Each tail is a copy of the tile's code to compile, which a smaller gain than this is not worth.
COPY_PENALTY = 0.02
# In a longer sum the rows leave the first cache, and a wider tile gains more than is estimated. So
# its width is chosen without that penalty.
MAX_PENALIZED_DEPTH = 512


def plan_contraction(nest: Nest, context: Context) -> Plan | None:
    """The cheapest register tile for the nest's heaviest contraction, if it has one."""
    stage = max(filter(factors, nest.reductions), key=work, default=None)
    if stage is None:
        return None
    extents = context.extents(stage.axes)
    first, second = stage.values[0].operands
    tilings = []
    for panel, other in ((second, first), (first, second)):
        own, others = terms.free_variables([panel]), terms.free_variables([other])
        row_axes = _row_axes([axis for axis in extents if axis not in own], stage, other) or [None]
        lane_axes = [axis for axis in extents if axis in own and axis not in others]
        tilings += [
            _best_tile(nest, stage, (panel, other), axis, row_axis, context)
            for axis, row_axis in product(lane_axes, row_axes)
            if row_axis or not (_packs_integers(panel, context) or _slides(panel, stage, axis))
        ]
    if not tilings:
        return None
    best = _choose(tilings, stage, context)
    if not best.rows:
        together = max(map(len, sharing_loops(nest, best.rows)))
        most = max(MIN_STEP_COST // together, 1) * context.width(stage)
        best = replace(best, lanes={axis: min(step, most) for axis, step in best.lanes.items()})
    return Plan(best, PanelLoops(nest, best, context).apply)


def _choose(tilings: list[Tiling], stage: Stage, context: Context) -> Tiling:
    """The cheapest, or a tile for long sizes that reads its panel where it lies."""
    best = min(tilings, key=lambda tiling: tiling.cost)

    def panel(tiling: Tiling) -> Term:
        (axis,) = tiling.lanes
        return next(f for f in stage.values[0].operands if axis in terms.free_variables([f]))

    direct = [tiling for tiling in tilings if is_direct(panel(tiling), stage, *tiling.lanes)]
    if best in direct or is_constant(panel(best), context):
        return for_long_sizes(best, direct, stage, context)
    # Transposing a short window costs far more than is estimated. So the same panel is rather read
    # along its rows, wherever those fill over half a vector.
    alike = [tiling for tiling in direct if panel(tiling) is panel(best)]
    cases, half = context.cases(stage), context.width(stage) // 2
    filled = [t for t in alike if all(case[axis] > half for axis in t.lanes for case in cases)]
    if filled:
        return min(filled, key=lambda tiling: tiling.cost)
    return for_long_sizes(best, alike, stage, context, gain=0)


def _packs_integers(panel: Term, context: Context) -> bool:
    """Whether each call would copy narrow integers into the layout of an instruction.

    That never pays for a tile without rows, as in a depthwise convolution: it reads the copy once.
    """
    is_narrow = any(load.dtype.bits < panel.dtype.bits for load in terms.loads([panel]))
    return panel.dtype.is_integer and is_narrow and not is_constant(panel, context)


def _slides(panel: Term, stage: Stage, axis: str) -> bool:
    """Whether it is read through a window along the lanes, as in a depthwise convolution.

    A panel would repeat each element for every place in the window, and serve a single row.
    """
    indices = [index for load in terms.loads([panel]) for index in load.index]
    return any(axis in expr.variables(index) and is_window(index, stage) for index in indices)


def _row_axes(axes: list[str], stage: Stage, operand: Term) -> list[str]:
    """The axes that could be the tile's rows, the best first.

    Of open axes, the operand's outermost comes last: it is usually the batch, which is often 1.
    """
    accesses = loads_of([operand], stage.bounds())
    if accesses and all(not isinstance(stage.axes[axis], int) for axis in axes):
        axes = in_memory_order({axis: stage.axes[axis] for axis in axes}, accesses[-1])
    return axes[::-1]


def _best_tile(
    nest: Nest,
    stage: Stage,
    operands: tuple[Term, Term],
    axis: str,
    row_axis: str | None,
    context: Context,
) -> Tiling:
    panel, other = operands
    extents, width = context.extents(stage.axes), context.width(stage)
    height, vectors = extents.get(row_axis or "", 1), math.ceil(extents[axis] / width)
    step = choose_step(stage, axis, height, context)
    if decodes_panels(stage, row_axis, height):
        step = step._replace(unpacks=False) if step.row else Step()
    # A call with fewer rows than the tile takes a tail, but one with more cannot get a taller tile.
    cases = context.cases(stage)
    height = max(height, *(min(case.get(row_axis or "", 1), MAX_OPEN_HEIGHT) for case in cases))
    shapes = [
        (rows, across)
        for across in range(1, max(min(vectors, MAX_TILE_VECTORS), 1) + 1)
        for rows in range(1, max(min(height, MAX_TILE_ROWS), 1) + 1)
        if step.fits(rows, across, context)
    ]
    if row_axis and not isinstance(stage.axes[row_axis], int) and len(nest.reductions) > 1:
        # The open axis may be 1. All the panels are then read side by side, which is a quarter
        # faster if a step takes whole cache lines of each.
        line = max(CACHE_LINE_BYTES * 8 // context.s.target.vector_bits, 1)
        shapes = [shape for shape in shapes if shape[1] % line == 0] or shapes
    if expr.hint(expr.product(stage.reduced.values())) > MAX_PENALIZED_DEPTH:
        _, best = min(shapes, key=lambda shape: _step_cost(height, vectors, *shape, context))
        shapes = [shape for shape in shapes if shape[1] == best]

    def weighed(shape: tuple[int, int]) -> float:
        copies = (1 + bool(height % shape[0])) * (1 + bool(vectors % shape[1]))
        return _step_cost(height, vectors, *shape, context) * (1 + COPY_PENALTY * (copies - 1))

    rows, across = min(shapes, key=weighed)
    is_streamed = all(
        a.consecutive_axis([*stage.reduced]) for a in loads_of([other], stage.bounds())
    )
    waits = not is_streamed or (is_constant(other, context) and not is_constant(panel, context))
    is_transposed = not is_constant(panel, context) and not is_direct(panel, stage, axis)
    store_cost = stores_of(nest.head, context.s.kernel)[0].cost({axis: width}, (), width)

    def cost(case: Mapping[str, int]) -> float:
        height, vectors = case.get(row_axis or "", 1), math.ceil(case[axis] / width)
        depth = math.prod(case.get(name, expr.hint(n)) for name, n in stage.reduced.items())
        steps = depth / step.depth * _step_cost(height, vectors, rows, across, context)
        packing = depth * vectors * (1 + TRANSPOSE_COST) * is_transposed
        each = steps * (UNPACKED_PENALTY if waits else 1) + packing + height * vectors * store_cost
        return each * math.prod(case[name] for name in extents if name not in (axis, row_axis))

    costs = list(map(cost, cases))
    return Tiling({axis: across * width}, {row_axis: rows} if row_axis else {}, costs)


def _step_cost(height: int, vectors: int, rows: int, across: int, context: Context) -> float:
    """One step of the reduction for all of the result, with the tails as tiles of their own."""
    # The panel comes from the second cache, which delivers 256 bits at a time.
    transfers = max(context.s.target.vector_bits // 256, 1)

    def tile_cost(down: int, over: int) -> float:
        loads = LOAD_COST * (down + over * transfers)
        return max(down * over, down + over, MIN_STEP_COST) + loads + LOOP_COST

    return sum(
        tile_cost(down, over) * downs * overs
        for down, downs in ((rows, height // rows), (height % rows, height % rows > 0))
        for over, overs in ((across, vectors // across), (vectors % across, vectors % across > 0))
    )
