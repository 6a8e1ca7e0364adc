"""The rules for the loops that distribute their iterations to the threads of a GPU's block."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise, takewhile

from ..core.locations import LocatedError
from ..targets.target import MAX_BLOCK_THREADS
from .kernel import Kernel, Loop, Path, Stage, common_loops, loops_in, placements, uniform_loops
from .parallel_legality import has_phases, refuse

# A pad only moves rows to other banks, so a larger one is taken for a mistake.
MAX_PAD = 64
# A thread cannot wait for more groups of copies than about this, nor would they fit.
MAX_SLOTS = 32


def threads_of(path: Iterable[Loop]) -> int:
    """Into how many groups the loops divide a block's threads."""
    return math.prod(loop.threads for loop in path)


def block_size(kernel: Kernel, stage: Stage | None = None) -> int:
    """The threads of the block that runs a stage. Each phase is a launch with its own number."""
    nests = [dict(placements([node])) for node in kernel.schedule or []]
    if stage and has_phases(kernel):
        nests = [paths for paths in nests if stage in paths]
    return max((threads_of(path) for paths in nests for path in paths.values()), default=1)


def copies_of(loop: Loop) -> list[Loop]:
    """The `shared` loops that a loop's body begins with."""
    loops = [node if isinstance(node, Loop) and node.shared else None for node in loop.body]
    return [each for each in takewhile(bool, loops) if each]


def slots_of(path: Path) -> int:
    """For how many iterations at once the stage in these loops is kept."""
    pairs = [(outer, inner) for outer, inner in pairwise(path) if outer.pipelined]
    return next((outer.pipelined for outer, inner in pairs if inner in copies_of(outer)), 1)


def check_threads(kernel: Kernel, paths: Mapping[Stage, Path]) -> None:
    producers, reads = kernel.producers(), kernel.reads()
    used = {loop for path in paths.values() for loop in path}
    for loop in [loop for loop in loops_in(kernel.schedule or []) if loop not in used]:
        reason = "its threads have nothing to do, as it holds only shared loops"
        raise LocatedError(loop.location, f"te.for {loop.axis}: {reason}")
    for stage, path in paths.items():
        for position, loop in enumerate(path):
            _check_loop(loop, path[:position], stage)
        if threads_of(path) > MAX_BLOCK_THREADS:
            refuse(stage, f"it takes {threads_of(path)} threads, of at most {MAX_BLOCK_THREADS}")
        is_output = bool(kernel.outputs_of(stage))
        if any(loop.shared for loop in path):
            # A stage that shares no loop with it, such as packed weights, is whole by then.
            read = [producers[x.source] for x in stage.loads() if x.source in producers]
            is_copy = not any(common_loops(path, paths[each]) for each in read)
            if stage.combiner or is_output or not is_copy:
                reason = "a shared stage is no reduction or output, and reads none from its loops"
                refuse(stage, reason)
        if slots_of(path) > 1 or any(loop.swizzled for loop in path):
            around = path[: [loop.shared for loop in path].index(True)]
            is_used_there = all(set(around) <= set(paths[reader]) for reader, _ in reads[stage])
            walked = {loop.axis for loop in around}
            is_fixed = all(isinstance(n, int) or axis in walked for axis, n in stage.axes.items())
            if not (is_used_there and is_fixed and len(stage.results) == 1 and stage.axes):
                reason = "a swizzled or pipelined stage has one result, of a fixed size in its loop"
                refuse(stage, f"{reason}, and is read only there")


def _check_loop(loop: Loop, around: Path, stage: Stage) -> None:
    most = MAX_PAD if loop.shared and not loop.swizzled else 0
    spans = [each.step for each in around if each.axis == loop.axis and each.kind == "by"]
    spans += [stage.all_axes.get(loop.axis, 0)]
    is_exact = all(span % (loop.step * loop.threads) == 0 for span in spans)
    is_exact = is_exact and not any(o.peel for o in (*around, loop) if o.axis == loop.axis)
    is_plain = not (loop.parallel or loop.tails or loop.sliding or loop.peel)
    is_tile = loop.kind in ("rows", "lanes") and loop.interleaved > 0
    is_pipeline = loop.kind in ("each", "by") and loop.unroll == 1 and is_plain
    is_pipeline = is_pipeline and loop in uniform_loops((*around, loop))
    is_pipeline = is_pipeline and 0 < len(copies_of(loop)) < len(loop.body)
    rules = {
        "threads come in powers of two": loop.threads.bit_count() == 1 and loop.threads > 0,
        "only a tile is interleaved, in runs that divide it": (
            not loop.interleaved or (is_tile and loop.step % loop.interleaved == 0)
        ),
        "threads take blocks and interleaved tiles only in whole, serial rounds: use round_up": (
            (is_exact and is_plain)
            or not (loop.interleaved or (loop.kind == "by" and loop.threads > 1))
        ),
        f"a pipeline has 2 to {MAX_SLOTS} slots, and is a plain loop with shared ones first": (
            not loop.pipelined or (is_pipeline and 1 < loop.pipelined <= MAX_SLOTS)
        ),
        "only a shared loop is swizzled": loop.shared or not loop.swizzled,
        "a loop with threads cannot be peeled": loop.threads == 1 or not loop.peel,
        "a shared loop cannot be parallel": not (loop.shared and loop.parallel),
        "a loop further out is already shared": not (loop.shared and any(o.shared for o in around)),
        f"only a shared loop has a pad, of 0 to {MAX_PAD}, and none if it is swizzled": 0
        <= loop.pad
        <= most,
    }
    for message, holds in rules.items():
        if not holds:
            raise LocatedError(loop.location, f"te.for {loop.axis}: {message}")
