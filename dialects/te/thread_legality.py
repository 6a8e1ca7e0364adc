"""The rules for the loops that distribute their iterations to the threads of a GPU's block."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from ..core.locations import LocatedError
from ..targets.target import MAX_BLOCK_THREADS
from .kernel import Kernel, Loop, Path, Stage, common_loops, loops_in, placements

# A pad only moves rows to other banks, so a larger one is taken for a mistake.
MAX_PAD = 64


def threads_of(path: Iterable[Loop]) -> int:
    """Into how many groups the loops divide a block's threads."""
    return math.prod(loop.threads for loop in path)


def block_size(kernel: Kernel) -> int:
    return max((threads_of(path) for _, path in placements(kernel.schedule or [])), default=1)


def check_threads(kernel: Kernel, paths: Mapping[Stage, Path]) -> None:
    producers = kernel.producers()
    used = {loop for path in paths.values() for loop in path}
    for loop in [loop for loop in loops_in(kernel.schedule or []) if loop not in used]:
        reason = "its threads have nothing to do, as it holds only shared loops"
        raise LocatedError(loop.location, f"te.for {loop.axis}: {reason}")
    for stage, path in paths.items():
        for position, loop in enumerate(path):
            _check_loop(loop, path[:position])
        if threads_of(path) > MAX_BLOCK_THREADS:
            _refuse(stage, f"it takes {threads_of(path)} threads, of at most {MAX_BLOCK_THREADS}")
        is_output = bool(kernel.outputs_of(stage))
        if any(loop.shared for loop in path):
            # A stage that shares no loop with it, such as packed weights, is whole by then.
            read = [producers[x.source] for x in stage.loads() if x.source in producers]
            is_copy = not any(common_loops(path, paths[each]) for each in read)
            if stage.combiner or is_output or not is_copy:
                reason = "a shared stage is no reduction or output, and reads none from its loops"
                _refuse(stage, reason)


def _check_loop(loop: Loop, around: Path) -> None:
    most = MAX_PAD if loop.shared else 0
    rules = {
        "threads come in powers of two": loop.threads.bit_count() == 1 and loop.threads > 0,
        "threads take single indices or tiles": loop.threads == 1 or loop.kind != "by",
        "a loop with threads cannot be peeled": loop.threads == 1 or not loop.peel,
        "a shared loop cannot be parallel": not (loop.shared and loop.parallel),
        "a loop further out is already shared": not (loop.shared and any(o.shared for o in around)),
        f"only a shared loop has a pad, of 0 to {MAX_PAD}": 0 <= loop.pad <= most,
    }
    for message, holds in rules.items():
        if not holds:
            raise LocatedError(loop.location, f"te.for {loop.axis}: {message}")


def _refuse(stage: Stage, reason: str) -> None:
    raise LocatedError(stage.location, f"the schedule is illegal here: {reason}")
