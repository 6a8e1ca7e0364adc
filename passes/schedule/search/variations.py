"""The schedules near a given one, which is where the tuner looks."""

from __future__ import annotations

from random import Random

from ....dialects.scalar import terms
from ....dialects.targets.target import Target
from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.kernel import Path, loops_in, placements, without_stages
from ....dialects.te.legality import check_schedule
from ....errors import BrazeError
from ..cpu.packing import pack_operand
from ..cpu.tails import add_tails
from ..cpu.tiling import Context
from ..default import schedule_kernel
from .moves import MOVES, Draft
from .recipes import Recipe, Subject, copies_in, recipe_of

# Mostly one move, but some gains need two or three at once.
_MOVE_COUNTS = (1, 1, 1, 2, 2, 3)


def default_recipe(subject: Subject, target: Target) -> Recipe:
    kernel = subject.read()
    schedule_kernel(kernel, target, {kernel.arguments[position] for position in subject.constants})
    return recipe_of(kernel)


def vary(subject: Subject, recipe: Recipe, target: Target, random: Random) -> Recipe | None:
    """A legal neighbour of `recipe`, or `None` if the moves led to none."""
    kernel = subject.scheduled(recipe).read()
    draft = _take_apart(Context(kernel, target, set()), random)
    for move in random.choices(list(MOVES), list(MOVES.values()), k=random.choice(_MOVE_COUNTS)):
        move(draft)
    _fit_into_blocks(draft.body, {})
    _make_parallel(draft)
    _drop_idle_blocks(draft.body)
    for stage, path in list(placements(draft.body)):
        for operand in sorted(draft.packed[stage]):
            _pack(stage, operand, path, draft.context)
    add_tails(draft.body, draft.context)
    kernel.schedule = draft.body
    return recipe_of(kernel) if _is_legal(kernel) else None


def _take_apart(context: Context, random: Random) -> Draft:
    kernel = context.kernel
    copies = list(copies_in(kernel))
    body = without_stages(kernel.schedule or [], {copy for copy, _, _ in copies})
    packed: dict[Stage, set[int]] = {stage: set() for stage, _ in placements(body)}
    for copy, reader, position in copies:
        operands = list(reader.values[0].operands)
        operands[position] = copy.values[0]
        reader.values = [reader.values[0].with_operands(operands)]
        kernel.stages.remove(copy)
        packed[reader].add(position)
    parallel = [loop for loop in loops_in(body) if loop.parallel]
    draft = Draft(context, body, packed, len(parallel), any(p.balanced for p in parallel), random)
    for loop in loops_in(body):
        loop.parallel, loop.balanced, loop.tails, loop.work = False, False, (), None
    return draft


def _fit_into_blocks(body: list[Loop | Stage], around: dict[str, list[Loop]]) -> None:
    """A step divides its block, and only the outermost loop over an axis is peeled."""
    for loop in [node for node in body if isinstance(node, Loop)]:
        if outer := around.get(loop.axis, []):
            loop.step = max(n for n in range(1, loop.step + 1) if outer[-1].step % n == 0)
            outer[0].peel, loop.peel = outer[0].peel or loop.peel, ()
        _fit_into_blocks(loop.body, around | {loop.axis: [*outer, loop]})


def _make_parallel(draft: Draft) -> None:
    body, walked = draft.body, set[str]()
    while len(walked) < draft.parallel_loops and len(body) == 1 and isinstance(body[0], Loop):
        loop = body[0]
        if loop.axis in walked or any(loop.axis in s.reduced for s, _ in placements(loop.body)):
            return
        loop.parallel, loop.balanced = True, draft.is_balanced and not walked
        walked.add(loop.axis)
        body = loop.body


def _drop_idle_blocks(body: list[Loop | Stage]) -> None:
    """A block directly around the loop that walks it changes nothing, unless it is a task."""
    for loop in loops_in(body):
        while len(loop.body) == 1 and isinstance(inner := loop.body[0], Loop):
            if inner.axis != loop.axis or (loop.parallel and inner.step != loop.step):
                break
            loop.kind, loop.step, loop.body = inner.kind, inner.step, inner.body


def _pack(stage: Stage, position: int, path: Path, context: Context) -> None:
    """The copy is made as far out as it can be: where its part is known, and in one thread."""
    operand = stage.values[0].operands[position]
    kept = terms.free_variables([operand]) & stage.axes.keys()
    if own := [loop for loop in path if loop.axis in kept]:
        last = max(reversed(own), key=lambda loop: (loop.kind == "lanes", loop.kind == "rows"))
        depth = max(n for n, loop in enumerate(path) if loop in own or loop.parallel)
        body = path[depth].body
        place = body.index((*path, stage)[depth + 1])
        body[place:place] = pack_operand(stage, operand, last.axis, context)


def _is_legal(kernel: Kernel) -> bool:
    try:
        check_schedule(kernel)
    except BrazeError:
        return False
    return True
