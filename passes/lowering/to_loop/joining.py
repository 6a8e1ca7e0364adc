"""The tails of a `joined` loop, whose reductions use the spare registers to run side by side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ....dialects.te import Loop, Stage, placements
from ....dialects.te.legality import extent_of


@dataclass(eq=False)
class Joined(Loop):
    """One loop in place of several neighbours in the schedule."""

    parts: list[Loop] = field(default_factory=list)


def join_reductions(body: Sequence[Loop | Stage], most: int) -> list[Loop | Stage]:
    """Join up to `most` neighbours at a time, in groups that are as even as can be."""
    joined: list[Loop | Stage] = []
    rest = list(body)
    while rest:
        alike = _leading_alike(rest)
        count = math.ceil(len(alike) / math.ceil(len(alike) / most)) if alike else 1
        if count > 1:
            bodies = [node for loop in alike[:count] for node in loop.body]
            joined.append(Joined(alike[0].axis, body=bodies, parts=alike[:count]))
        else:
            joined.append(rest[0])
        del rest[:count]
    return joined


def _leading_alike(body: Sequence[Loop | Stage]) -> list[Loop]:
    """The first loops, as long as they are plain, independent and reduce the same axis.

    Such a loop may have inner ones, as for the sums of blocks.
    """
    loops: list[Loop] = []
    results = set[object]()
    for loop in body:
        if (
            not isinstance(loop, Loop)
            or loop.kind != "each"
            or loop.peel
            or loop.is_concurrent
            or loop.skipping
        ):
            break
        stages = [stage for stage, _ in placements(loop.body)]
        own = [node for node in loop.body if isinstance(node, Stage)]
        reduces = own and all(loop.axis in stage.reduced for stage in own)
        is_alike = not loops or (loop.axis, extent_of(loop)) == (loops[0].axis, extent_of(loops[0]))
        is_dependent = any(load.source in results for s in stages for load in s.loads())
        if not reduces or loop.shared or loop.unroll > 1 or not is_alike or is_dependent:
            break
        loops.append(loop)
        results.update(result for stage in stages for result in stage.results)
    return loops
