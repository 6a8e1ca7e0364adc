"""Seeded random schedules for a GPU, which use every freedom that the verifier leaves."""

import math
import random
from contextlib import suppress

from generators.random_graphs import random_module
from generators.random_kernels import random_kernel
from support.programs import nested

import braze
from braze.dialects.core.locations import LocatedError
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.scalar import terms
from braze.dialects.targets.target import GPU_TARGETS, set_target
from braze.dialects.te import Loop, Stage, extent_of, loops_in
from braze.dialects.te.legality import check_schedule
from braze.passes.analysis.nests import find_nests, shared_axes
from braze.passes.rewriting.kernels import transform_kernels
from braze.passes.schedule import Schedule, ScheduleError

MAX_THREADS = 128


def randomly_scheduled(seed, operations=6):
    """A module at the te level, its inputs, and the outputs that it must give."""
    rng = random.Random(seed)
    is_kernel = seed % 2 == 1
    module, inputs = (
        random_kernel(seed // 2) if is_kernel else random_module(seed, operations, seed % 3 == 0)
    )
    want = braze.evaluate(module, inputs)
    set_target(module, GPU_TARGETS["sm_80"])
    names = braze.Pipeline.default().names
    braze.Pipeline(*["align-axes"] if is_kernel else names[: names.index("schedule")]).run(module)
    transform_kernels(module, lambda kernel: _schedule(rng, kernel))
    verify_module(module)
    return module, inputs, want


def vary(rng, kernel, changes):
    """Change the words of some loops. Only the verifier says which changes may stay."""
    loops = list(loops_in(kernel.schedule))
    for _ in range(8 * changes if loops else 0):
        loop = rng.choice(loops)
        if not (changes := changes - _try(kernel, loop, _other_words(rng, loop))):
            return


def _try(kernel, loop, words):
    """Whether it changed the loop."""
    before = vars(loop).copy()
    vars(loop).update(words)
    try:
        check_schedule(kernel)
    except LocatedError:
        vars(loop).update(before)
    return vars(loop) != before


def _other_words(rng, loop):
    options = [{"threads": rng.choice([1, 2, 4, 8])}, {"parallel": False, "work": None}]
    if loop.kind in ("rows", "lanes"):
        runs = {"interleaved": rng.choice([0, 1, 1, 2, 4])}
        options += [runs, runs, {"kind": "rows" if loop.kind == "lanes" else "lanes"}]
        extent, threads = extent_of(loop), rng.choice([1, 2, 4, 8])
        if isinstance(extent, int) and 0 < extent // threads <= 8:  # The whole axis at once.
            options += [runs | {"threads": threads, "step": extent // threads}] * 2
    if loop.kind != "each":
        options += [{"step": 2 * loop.step}, {"step": loop.step // 2 or 1}]
    if loop.shared:
        options += [{"swizzled": not loop.swizzled, "pad": 0}] * 3
    if any(isinstance(each, Loop) and each.shared for each in loop.body):
        options += [{"pipelined": rng.choice([0, 2, 2, 3, 5]), "threads": 1}] * 6
    if len(loop.body) > 1:
        options += [{"body": rng.sample(loop.body, len(loop.body))}]
    return rng.choice(options)


def _in_whole_rounds(rng, kernel):
    """Interleaved tiles need axes that their threads divide."""
    s = Schedule(kernel, GPU_TARGETS["sm_80"])
    for axis in sorted({axis for stage in s.stages for axis in stage.all_axes}):
        loops = [s.loop(stage, axis) for stage in s.stages if axis in stage.all_axes]
        with suppress(ScheduleError):
            s.round_up(loops, rng.choice([1, 8, 8, 16]))


def _schedule(rng, kernel):
    if rng.random() < 0.7:
        _in_whole_rounds(rng, kernel)
    nests, outer = find_nests(kernel), []
    for axis in shared_axes(nests):
        if rng.random() < 0.4:
            outer.append(Loop(axis, "by", rng.choice([4, 6, 16])))
        elif rng.random() < 0.6:
            outer.append(Loop(axis, threads=_threads(rng, outer)))
    body = []
    for nest in nests:
        kept, inner = _loops(rng, nest.axes, outer, ["rows", "lanes"]), []
        free = sorted({"rows", "lanes"} - {loop.kind for loop in kept})
        for stage in nest.stages:
            loops = _loops(rng, stage.reduced, outer + kept, free)
            depth = rng.randint(0, len(loops))
            copies = _staged(rng, kernel, stage, outer + kept + loops[:depth])
            inner += nested(loops[:depth], copies + nested(loops[depth:], [stage]))
        body += nested(kept, inner)
    kernel.schedule = level = nested(outer, body)
    unwalked = set(shared_axes(nests))
    while len(level) == 1 and getattr(level[0], "axis", None) in unwalked and rng.random() < 0.7:
        unwalked.remove(level[0].axis)
        level[0].parallel = True
        level = level[0].body
    _interleave_alike(rng, kernel)
    for loop in loops_in(kernel.schedule):
        if any(isinstance(each, Loop) and each.shared for each in loop.body):
            _try(kernel, loop, {"pipelined": rng.choice([0, 2, 3, 5]), "threads": 1})
    vary(rng, kernel, rng.choice([0, 4, 12]))


def _interleave_alike(rng, kernel):
    """Stages whose tiles hold a whole axis in the same way can pass it on in registers."""
    ways = {}
    for loop in [each for each in loops_in(kernel.schedule) if each.kind != "by"]:
        drawn = rng.choice(["rows", "lanes", "lanes"]), rng.choice([1, 2, 4, 8]), rng.choice([1, 2])
        kind, threads, run = ways.setdefault(loop.axis, drawn)
        extent = extent_of(loop)
        is_short = isinstance(extent, int) and 0 < extent // threads <= 8
        step = extent // threads if is_short and rng.random() < 0.8 else 2
        if rng.random() < 0.6:
            _try(kernel, loop, {"kind": kind, "step": step, "threads": threads, "interleaved": run})


def _threads(rng, around):
    most = MAX_THREADS // math.prod(loop.threads for loop in around)
    return min(rng.choice([1, 2, 4, 8, 32, 64]), most)


def _loops(rng, axes, around, tiles):
    """Walk what the loops `around` leave of `axes`, in any order."""
    innermost, blocks, loops = {loop.axis: loop for loop in around}, [], []
    for axis in rng.sample(list(axes), len(axes)):
        block = innermost.get(axis)
        if block and block.kind != "by":
            continue
        kind = rng.choice(["each", *tiles])
        steps = [n for n in (2, 3, 4) if not block or block.step % n == 0]
        step = rng.choice(steps) if kind != "each" and steps else 1
        loops.append(Loop(axis, kind, step, threads=_threads(rng, around + loops)))
        if not block and rng.random() < 0.4:
            blocks.append(Loop(axis, "by", step * rng.choice([1, 2, 5, 8])))
            if isinstance(axes[axis], int) and axes[axis] > 1 and rng.random() < 0.25:
                blocks[-1].peel = (rng.randrange(1, axes[axis]),)
    return blocks + loops


def _staged(rng, kernel, stage, around):
    """Perhaps, the loops that copy one of the stage's loads to shared memory."""
    loads = [
        each for each in stage.loads() if each.source in kernel.arguments and not each.operands
    ]
    if not loads or rng.random() < 0.4:
        return []
    load = rng.choice(loads)
    used = sorted(terms.free_variables([load]))
    copy = Stage.of({axis: stage.all_axes[axis] for axis in rng.sample(used, len(used))}, [load])
    loops = _loops(rng, copy.axes, [loop for loop in around if loop.threads == 1], [])
    if not loops:
        return []
    loops[0].shared, loops[0].pad = True, rng.choice([0, 1, 4])
    kernel.stages.insert(kernel.stages.index(stage), copy)
    stage.rewrite_loads(lambda each: copy.results[0][copy.index] if each is load else each)
    return nested(loops, [copy])
