"""The scheduler for GPUs, where neighbouring threads should touch neighbours in memory.

It has the nests and the families of the CPU's scheduler. A family spreads a nest's axes over the
threads of a block, and the outer loops that are left become the grid of blocks.
"""

from __future__ import annotations

from ....dialects.te import Loop, Stage, placements
from ....passes.analysis import Nest, find_nests, independent_axes, shared_axes
from ....passes.schedule import Schedule
from .shared_loops import schedule_nest, schedule_shared_loops
from .spreading import Context

__all__ = ["schedule_for_gpu"]


def schedule_for_gpu(s: Schedule) -> None:
    kernel, is_serial = s.kernel, bool(s.kernel.serial_outputs())
    nests = [Nest([stage]) for stage in kernel.stages] if is_serial else find_nests(kernel)
    reads = kernel.reads()
    with s.together():
        for nest in nests:
            for stage in nest.stages[:-1]:
                s.compute_at(stage, nest.head)
        if is_serial or (len(nests) > 1 and any(reads[n.head] or not n.axes for n in nests)):
            shared = independent_axes(kernel) if is_serial else shared_axes(nests)
            schedule_shared_loops(nests, shared, Context(s))
            grids = s.body() if len(s.body()) == 1 else []
        else:
            # Nests that need nothing of each other, like the pieces of a concat, have a grid each.
            for nest in nests:
                schedule_nest(nest, None, Context(s))
            grids = s.body()
        for node in grids:
            if loops := _grid(s, [node]):
                s.parallel(*loops)


def _grid(s: Schedule, body: list[Loop | Stage]) -> list[Loop]:
    """All the outer loops that can be parallel."""
    kernel, loops = s.kernel, dict[str, Loop]()
    while len(body) == 1 and isinstance(loop := body[0], Loop) and loop.axis not in loops:
        stages = [stage for stage, _ in placements(loop.body)]
        needing = [stage for stage in stages if stage.combiner or kernel.outputs_of(stage)]
        if any(loop.axis not in n.axes or loop.axis == kernel.serial_axis(n) for n in needing):
            break
        loops[loop.axis], body = loop, loop.body
    return list(loops.values())
