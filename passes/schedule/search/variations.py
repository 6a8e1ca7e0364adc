"""The schedules near a given one, which is where the tuner looks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random

from ....dialects.scalar import terms
from ....dialects.te import Loop, Stage, loops_in, placements
from ....errors import BrazeError
from .. import Schedule, ScheduleError
from ..cpu.packing import pack_panel
from ..cpu.tails import add_tails
from ..cpu.tiling import Context
from ..default import schedule_kernel
from .moves import MOVES, Draft
from .recipes import Recipe, Subject, copies_in, recipe_of, recorded_recipe
from .steps import RecordedSchedule, replay

# Mostly one move, but some gains need two or three at once.
_MOVE_COUNTS = (1, 1, 1, 2, 2, 3)
# A larger tile only spills, and can take LLVM minutes.
_MOST_REGISTER_FILES = 2


def default_recipe(subject: Subject) -> Recipe:
    """As packs and loops if they can say it. Else, as for narrow operands, as steps."""
    schedule_kernel(s := subject.plain(RecordedSchedule))
    in_steps = recorded_recipe(s)
    with suppress(ValueError, BrazeError):
        subject.scheduled(recipe := recipe_of(s.kernel))
        return recipe
    return in_steps


def vary(subject: Subject, recipe: Recipe, random: Random) -> Recipe | None:
    """A legal neighbour of `recipe`, or `None` if the moves led to none."""
    moves = random.choices(list(MOVES), list(MOVES.values()), k=random.choice(_MOVE_COUNTS))
    if recipe.steps:
        return _extend(subject, recipe, moves, random)
    s = Schedule(subject.scheduled(recipe).read(), subject.target)
    try:
        with s.together():
            draft = _take_apart(s, random)
            for move in moves:
                move(draft)
            _fit_into_blocks(s)
            _make_parallel(draft)
            _drop_idle_blocks(s)
            for stage, operands in draft.packed.items():
                for position in sorted(operands):
                    _pack(s, stage, position)
            add_tails(s)
    except ScheduleError:
        return None
    return recipe_of(s.kernel) if _fits_registers(s) else None


def _extend(
    subject: Subject, recipe: Recipe, moves: Sequence[Callable[[Draft], None]], random: Random
) -> Recipe | None:
    """Steps cannot be taken apart, so the moves come after them. Copies and threads stay."""
    replay(s := subject.plain(RecordedSchedule), recipe.steps)
    try:
        with s.together():
            for move in moves:
                move(Draft(s, defaultdict(set), 0, False, random))
    except ScheduleError:
        return None
    varied = recorded_recipe(s)
    return varied if varied.loops != recipe.loops and _fits_registers(s) else None


def _fits_registers(s: Schedule) -> bool:
    most = _MOST_REGISTER_FILES * s.target.registers * s.target.lanes
    return all(_tile_size(s, stage) <= most for stage in s.stages)


def _tile_size(s: Schedule, stage: Stage) -> int:
    tiled = [loop for loop in s.loops(stage) if loop.kind in ("rows", "lanes")]
    # An instruction sums its reduced lanes at once, so they need no accumulators.
    axes = stage.axes if stage.instruction else stage.all_axes
    return math.prod(loop.step for loop in tiled if loop.axis in axes)


def _take_apart(s: Schedule, random: Random) -> Draft:
    packed: dict[Stage, set[int]] = {stage: set() for stage in s.stages}
    for copy, reader, position in list(copies_in(s.kernel)):
        s.inline(copy)
        packed[reader].add(position)
        del packed[copy]
    parallel = [loop for loop in loops_in(s.body()) if loop.parallel]
    draft = Draft(s, packed, len(parallel), any(loop.balanced for loop in parallel), random)
    for loop in loops_in(s.body()):
        s.serialize(loop)
        s.tails(loop, ())
    return draft


def _fit_into_blocks(s: Schedule) -> None:
    """A step must divide its block."""
    for loop in [each for each in loops_in(s.body()) if each.kind != "each"]:
        if outer := [each for each in s.around(loop) if each.axis == loop.axis]:
            s.resize(loop, max(n for n in range(1, loop.step + 1) if outer[-1].step % n == 0))


def _make_parallel(draft: Draft) -> None:
    body, loops = draft.s.body(), dict[str, Loop]()
    while len(loops) < draft.parallel_loops and len(body) == 1 and isinstance(body[0], Loop):
        loop = body[0]
        if loop.axis in loops or any(loop.axis in s.reduced for s, _ in placements(loop.body)):
            break
        loops[loop.axis], body = loop, loop.body
    if loops:
        draft.s.parallel(*loops.values(), balanced=draft.is_balanced)


def _drop_idle_blocks(s: Schedule) -> None:
    """A block directly around the loop that walks it changes nothing, unless it is a task."""
    for loop in [each for each in loops_in(s.body()) if len(each.body) == 1]:
        inner = loop.body[0]
        if not isinstance(inner, Loop) or inner.axis != loop.axis:
            continue
        if not loop.parallel or inner.step == loop.step:
            s.unsplit(loop)


def _pack(s: Schedule, stage: Stage, position: int) -> None:
    """The copy is made as far out as it can be: where its part is known, and in one thread."""
    operand, path = s.operands(stage)[position], s.loops(stage)
    kept = terms.free_variables([operand.term]) & stage.axes.keys()
    if own := [loop for loop in path if loop.axis in kept]:
        last = max(reversed(own), key=lambda loop: (loop.kind == "lanes", loop.kind == "rows"))
        at = [loop for loop in path if loop in own or loop.parallel][-1]
        pack_panel(operand, last.axis, at, Context(s))
