"""What every family uses: register tiles, and peeling the loops around them.

A register tile is the elements that one iteration computes together. Its lanes lie along a vector,
and its rows are further vectors. A guard, as for padding, would be tested for each element, so a
loop is peeled where the guard changes: with a pad of 1, `i < 10` runs as 0, then 1 to 8, then 9.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ....dialects import expr
from ....dialects.expr import Bounds, Shape, Size
from ....dialects.scalar import terms
from ....dialects.te import Loop, Stage
from ....passes.analysis import CostModel, loads_of
from ....passes.schedule import Schedule

# Each peeled range is a copy of the loop's body.
MAX_PEELED_COPIES = 16
MAX_PEELED_TERMS = 400
# A copy waits for memory, so a test for every so many vectors costs nothing.
MIN_GUARDED_VECTORS = 4
# What any call of a kernel takes, in vector instructions. A smaller difference does not show.
CALL_COST = 500


@dataclass
class Context:
    s: Schedule
    blocks: dict[str, int] = field(default_factory=dict)
    """The axes that outer loops have already cut, with their steps. A step of 1 leaves no loop."""

    @property
    def costs(self) -> CostModel:
        return CostModel(self.s.target)

    def extents(self, axes: Mapping[str, Size]) -> dict[str, int]:
        """How much of each axis is left to walk."""
        return {
            axis: self.blocks.get(axis, expr.hint(size))
            for axis, size in axes.items()
            if self.blocks.get(axis) != 1
        }

    def cases(self, stage: Stage) -> list[dict[str, int]]:
        """The extents of a stage's axes at each of the likely sizes. A fixed stage has one case."""
        extents = self.extents(stage.all_axes)
        open_axes = {axis: n for axis in extents if not isinstance(n := stage.all_axes[axis], int)}
        return [
            extents
            | {
                axis: min(expr.value_at(size, sizes), self.blocks.get(axis, sys.maxsize))
                for axis, size in open_axes.items()
            }
            for sizes in expr.likely_sizes(expr.symbols(*open_axes.values()))
        ]

    def width(self, stage: Stage) -> int:
        """The elements in a vector register."""
        bits = max(32, *[value.dtype.bits for value in stage.values])
        return self.s.target.vector_bits // bits

    def step(self, axis: str, wanted: int) -> int:
        """The nearest step that divides the block that the axis is in."""
        if axis not in self.blocks:
            return wanted
        return max(step for step in range(1, wanted + 1) if self.blocks[axis] % step == 0)


@dataclass(frozen=True)
class Tiling:
    """A register tile. The lanes may run along several axes, the outermost first."""

    lanes: dict[str, int] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    costs: Sequence[float] = field(default=(), compare=False)
    """Roughly the vector instructions for the whole nest, in each of `Context.cases`."""

    @property
    def cost(self) -> float:
        """The geometric mean, so that a short call counts as much as a long one."""
        if len(self.costs) == 1:
            return self.costs[0]
        logs = [math.log(each + CALL_COST) for each in self.costs]
        # An exact sum lets tiles with the same costs in other cases tie, so that the first wins.
        return math.exp(math.fsum(logs) / len(logs))

    def apply(self, stage: Stage, axes: Iterable[str], context: Context) -> list[Loop]:
        """Make the tile. Returns the stage's loops over `axes`, with those of the tile last."""
        s, axes = context.s, [axis for axis in axes if context.blocks.get(axis) != 1]
        tiled = self.rows | self.lanes
        # Lanes along several axes are numbered in the order of their loops.
        order = [a for a in (tiled if len(self.lanes) > 1 else axes) if a in tiled and a in axes]
        for axis in order:
            make_tile = s.vectorize if axis in self.lanes else s.unroll_and_jam
            make_tile(s.loop(stage, axis), context.step(axis, tiled[axis]))
        return [s.loop(stage, axis) for axis in (*[a for a in axes if a not in tiled], *order)]


class Plan(NamedTuple):
    """How a family would schedule a nest. Nothing changes until `apply` is called."""

    tiling: Tiling
    apply: Callable[[], None]


def arrange(loops: Sequence[Loop], stages: Sequence[Stage], context: Context) -> None:
    """Nest the loops in this order, and cut them where the stages' guards change."""
    context.s.reorder(*loops)
    size = sum(len(terms.in_order(stage.values)) for stage in stages)
    copies = 1
    for loop in reversed([loop for loop in loops if loop.axis not in context.blocks]):
        points = _guard_points(loop.axis, stages)
        more = copies * (len(points) + 1)
        # Unpeeled, a clamp along the lanes is a gather. Along another axis it costs little.
        pays = more * size <= MAX_PEELED_TERMS and not _pads_long_rows(loops[-1], stages, context)
        if more <= MAX_PEELED_COPIES and (loop.kind == "lanes" or pays):
            context.s.peel(loop, *points)
            copies = more
    # Lanes that several nests share in blocks are peeled for all of them, at the blocks' loop.
    for loop in [loop for loop in loops if loop.axis in context.blocks and loop.kind == "lanes"]:
        blocks = next(each for each in context.s.loops(stages[-1]) if each.axis == loop.axis)
        points = _guard_points(loop.axis, stages)
        is_even = all(isinstance(point, int) and point % blocks.step == 0 for point in points)
        if points and is_even and not blocks.peel and copies * len(points) < MAX_PEELED_COPIES:
            context.s.peel(blocks, *points)


def _pads_long_rows(lanes: Loop, stages: Sequence[Stage], context: Context) -> bool:
    """Whether it pads one tensor, and each test of its guards serves several plain loads."""
    stage, *others = stages
    if others or stage.combiner or len(stage.loads()) > 1 or lanes.kind != "lanes":
        return False
    is_copy = all(each.stride(lanes.axis) == 1 for each in loads_of(stage.values, stage.bounds()))
    return is_copy and lanes.step >= MIN_GUARDED_VECTORS * context.width(stage)


def _guard_points(axis: str, stages: Sequence[Stage]) -> Shape:
    """Where a guard starts or stops being the same for a whole reduction, as at a padded edge."""
    points: set[Size] = set()
    for stage in stages:
        bounds = Bounds({} if axis in stage.reduced else stage.reduced)
        for guard in [
            term for term in terms.in_order(stage.values) if isinstance(term, terms.Guard)
        ]:
            rest = expr.substitute(guard.data, {axis: 0})
            slope = expr.substitute(guard.data, {axis: expr.variable(axis) + 1}) - guard.data
            if isinstance(slope, int) and slope and expr.variables(rest) <= bounds.extents.keys():
                limits = [limit for limit in bounds.range(rest) if limit is not None]
                points |= {
                    expr.ceildiv(-n, slope) if slope > 0 else n // -slope + 1 for n in limits
                }
    extent = stages[0].all_axes[axis]
    inside = [p for p in points if not (expr.is_nonnegative(-p) or expr.is_nonnegative(p - extent))]
    ordered = tuple(sorted(inside, key=lambda point: (expr.hint(point), str(point))))
    in_order = all(expr.is_nonnegative(high - low) for low, high in pairwise((0, *ordered, extent)))
    return ordered if in_order else ()
