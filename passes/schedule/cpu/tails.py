"""Smaller tiles for the end of an open axis, which may be shorter than one tile.

A loop with 6 rows gets tails of 1, 2 and 4 rows, so that a batch of 1 does not compute six.
"""

from __future__ import annotations

from ....dialects.te import Loop, extent_of, loops_in, placements
from ....passes.schedule import Schedule
from .tiling import Context

# Each tail is a copy of the code, and one that is nearly the whole tile saves little.
LARGEST_TAIL = 2 / 3


def add_tails(s: Schedule) -> None:
    for loop in loops_in(s.body()):
        if not loop.peel and not isinstance(extent_of(loop) % loop.step, int):
            is_inner = any(each.kind != "by" for each in s.around(loop))
            s.tails(loop, _tails(loop, Context(s), is_inner))


def _tails(loop: Loop, context: Context, is_inner: bool) -> tuple[int, ...]:
    """The sizes of a loop's tails. It gets them only around a reduction or inside other loops."""
    stages = [stage for stage, _ in placements(loop.body)]
    reduces = any(stage.combiner for stage in stages)
    if any(loop.axis in stage.reduced for stage in stages):
        return ()
    if loop.kind == "rows" and reduces:
        size = 1
    elif loop.kind == "lanes" and (reduces or is_inner):
        size = min(map(context.width, stages))
    else:
        return ()
    sizes = (size << doublings for doublings in range(loop.step.bit_length()))
    return tuple(each for each in sizes if each <= loop.step * LARGEST_TAIL)
