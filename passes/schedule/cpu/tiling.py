"""What the three families decide, and what they decide it from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Source
from ....dialects.targets.target import Target
from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.kernel import LoopKind

# Each peeled range is a copy of the loop's body.
MAX_PEELED_COPIES = 16
MAX_PEELED_TERMS = 400


@dataclass
class Context:
    kernel: Kernel
    target: Target
    constants: set[Source]
    """The arguments that are known before a run, so that packing them is free."""
    blocks: dict[str, int] = field(default_factory=dict)
    """The axes that outer loops have already cut, with their steps. A step of 1 leaves no loop."""

    def extents(self, axes: Mapping[str, Size]) -> dict[str, int]:
        """How much of each axis is left to walk."""
        return {
            axis: self.blocks.get(axis, expr.hint(size))
            for axis, size in axes.items()
            if self.blocks.get(axis) != 1
        }

    def width(self, stage: Stage) -> int:
        """The elements in a vector register."""
        return self.target.vector_bits // max(32, *[value.dtype.bits for value in stage.values])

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
    cost: float = field(default=0, compare=False)
    """Roughly the vector instructions for the whole nest."""

    def loops(self, axes: Iterable[str], context: Context) -> list[Loop]:
        """Loops over `axes` in their order, but with those of the tile innermost."""
        axes = [axis for axis in axes if context.blocks.get(axis) != 1]
        tiled: dict[str, tuple[LoopKind, int]] = {a: ("rows", n) for a, n in self.rows.items()}
        tiled |= {axis: ("lanes", step) for axis, step in self.lanes.items()}
        # Lanes along several axes are numbered in the order of their loops.
        order = [a for a in (tiled if len(self.lanes) > 1 else axes) if a in tiled and a in axes]
        inner = [Loop(axis, tiled[axis][0], context.step(axis, tiled[axis][1])) for axis in order]
        return [Loop(axis) for axis in axes if axis not in tiled] + inner


class Plan(NamedTuple):
    """A family's offer for a nest. Building its loops may add stages to the kernel."""

    tiling: Tiling
    loops: Callable[[], list[Loop | Stage]]


def nested(loops: Sequence[Loop], body: Sequence[Loop | Stage]) -> list[Loop | Stage]:
    """Put each loop inside the one before, and `body` in the last."""
    if not loops:
        return list(body)
    loops[0].body = nested(loops[1:], body)
    return [loops[0]]


def peeled(loops: list[Loop], stages: Sequence[Stage], context: Context) -> list[Loop]:
    """Cut the loops where the stages' guards change, the innermost loops first."""
    size = sum(len(terms.in_order(stage.values)) for stage in stages)
    copies = 1
    for loop in reversed([loop for loop in loops if loop.axis not in context.blocks]):
        points = _guard_points(loop.axis, stages)
        more = copies * (len(points) + 1)
        # Unpeeled, a clamp along the lanes is a gather. Along another axis it costs little.
        if more <= MAX_PEELED_COPIES and (loop.kind == "lanes" or more * size <= MAX_PEELED_TERMS):
            loop.peel, copies = points, more
    return loops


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
