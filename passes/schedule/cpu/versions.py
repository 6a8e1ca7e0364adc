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
# Up to so many rows, which are under four tiles, reading a panel where it lies beats packing it.
FEW_ROWS = 23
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
    width, size = Context(s).width(stage), tile.get("lanes", 1)
    bounds = _likely_bounds(size, [round(vectors * width) for vectors in FEW_VECTORS])
    if packs and not bounds:
        bounds = _likely_bounds(size := tile.get("rows", 1), [FEW_ROWS])
    if bounds and s.share() >= MIN_SHARE:
        for below in bounds:
            s.specialize(size, below, scheduler)


def _likely_bounds(size: Size, ends: list[int]) -> list[int]:
    """A bound above each of these ends of a range, if the size is likely on both sides of it."""
    least = min(expr.value_at(size, sizes) for sizes in expr.likely_sizes(expr.symbols(size)))
    return [end + 1 for end in ends if least <= end < expr.hint(size)]
