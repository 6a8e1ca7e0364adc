"""Sharing a loop nest among threads, however many there will be."""

from __future__ import annotations

import math

from braze.dialects import expr
from braze.dialects.expr import Size
from braze.dialects.targets import (
    MIN_BALANCED_WORK,
    MIN_PARALLEL_WORK,
)
from braze.dialects.te import Loop, extent_of, placements
from braze.passes.schedule import Schedule

# In vector instructions. A task must outweigh the arithmetic that finds its indices.
MIN_TASK_WORK = 256
# With this many equal tasks, none of 64 threads gets over a quarter more than its share.
ENOUGH_TASKS = 256
MAX_TASKS = 4 * ENOUGH_TASKS


def share_among_threads(
    s: Schedule, scalar_work: Size, lanes: int, depth: float = math.inf
) -> None:
    """`lanes` is how much of the work one instruction does. Each call weighs open work again."""
    work, is_open = expr.hint(scalar_work) / lanes, not isinstance(scalar_work, int)
    if loops := _tasks(s, work, depth):
        is_long = is_open or work >= MIN_BALANCED_WORK
        s.parallel(*loops, balanced=is_long, work=scalar_work // lanes if is_open else None)


def _tasks(s: Schedule, work: float, depth: float) -> list[Loop]:
    """The outermost loops, as many up to `depth` as give enough tasks that are worth one."""
    tasks, chosen, body = 1, list[Loop](), s.body()
    while work >= (2 * MIN_TASK_WORK if chosen else MIN_PARALLEL_WORK) and tasks < ENOUGH_TASKS:
        loop = body[0] if len(body) == 1 and len(chosen) < depth else None
        if not isinstance(loop, Loop) or not _is_kept_by_all(loop):
            break
        extent = extent_of(loop)
        trips = max(math.ceil(expr.hint(extent) / loop.step), 1)
        is_last = len(chosen) + 1 == depth or not any(isinstance(n, Loop) for n in loop.body)
        is_idle = trips == 1 and isinstance(extent, int) and is_last
        if is_idle or any(each.axis == loop.axis for each in chosen):
            break
        work /= trips
        if work < MIN_TASK_WORK:
            steps = max(math.ceil(MIN_TASK_WORK / work), tasks * trips // MAX_TASKS)
            return [*chosen, s.split(loop, loop.step * steps)[0]]
        chosen.append(loop)
        # An open size may well be 1.
        tasks *= trips if isinstance(extent, int) else 1
        body = loop.body
    return chosen


def _is_kept_by_all(loop: Loop) -> bool:
    """Stages that pack an operand may lack the axis. Those that reduce it rule it out."""
    return not any(loop.axis in stage.reduced for stage, _ in placements(loop.body))
