"""The scheduler for GPUs, where neighbouring threads should touch neighbours in memory.

It has the nests and the families of the CPU's scheduler. A family spreads a nest's axes over the
threads of a block, and the outer loops that are left become the grid of blocks. A large contraction
has a launch to itself, but for the two of attention.
"""

from __future__ import annotations

from ....dialects.te import Loop, Stage, placements
from ....passes.analysis import Nest, find_nests, independent_axes, shared_axes, work
from ....passes.schedule import Schedule
from .attention import find_attention, schedule_attention
from .contraction import Sides, schedule_contraction, sides_of
from .matrix_vector import has_few_vectors, matrix_vector_shape
from .shared_loops import schedule_nest, schedule_shared_loops
from .spreading import Context

__all__ = ["schedule_for_gpu"]

# A contraction with fewer products is not worth a launch apart from the other nests of its kernel.
MIN_WORK_APART = 1 << 22


def schedule_for_gpu(s: Schedule) -> None:
    kernel, is_serial, context = s.kernel, bool(s.kernel.serial_outputs()), Context(s)
    nests = [Nest([stage]) for stage in kernel.stages] if is_serial else find_nests(kernel)
    reads, tiled = kernel.reads(), {} if is_serial else _worth_tiles(nests, context)
    with s.together():
        if attention := find_attention(context):
            return schedule_attention(attention, s)
        if tiled or (len(nests) == 1 and not is_serial):
            is_apart = True
        else:  # Nests that need nothing of each other, like the pieces of a concat, are apart too.
            is_apart = not is_serial and not any(reads[n.head] or not n.axes for n in nests)
        if is_apart:
            for nest in nests:
                _schedule_apart(nest, tiled, context)
        else:
            for nest in nests:
                _gather(nest, s)
            shared = independent_axes(kernel) if is_serial else shared_axes(nests)
            schedule_shared_loops(nests, shared, context)
        for node in s.body() if is_apart or len(s.body()) == 1 else []:
            if loops := _grid(s, [node]):
                s.parallel(*loops)


def _worth_tiles(nests: list[Nest], context: Context) -> dict[Stage, Sides]:
    found: dict[Stage, Sides] = {}
    for nest in [nest for nest in nests if nest.has_contraction]:
        shape = matrix_vector_shape(nest, context)
        is_alone = len(nests) == len(nest.reductions) == 1
        for stage in [] if shape and has_few_vectors(shape, context) else nest.reductions:
            sides = sides_of(stage, nest.head, context)
            found |= {stage: sides} if sides and (is_alone or work(stage) >= MIN_WORK_APART) else {}
    return found


def _schedule_apart(nest: Nest, tiled: dict[Stage, Sides], context: Context) -> None:
    """In loops of its own. Of several reductions, a tiled one keeps the head if it is the last."""
    s = context.s
    if not any(stage in tiled for stage in nest.stages):
        _gather(nest, s)
        return schedule_nest(nest, None, context)
    if len(nest.reductions) > 1:
        *others, last = nest.reductions
        for part in (*[[stage] for stage in others], [last, nest.head]):
            _schedule_apart(Nest(part), tiled, context)
        return
    _gather(nest, s)
    rest = schedule_contraction(nest, tiled[nest.reductions[0]], context)
    # A sum of parts may have a stage that only rounds it, before the epilogue.
    if len(rest) > 2 and rest[-3].combiner:
        s.inline(rest.pop(-2))
    last = rest[-2:] if len(rest) > 1 and rest[-2].combiner else rest[-1:]
    for stages in filter(None, [*[[each] for each in rest if each not in last], last]):
        _schedule_apart(Nest(stages), {}, context)


def _gather(nest: Nest, s: Schedule) -> None:
    for stage in nest.stages[:-1]:
        s.compute_at(stage, nest.head)


def _grid(s: Schedule, body: list[Loop | Stage]) -> list[Loop]:
    """All the outer loops that can be parallel."""
    kernel, loops = s.kernel, dict[str, Loop]()
    while len(body) == 1 and isinstance(loop := body[0], Loop) and loop.axis not in loops:
        stages = [stage for stage, _ in placements(loop.body)]
        needing = [stage for stage in stages if stage.combiner or kernel.outputs_of(stage)]
        if any(loop.axis not in n.axes or loop.axis == kernel.serial_axis(n) for n in needing):
            break
        if loop.interleaved:
            break
        loops[loop.axis], body = loop, loop.body
    return list(loops.values())
