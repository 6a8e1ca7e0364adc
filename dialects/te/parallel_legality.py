"""The rules for parallel loops, and which schedules make the threads wait for each other.

Most kernels are one parallel loop, and are one call. A parallel loop may also stand inside serial
ones, or be followed by stages that read what it computed. The kernel then runs in phases: the loops
around the parallel ones stay between the calls, and each thing that they hold is a call of its own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..core.locations import LocatedError
from .kernel import Kernel, Loop, Path, Stage, loops_in, placements


def encloses_parallel(loop: Loop) -> bool:
    """Whether it is a serial loop around a parallel one."""
    return not loop.parallel and any(inner.parallel for inner in loops_in(loop.body))


def has_phases(kernel: Kernel) -> bool:
    body = kernel.schedule or []
    if any(isinstance(node, Loop) and encloses_parallel(node) for node in body):
        return True
    shared_out = [node for node in body if isinstance(node, Loop) and node.parallel]
    if not shared_out:
        return False
    # Without phases, each thread computes for itself whatever stands before the parallel loops.
    paths = dict(placements(body))
    before = placements(body[: -len(shared_out)])
    if body[-len(shared_out) :] != shared_out or any(kernel.outputs_of(s) for s, _ in before):
        return True
    return any(
        _escapes(reads, loop, paths)
        for stage, reads in kernel.reads().items()
        for loop in paths[stage]
        if loop.parallel
    )


def check_parallel(kernel: Kernel, paths: Mapping[Stage, Path]) -> None:
    _check_nesting(kernel.schedule or [], ())
    for stage, reads in kernel.reads().items():
        for loop in [loop for loop in paths[stage] if loop.parallel]:
            if loop.axis in stage.reduced:
                refuse(stage, "a reduction cannot be parallel, but rfactor cuts one into parts")
            is_output = bool(kernel.outputs_of(stage))
            if loop.axis not in stage.axes and (is_output or _escapes(reads, loop, paths)):
                what = "output" if is_output else "stage"
                refuse(stage, f"every thread would write this {what}, as it has no {loop.axis}")


def _escapes(
    reads: Sequence[tuple[Stage, object]], loop: Loop, paths: Mapping[Stage, Path]
) -> bool:
    """Whether a stage is read outside a loop that is around it."""
    return any(loop not in paths[reader] for reader, _ in reads)


def _check_nesting(body: Sequence[Loop | Stage], around: Path) -> None:
    outer = [loop for loop in around if loop.parallel]
    for loop in [node for node in body if isinstance(node, Loop)]:
        is_first = loop.parallel and not outer
        rules = {
            "only the first parallel loop is balanced": is_first or not loop.balanced,
            "only the first parallel loop has work": is_first or loop.work is None,
        }
        if loop.parallel:
            rules |= {
                "a parallel loop inside another must be directly inside it, and alone there": (
                    not outer or (around[-1].parallel and len(body) == 1)
                ),
                f"a parallel loop further out already shares {loop.axis}": all(
                    each.axis != loop.axis or loop.kind == "by" for each in outer
                ),
                "a parallel loop cannot be unrolled": loop.unroll == 1,
            }
        elif not outer and encloses_parallel(loop):
            reason = "a loop around a parallel one cannot prefetch, or have threads of a block"
            rules[reason] = not (loop.prefetches or loop.shared or loop.threads > 1)
        for message, holds in rules.items():
            if not holds:
                raise LocatedError(loop.location, f"te.for {loop.axis}: {message}")
        _check_nesting(loop.body, (*around, loop))


def refuse(stage: Stage, reason: str) -> None:
    raise LocatedError(stage.location, f"the schedule is illegal here: {reason}")
