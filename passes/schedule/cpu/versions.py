"""When no one schedule suits an open axis both when it is short and when it is long.

Tails make up for a short axis of rows. They cannot if the lanes lie along it, as most of each
vector then stays empty, or if each call packs a panel for rows that turn out to be few. Such a
kernel gets further versions, for the short sizes.
"""

from __future__ import annotations

from collections.abc import Callable

from ....dialects import expr
from ....dialects.expr import Size
from ....passes.analysis import factors
from ....passes.schedule import Schedule
from .tiling import Context

# Up to half a vector, the lanes had better lie along another axis. Up to two, there is one tile at
# most, so the threads must share the other axes.
FEW_VECTORS = (0.5, 2)
# Up to so many rows, reading a panel where it lies is faster than packing it.
FEW_ROWS = 8
# Each version is more code to compile, so a kernel with less of the work than this gets none.
MIN_SHARE = 0.05


def schedule_in_versions(s: Schedule, scheduler: Callable[[Schedule], None]) -> None:
    given = set(s.stages)
    scheduler(s)
    # Several contractions, as in attention, are too much code to compile again.
    if len(contractions := list(filter(factors, s.stages))) != 1:
        return
    (stage,) = contractions
    tile = {loop.kind: stage.axes.get(loop.axis, 1) for loop in s.loops(stage)}
    copied = [load.source for copy in set(s.stages) - given for load in copy.loads()]
    packs = any(source in s.kernel.arguments and source not in s.constants for source in copied)
    lanes = [round(vectors * Context(s).width(stage)) + 1 for vectors in FEW_VECTORS]
    for kind, bounds in {"lanes": lanes, "rows": [FEW_ROWS] * packs}.items():
        size = tile.get(kind, 1)
        if bounds := [below for below in bounds if _lies_on_both_sides(size, below)]:
            for below in bounds if s.share() >= MIN_SHARE else ():
                s.specialize(size, below, scheduler)
            return


def _lies_on_both_sides(size: Size, bound: int) -> bool:
    values = [expr.value_at(size, sizes) for sizes in expr.likely_sizes(expr.symbols(size))]
    return min(values) < bound <= expr.hint(size)
