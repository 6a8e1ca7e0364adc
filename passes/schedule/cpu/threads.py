"""Sharing a loop nest among threads, however many there will be.

Each iteration of the parallel loops is a task. Loops become parallel from the outside in until the
tasks are enough. A loop whose iterations are too short is split first, so that a task has several:
a million additions become about a thousand tasks of a thousand.
"""

from __future__ import annotations

import math

from ....dialects import expr
from ....dialects.expr import Size
from ....dialects.te import Loop, extent_of, placements
from ....passes.analysis import CostModel
from ....passes.schedule import Schedule

# In vector instructions. A task must outweigh the arithmetic that finds its indices.
MIN_TASK_WORK = 256
# With this many equal tasks, none of 64 threads gets over a quarter more than its share.
ENOUGH_TASKS = 256
MAX_TASKS = 4 * ENOUGH_TASKS


def share_among_threads(
    s: Schedule, scalar_work: Size, lanes: int, depth: float = math.inf
) -> None:
    """`lanes` is how much of the work one instruction does.

    Work of an open size stays in the schedule, and each call decides whether it is worth threads.
    """
    costs, work = CostModel(s.target), expr.hint(scalar_work)
    longest = expr.longest(scalar_work)
    may_pay = costs.is_worth_threads(longest, lanes) or _has_long_open_steps(s, work / lanes)
    if may_pay and (loops := _tasks(s, work / lanes, depth)):
        is_open = not isinstance(scalar_work, int)
        is_long = is_open or (costs.is_worth_balancing(work, lanes) and not s.runs_once)
        s.parallel(*loops, balanced=is_long, work=scalar_work // lanes if is_open else None)


def _has_long_open_steps(s: Schedule, work: float) -> bool:
    """Whether an outer loop may take any number of steps, each of which is worth a task."""
    body = s.body()
    while len(body) == 1 and isinstance(loop := body[0], Loop):
        work /= max(math.ceil(expr.hint(extent := extent_of(loop)) / loop.step), 1)
        if not isinstance(extent, int):
            return work >= 2 * MIN_TASK_WORK
        body = loop.body
    return False


def _tasks(s: Schedule, work: float, depth: float) -> list[Loop]:
    """The outer loops to make parallel, at most `depth`. `work` is in vector instructions."""
    tasks, chosen, body = 1, list[Loop](), s.body()
    while work >= 2 * MIN_TASK_WORK and tasks < ENOUGH_TASKS:
        loop = body[0] if len(body) == 1 and len(chosen) < depth else None
        if not isinstance(loop, Loop) or not _is_kept_by_all(loop):
            break
        extent = extent_of(loop)
        blocks = [each.step for each in chosen if each.axis == loop.axis]
        trips = max(math.ceil(min([expr.hint(extent), *blocks]) / loop.step), 1)
        is_last = len(chosen) + 1 == depth or not any(isinstance(n, Loop) for n in loop.body)
        is_idle = trips == 1 and isinstance(extent, int) and is_last
        work /= trips
        # A block of an open axis may be all there is, so its parts are shared too.
        is_part = loop.kind == "by" and not isinstance(extent, int) and work >= MIN_TASK_WORK
        if is_idle or (blocks and not is_part):
            break
        if work < MIN_TASK_WORK:
            steps = max(math.ceil(MIN_TASK_WORK / work), tasks * trips // MAX_TASKS)
            return [*chosen, s.split(loop, loop.step * steps)[0]]
        chosen.append(loop)
        # An open size may well be 1.
        tasks *= trips if isinstance(extent, int) else 1
        body = loop.body
    return chosen


def _is_kept_by_all(loop: Loop) -> bool:
    """Whether no stage reduces its axis. A stage that packs an operand may lack the axis."""
    return not any(loop.axis in stage.reduced for stage, _ in placements(loop.body))
