"""Primitives that share loops among a CPU's threads, or a GPU's blocks and their threads."""

from __future__ import annotations

from ....dialects.core.sizes.expr import Size
from ....dialects.te import Loop
from .loops import is_size
from .nest import LoopNest, primitive, require, require_count


@primitive
def parallel(
    s: LoopNest, loop: Loop, *inner: Loop, balanced: bool = False, work: Size | None = None
) -> None:
    """Share the iterations of one loop, or of several directly inside each other, among threads.

        te.for i { te.for j { ... } }        te.for i parallel { te.for j parallel { ... } }

    On a GPU they go to the blocks. With `balanced`, threads that are done help the others. `work`
    is the number of vector instructions in terms of open sizes: a call with few uses one thread.
    In a serial loop, the threads wait for each other after each of its iterations.
    """
    loop = s._loop(loop)
    require(work is None or is_size(work), "the work is an integer or an open size")
    for each in (loop, *map(s._loop, inner)):
        each.parallel = True
    loop.balanced, loop.work = bool(balanced), work


@primitive
def bind(s: LoopNest, loop: Loop, threads: int) -> None:
    """Give a loop's iterations in turn to so many groups of the threads of a GPU's block.

        te.for j { ... }        te.for j threads 32 { ... }

    Along a reduced axis, the groups' accumulators are merged at the end.
    """
    require_count(threads, "the number of threads")
    s._loop(loop).threads = threads


@primitive
def interleave(s: LoopNest, loop: Loop, run: int) -> None:
    """Deal a tile's indices out to the loop's threads in runs of `run`, and not in one piece each.

        te.for j lanes 4 threads 8 { ... }        te.for j lanes 4 threads 8 interleaved 2 { ... }

    Thread 0 then has the indices 0, 1, 16 and 17. Neighbouring threads touch neighbours in memory,
    however large their tiles are. The threads' tiles together must divide the axis.
    """
    require_count(run, "the run")
    s._loop(loop).interleaved = run


@primitive
def serialize(s: LoopNest, loop: Loop) -> None:
    """Undo `parallel`, `bind` and `interleave`.

    te.for i parallel { ... }        te.for i { ... }
    """
    loop = s._loop(loop)
    loop.parallel, loop.balanced, loop.work, loop.threads = False, False, None, 1
    loop.interleaved = 0
