"""The rules that make a kernel safe to lower. Any schedule that passes gives the right numbers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from ..core.locations import LocatedError
from ..core.sizes import expr
from ..core.sizes.expr import Shape, Size
from .halos import Halos, localized
from .instruction_legality import check_instruction, depth_of
from .kernel import Kernel, Loop, Path, Stage, common_loops, placements, visible
from .parallel_legality import check_parallel, encloses_parallel
from .serial_legality import check_serial_loops
from .skipping import check_skipping
from .thread_legality import check_threads
from .warp_legality import check_warps, warp_instruction

# Code is written out for each register of a tile, so a tile's size bounds the compile time.
MAX_TILE_ELEMENTS = 4096
# So does the number of times that a stage is written out: for peeling, tails and unrolling.
MAX_COPIES = 1024
# The step is added to an open size to count the blocks, and that sum must not overflow.
MAX_OPEN_STEP = 1 << 30


def check_indices(kernel: Kernel) -> None:
    """Refuse an index that plainly leaves its tensor."""
    for stage in kernel.stages:
        if 0 in stage.all_axes.values():
            continue
        bounds = stage.bounds()
        accesses = [(load.index, load.source.shape) for load in stage.loads()]
        accesses += [(o.at, kernel.results[o.number].shape) for o in kernel.outputs_of(stage)]
        for at, shape in accesses:
            for index, size in zip(at, shape, strict=True):
                if bounds.leaves(index, size):
                    raise LocatedError(stage.location, f"the index {index} leaves 0 to {size}")


def check_schedule(kernel: Kernel) -> None:
    runs, stages = Counter(s for s, _ in placements(kernel.schedule or [])), set(kernel.stages)
    placed = {stage: position for position, stage in enumerate(runs)}
    for stage in [*kernel.stages, *runs]:
        if runs[stage] != 1 or stage not in stages:
            raise LocatedError(stage.location, "the schedule must run this stage exactly once")
    for producer, reads in kernel.reads().items():
        for reader, _ in reads:
            if placed[reader] < placed[producer]:
                raise LocatedError(reader.location, "this stage runs before one that it reads")
    halos = localized(kernel)
    kernel, paths = halos.kernel, dict(placements(halos.kernel.schedule or []))
    check_threads(kernel, paths)
    for producer, reads in kernel.reads().items():
        for reader, load in reads:
            _check_read(producer, load.index, common_loops(paths[producer], paths[reader]), reader)
    _check_loops(kernel.schedule or [], ())
    check_parallel(kernel, paths)
    for start in halos.starts.values():
        _require(not start.loop.interleaved, start.loop, "an interleaved tile cannot have a halo")
    for stage, path in paths.items():
        check_instruction(stage, path)
        _check_stage(stage, path, halos)
    check_warps(kernel, paths)
    check_serial_loops(kernel, paths)
    check_skipping(kernel)


def register_loops(stage: Stage, path: Path) -> Path:
    """The innermost loops of a reduction, through which its accumulators stay in registers."""
    first, has_kept = len(path), False
    for position, loop in reversed(list(enumerate(path))):
        if loop.axis in stage.axes and is_whole_tile(loop):
            has_kept = True
            continue
        is_shared = encloses_parallel(loop) or (has_kept and loop.threads > 1)
        if loop.axis not in stage.reduced or is_shared:
            break
        first = position
    return path[first:]


def is_whole_tile(loop: Loop) -> bool:
    """Whether its threads hold the whole axis at once. It then only says which holds what."""
    return bool(loop.interleaved) and loop.step * loop.threads == extent_of(loop)


def memory_loops(stage: Stage, path: Path) -> Path:
    """The loops through which the accumulators wait in memory: from the first reduced one on."""
    outer = path[: len(path) - len(register_loops(stage, path))]
    first = next((n for n, loop in enumerate(outer) if loop.axis in stage.reduced), len(outer))
    return outer[first:]


def extent_of(loop: Loop) -> Size:
    """The whole extent of the axis that a loop of a legal schedule walks."""
    return next(s.all_axes[loop.axis] for s, _ in placements(loop.body) if loop.axis in s.all_axes)


def checked_extent(loop: Loop) -> Size:
    """The same, for a loop whose stages may not agree on it."""
    extents = {s.all_axes[loop.axis] for s, _ in placements(loop.body) if loop.axis in s.all_axes}
    _require(len(extents) == 1, loop, f"the stages inside must have one axis called {loop.axis}")
    return extents.pop()


def _check_loops(body: Sequence[Loop | Stage], around: Path) -> None:
    for loop in [node for node in body if isinstance(node, Loop)]:
        extent = checked_extent(loop)
        fits = isinstance(extent, int) or loop.step <= MAX_OPEN_STEP
        _require(fits, loop, f"a step along an open axis is at most {MAX_OPEN_STEP}")
        outer = [each for each in visible(around, loop) if each.axis == loop.axis]
        if outer:
            _require(outer[-1].kind == "by", loop, f"a loop further out already walks {loop.axis}")
            _require(
                outer[-1].step % loop.step == 0, loop, "a step must divide the block around it"
            )
            _require(not loop.peel, loop, "only the outermost loop over an axis can be peeled")
        for low, high in pairwise((0, *loop.peel, extent)) if loop.peel else ():
            _require(expr.is_nonnegative(high - low), loop, "the peeled points must rise in range")
        if loop.tails:
            is_reduced = any(loop.axis in stage.reduced for stage, _ in placements(loop.body))
            _require(not is_reduced, loop, "an accumulator keeps its shape, so it has no tails")
            _require(loop.threads == 1, loop, "a loop with threads has no tails")
        for _, offset in loop.prefetches:
            unknown = expr.variables(offset) - {each.axis for each in (*around, loop)}
            _require(not unknown, loop, f"no loop around a prefetch walks {', '.join(unknown)}")
        _check_loops(loop.body, (*visible(around, loop), loop))


def _check_stage(stage: Stage, path: Path, halos: Halos) -> None:
    def require(condition: object, message: str) -> None:
        if not condition:
            raise LocatedError(stage.location, f"the schedule is illegal here: {message}")

    own = [loop for loop in path if loop.axis in stage.all_axes]
    for axis in stage.all_axes:
        walked = any(loop.axis == axis and loop.kind != "by" for loop in own)
        require(walked, f"no loop walks the axis {axis} down to single indices or a tile")
    for loop in memory_loops(stage, path):
        require(loop in own, f"the loop over {loop.axis} would add each term several times")
        is_shared = loop.threads > 1 and loop.axis in stage.reduced
        require(not is_shared, "threads can share only the innermost loops of a reduction")
        slides = any(ring.stage is stage for ring in halos.rings.values())
        require(not slides, "a window that slides needs the loops of its reduction innermost")
    for kind in ("rows", "lanes"):
        roles = {loop.axis in stage.reduced for loop in own if loop.kind == kind}
        folds_lanes = kind == "lanes" and depth_of(stage) > 1
        require(
            len(roles) <= 1 or folds_lanes, f"the {kind} of a tile must be all reduced or all kept"
        )
    tile = math.prod(loop.step for loop in own if loop.kind in ("rows", "lanes"))
    if row := warp_instruction(stage):  # One call takes so many terms for each of its results.
        tile //= row.depth
    require(tile <= MAX_TILE_ELEMENTS, f"a tile has at most {MAX_TILE_ELEMENTS} elements")
    copies = math.prod(map(_copies, path))
    require(
        copies <= MAX_COPIES,
        f"peeling, tails and unrolling make {copies} copies, of at most {MAX_COPIES}",
    )


def _copies(loop: Loop) -> int:
    lengths = [high - low for low, high in pairwise((0, *loop.peel, extent_of(loop)))]
    tails = [n for n in lengths if n % loop.step != 0 and not expr.is_nonnegative(loop.step - n)]
    each = 0 if loop.kind == "by" or loop.threads > 1 else 1 + len(loop.tails)
    bodies = 1 if loop.unroll == 1 else loop.unroll + 1
    return len(lengths) * bodies + each * len(tails)


def _check_read(producer: Stage, index: Shape, shared: Path, reader: Stage) -> None:
    """Inside a loop that it shares with the producer, a reader has only that iteration's part."""
    at = dict(zip(producer.axes, index, strict=True))
    for loop in shared:
        if loop.axis in producer.reduced:
            raise LocatedError(reader.location, f"this stage reads a sum before {loop.axis} ends")
        if loop.axis in at and expr.as_variable(at[loop.axis]) != loop.axis:
            reason = f"inside the loop over {loop.axis}, this stage cannot read at {at[loop.axis]}"
            raise LocatedError(reader.location, reason)


def _require(condition: object, loop: Loop, message: str) -> None:
    if not condition:
        raise LocatedError(loop.location, f"te.for {loop.axis}: {message}")
