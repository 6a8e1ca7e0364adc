"""When no one schedule suits an open axis both when it is short and when it is long.

Tails make up for a short axis of rows. They cannot if the lanes lie along it, as most of each
vector then stays empty, or if each call packs a panel for rows that turn out to be few. Such a
kernel gets further versions, for the short sizes. Its general version then need be no compromise:
it takes the tile that is best for the long ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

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
# For the same reason, a size that needs a version is charged so many times its cost there.
VERSION_PENALTY = 1.3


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
        ends = [FEW_COLUMNS, FEW_ROWS] if rows in [*stage.axes][-1:] else [FEW_ROWS]
        bounds = _likely_bounds(size := stage.axes.get(rows, 1), ends)
    if bounds and s.share() >= MIN_SHARE:
        for below in bounds:
            s.specialize(size, below, scheduler)


def cheapest(tilings: Sequence[Tiling], stage: Stage, context: Context) -> Tiling:
    """The first of the least cost, where a size that gets a version costs as its best tile does."""
    best = min(tilings, key=lambda tiling: tiling.cost)
    if len(best.costs) == 1 or _only_contraction(context.s) is not stage:
        return best
    cases, end = context.cases(stage), FEW_VECTORS[-1] * context.width(stage)
    least = [min(costs) for costs in zip(*(tiling.costs for tiling in tilings), strict=True)]

    def with_versions(tiling: Tiling) -> Tiling:
        axis = next(reversed(tiling.lanes), "")
        if not _likely_bounds(stage.axes.get(axis, 1), [end]):
            return tiling
        costs = [
            min(own, VERSION_PENALTY * other) if case.get(axis, 1) <= end else own
            for case, own, other in zip(cases, tiling.costs, least, strict=True)
        ]
        return replace(tiling, costs=costs)

    versioned = min(map(with_versions, tilings), key=lambda tiling: tiling.cost)
    return versioned if versioned.cost < best.cost and context.s.share() >= MIN_SHARE else best


def _only_contraction(s: Schedule) -> Stage | None:
    """Several, as in attention, are too much code to compile again."""
    contractions = list(filter(factors, s.stages))
    return contractions[0] if len(contractions) == 1 else None


def _likely_bounds(size: Size, ends: list[int]) -> list[int]:
    """A bound above each of these ends of a range, if the size is likely on both sides of it."""
    least = min(expr.value_at(size, sizes) for sizes in expr.likely_sizes(expr.symbols(size)))
    return [end + 1 for end in ends if least <= end < expr.hint(size)]
