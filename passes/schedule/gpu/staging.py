"""Copying an operand's tile to shared memory, in its own order, for threads to read in another."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.te import Kernel, Loop, Stage
from ..cpu.packing import add_copy
from ..cpu.tiling import nested
from .spreading import MAX_LANES, main_load, ordered, spread, vector_lanes


def can_stage(operand: Term, kernel: Kernel) -> bool:
    loads = terms.loads([operand])
    return bool(loads) and all(load.source in kernel.arguments for load in loads)


def stage_operand(
    reader: Stage,
    operand: Term,
    layout: Sequence[str],
    tile: dict[str, int],
    threads: int,
    pad: int,
    kernel: Kernel,
) -> Loop:
    """Add a stage that `reader` reads for `operand`, and return the loops that fill its tile.

    `layout` orders the axes in shared memory, and `tile` has the blocks of those that are cut.
    """
    used = terms.free_variables([operand])
    copy = add_copy(kernel, reader, operand, [axis for axis in layout if axis in used], "tile")
    extents = ordered({axis: n for axis, n in tile.items() if axis in used}, main_load(copy))
    most = min(MAX_LANES, math.prod(extents.values()) // threads)
    loops = spread(extents, threads, vector_lanes([copy], extents, kernel, most))
    loops[0].shared, loops[0].pad = True, pad
    nested(loops, [copy])
    return loops[0]
