"""Smaller tiles for the end of an open axis, which may be all there is of it."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects.te import Loop, Stage
from ....dialects.te.kernel import placements
from ....dialects.te.legality import extent_of
from .tiling import Context

# Each tail is a copy of the code, and one that is nearly the whole tile saves little.
LARGEST_TAIL = 2 / 3


def add_tails(body: Sequence[Loop | Stage], context: Context, is_inner: bool = False) -> None:
    for loop in [node for node in body if isinstance(node, Loop)]:
        if not loop.peel and not isinstance(extent_of(loop) % loop.step, int):
            loop.tails = _tails(loop, context, is_inner)
        add_tails(loop.body, context, is_inner or loop.kind != "by")


def _tails(loop: Loop, context: Context, is_inner: bool) -> tuple[int, ...]:
    """They double in size. Only a tail that is long to compute, or is met often, is worth it."""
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
