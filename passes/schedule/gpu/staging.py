"""Copying an operand's tile to shared memory, in its own order, for threads to read in another."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.te import Kernel, Loop
from ....passes.schedule import Operand, Schedule
from .spreading import MAX_LANES, bound, main_load, ordered, spread, vector_lanes


def can_stage(operand: Term, kernel: Kernel) -> bool:
    loads = terms.loads([operand])
    return bool(loads) and all(load.source in kernel.arguments for load in loads)


def stage_operand(
    s: Schedule,
    operand: Operand,
    at: Loop,
    layout: Sequence[str],
    tile: dict[str, int],
    threads: int,
    pad: int,
) -> None:
    """`layout` orders the axes in shared memory, and `tile` has the steps of those that are cut."""
    used = terms.free_variables([operand.term])
    copy = s.pack(operand, at, [axis for axis in layout if axis in used], shared=True, pad=pad)
    extents = ordered({axis: n for axis, n in tile.items() if axis in used}, main_load(copy))
    most = min(MAX_LANES, math.prod(extents.values()) // threads)
    lanes = vector_lanes([copy], extents, s.kernel, most)
    s.reorder(*bound(s, copy, spread(extents, threads, lanes)))
