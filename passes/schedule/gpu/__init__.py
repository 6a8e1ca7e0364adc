"""Choosing a kernel's loop nest for a GPU, where neighbouring threads should touch neighbours."""

from __future__ import annotations

from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.kernel import placements
from ...analysis.nests import Nest, find_nests, shared_axes
from ..cpu.serial import independent_axes
from ..cpu.tiling import Context
from .ragged import join_ragged_rows
from .rows import nest_loops, schedule_rows


def schedule_for_gpu(context: Context) -> list[Loop | Stage]:
    """This may add stages to the kernel, which copy operands to shared memory."""
    kernel = context.kernel
    if kernel.serial_outputs():
        nests = [Nest([stage]) for stage in kernel.stages]
        return _as_grid(schedule_rows(nests, independent_axes(kernel), context), kernel)
    nests, reads = find_nests(kernel), kernel.reads()
    if len(nests) > 1 and any(reads[nest.head] or not nest.axes for nest in nests):
        return _as_grid(schedule_rows(nests, shared_axes(nests), context), kernel)
    join_ragged_rows(kernel)
    nests = find_nests(kernel)
    # Nests that need nothing of each other, like the pieces of a concat, each have the whole grid.
    return [node for nest in nests for node in _as_grid(nest_loops(nest, None, context), kernel)]


def _as_grid(loops: list[Loop | Stage], kernel: Kernel) -> list[Loop | Stage]:
    """Make parallel all the outer loops that can be."""
    body = loops
    walked: set[str] = set()
    while len(body) == 1 and isinstance(loop := body[0], Loop) and loop.axis not in walked:
        stages = [stage for stage, _ in placements(loop.body)]
        needing = [stage for stage in stages if stage.combiner or kernel.outputs_of(stage)]
        if any(loop.axis not in s.axes or loop.axis == kernel.serial_axis(s) for s in needing):
            break
        loop.parallel = True
        walked.add(loop.axis)
        body = loop.body
    return loops
