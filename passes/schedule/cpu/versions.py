"""When no one schedule suits an open axis both when it is short and when it is long.

Tails make up for a short axis of rows. They cannot if the lanes lie along it, as most of each
vector then stays empty, or if each call packs a panel for rows that turn out to be few. Such a
kernel gets further versions, for the short sizes. Its general version then need be no compromise,
and can take a tile that suits only the long ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

from ....dialects import expr
from ....dialects.expr import Size
from ....dialects.te import Stage
from ....passes.analysis import factors
from ....passes.schedule import Schedule
from .tiling import Context, Tiling

# Up to half a vector, the lanes had better lie along another axis. Up to two, there is one tile at
# most, so the threads must share the other axes.
FEW_VECTORS = (0.5, 2)
# Up to so many rows, which are under four tiles, reading a panel where it lies beats packing it.
FEW_ROWS = 23
# If they are the result's columns, then dot products beat any tile up to so many, and no further.
FEW_COLUMNS = 4
# Each version is more code to compile, so a kernel with less of the work than this gets none.
MIN_SHARE = 0.05
# A tile that needs versions must be so many times as fast at long sizes. Less is within the error
# of the estimates.
MIN_LONG_GAIN = 1.5


def schedule_in_versions(s: Schedule, scheduler: Callable[[Schedule], None]) -> None:
    given = set(s.stages)
    scheduler(s)
    if (stage := _only_contraction(s)) is None:
        return
    tile = {loop.kind: loop.axis for loop in s.loops(stage)}
    lanes, rows = (tile.get(kind, "") for kind in ("lanes", "rows"))
    copied = [load.source for copy in set(s.stages) - given for load in copy.loads()]
    packs = any(source in s.kernel.arguments and source not in s.constants for source in copied)
    width, size = Context(s).width(stage), stage.axes.get(lanes, 1)
    bounds = _likely_bounds(size, [round(vectors * width) for vectors in FEW_VECTORS])
    if packs and not bounds:
        are_columns = rows == next(reversed(stage.axes), None)
        ends = [FEW_COLUMNS, FEW_ROWS] if are_columns else [FEW_ROWS]
        bounds = _likely_bounds(size := stage.axes.get(rows, 1), ends)
    if bounds and _gets_versions(s):
        for below in bounds:
            s.specialize(size, below, scheduler)


def for_long_sizes(
    best: Tiling,
    others: Sequence[Tiling],
    stage: Stage,
    context: Context,
    gain: float = MIN_LONG_GAIN,
) -> Tiling:
    """`best`, unless one of the others lies along an open axis and has this gain at long sizes.

    The short sizes then get versions, so they keep the costs that they have with `best`.
    """
    if len(best.costs) == 1 or _only_contraction(context.s) is not stage:
        return best
    usual, end = context.extents(stage.all_axes), FEW_VECTORS[-1] * context.width(stage)
    are_long = [all(case[axis] >= n for axis, n in usual.items()) for case in context.cases(stage)]
    if not any(are_long):  # No likely size fills the block that an outer loop has cut.
        return best

    def at_long_sizes(tiling: Tiling) -> float:
        return Tiling(costs=list(compress(tiling.costs, are_long))).cost

    along_open = [
        tiling
        for tiling in others
        if _likely_bounds(stage.axes.get(next(reversed(tiling.lanes), ""), 1), [end])
    ]
    other = min(along_open, key=at_long_sizes, default=None)
    if other is None or at_long_sizes(other) * gain >= at_long_sizes(best):
        return best
    costs = zip(other.costs, best.costs, are_long, strict=True)
    other = replace(other, costs=[long if is_long else short for long, short, is_long in costs])
    return other if _gets_versions(context.s) else best


def _gets_versions(s: Schedule) -> bool:
    return s.can_specialize() and s.share() >= MIN_SHARE


def _only_contraction(s: Schedule) -> Stage | None:
    """Several, as in attention, are too much code to compile again."""
    contractions = list(filter(factors, s.stages))
    return contractions[0] if len(contractions) == 1 else None


def _likely_bounds(size: Size, ends: list[int]) -> list[int]:
    """A bound above each of these ends of a range, if the size is likely on both sides of it."""
    least = min(expr.value_at(size, sizes) for sizes in expr.likely_sizes(expr.symbols(size)))
    return [end + 1 for end in ends if least <= end < expr.hint(size)]
