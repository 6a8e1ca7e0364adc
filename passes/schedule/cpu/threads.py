"""Sharing a loop nest among threads, however many there will be."""

from __future__ import annotations

import math

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.targets.parallel_work import MIN_BALANCED_WORK, MIN_PARALLEL_WORK
from ....dialects.te import Loop, Stage
from ....dialects.te.kernel import placements
from ....dialects.te.legality import extent_of

# In vector instructions. A task must outweigh the arithmetic that finds its indices.
MIN_TASK_WORK = 256
# With this many equal tasks, none of 64 threads gets over a quarter more than its share.
ENOUGH_TASKS = 256
MAX_TASKS = 4 * ENOUGH_TASKS


def share_among_threads(body: list[Loop | Stage], scalar_work: Size, lanes: float) -> None:
    """`lanes` is how much of the work one instruction does. Each call weighs open work again."""
    work, is_open = expr.hint(scalar_work) / lanes, not isinstance(scalar_work, int)
    _make_parallel(body, work)
    for loop in body:
        if isinstance(loop, Loop) and loop.parallel:
            loop.balanced = is_open or work >= MIN_BALANCED_WORK
            loop.work = scalar_work // max(round(lanes), 1) if is_open else None


def _make_parallel(body: list[Loop | Stage], work: float) -> None:
    """Make the outermost loops parallel, as many as give enough tasks that are worth one."""
    tasks, walked = 1, set[str]()
    while work >= (2 * MIN_TASK_WORK if walked else MIN_PARALLEL_WORK) and tasks < ENOUGH_TASKS:
        loop = body[0] if len(body) == 1 else None
        if not isinstance(loop, Loop) or loop.axis in walked or not _is_kept_by_all(loop):
            return
        extent = extent_of(loop)
        trips = max(math.ceil(expr.hint(extent) / loop.step), 1)
        if (
            trips == 1
            and isinstance(extent, int)
            and not any(isinstance(n, Loop) for n in loop.body)
        ):
            return
        work /= trips
        if work < MIN_TASK_WORK:
            step = loop.step * max(math.ceil(MIN_TASK_WORK / work), tasks * trips // MAX_TASKS)
            body[0] = Loop(loop.axis, "by", step, [loop], parallel=True, peel=loop.peel)
            loop.peel = ()
            return
        loop.parallel = True
        walked.add(loop.axis)
        # An open size may well be 1.
        tasks *= trips if isinstance(extent, int) else 1
        body = loop.body


def _is_kept_by_all(loop: Loop) -> bool:
    """Stages that pack an operand may lack the axis. Those that reduce it rule it out."""
    return not any(loop.axis in stage.reduced for stage, _ in placements(loop.body))
