"""The rules that make a kernel safe to lower. Any schedule that passes gives the right numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise, takewhile

from ..core.locations import LocatedError
from ..core.sizes import expr
from ..core.sizes.expr import Shape, Size
from .kernel import Kernel, Loop, Path, Stage, placements, visible
from .serial_legality import check_serial_loops
from .thread_legality import check_threads

# Code is written out for each register of a tile, so a tile's size bounds the compile time.
MAX_TILE_ELEMENTS = 4096
# So does the number of times that a stage is written out: once for each peeled range and each tail.
MAX_COPIES = 1024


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
    placed = list(placements(kernel.schedule or []))
    paths = dict(placed)
    for stage in kernel.stages:
        if sum(each is stage for each, _ in placed) != 1:
            raise LocatedError(stage.location, "the schedule must run this stage exactly once")
    check_threads(kernel, paths)
    _check_loops(kernel.schedule or [], ())
    for stage, path in placed:
        _check_stage(stage, path, is_output=bool(kernel.outputs_of(stage)))
    order = {stage: position for position, (stage, _) in enumerate(placed)}
    for producer, reads in kernel.reads().items():
        for reader, load in reads:
            if order[reader] < order[producer]:
                raise LocatedError(reader.location, "this stage runs before one that it reads")
            _check_read(producer, load.index, common_loops(paths[producer], paths[reader]), reader)
            if any(loop.parallel for loop in paths[producer] if loop not in paths[reader]):
                raise LocatedError(reader.location, "this stage reads what other threads compute")
    check_serial_loops(kernel, paths)


def common_loops(*paths: Path) -> Path:
    return tuple(loop for loop in paths[0] if all(loop in path for path in paths[1:]))


def extent_of(loop: Loop) -> Size:
    """The whole extent of the axis that a loop walks."""
    extents = {s.all_axes[loop.axis] for s, _ in placements(loop.body) if loop.axis in s.all_axes}
    _require(len(extents) == 1, loop, f"the stages inside must have one axis called {loop.axis}")
    return extents.pop()


def _check_loops(body: Sequence[Loop | Stage], around: Path) -> None:
    for loop in [node for node in body if isinstance(node, Loop)]:
        extent = extent_of(loop)
        outer = [each for each in visible(around, loop) if each.axis == loop.axis]
        if outer:
            _require(outer[-1].kind == "by", loop, f"a loop further out already walks {loop.axis}")
            _require(
                outer[-1].step % loop.step == 0, loop, "a step must divide the block around it"
            )
            _require(not loop.peel, loop, "only the outermost loop over an axis can be peeled")
            _require(
                not loop.parallel, loop, "only the outermost loop over an axis can be parallel"
            )
        for low, high in pairwise((0, *loop.peel, extent)) if loop.peel else ():
            _require(expr.is_nonnegative(high - low), loop, "the peeled points must rise in range")
        is_outermost = loop.parallel and not around
        _require(
            is_outermost or not loop.balanced, loop, "only the first parallel loop is balanced"
        )
        _require(is_outermost or loop.work is None, loop, "only the first parallel loop has work")
        if loop.tails:
            is_reduced = any(loop.axis in stage.reduced for stage, _ in placements(loop.body))
            _require(not is_reduced, loop, "an accumulator keeps its shape, so it has no tails")
            _require(loop.threads == 1, loop, "a loop with threads has no tails")
        if loop.parallel:
            first = not around or (around[-1].parallel and len(body) == 1)
            _require(first, loop, "parallel loops must be the outermost, each directly in the last")
            later = body[body.index(loop) :]
            is_last = all(isinstance(node, Loop) and node.parallel for node in later)
            _require(
                is_last, loop, "a parallel loop must come last in the schedule, or before others"
            )
        _check_loops(loop.body, (*visible(around, loop), loop))


def _check_stage(stage: Stage, path: Path, is_output: bool) -> None:
    def require(condition: object, message: str) -> None:
        if not condition:
            raise LocatedError(stage.location, f"the schedule is illegal here: {message}")

    own = [loop for loop in path if loop.axis in stage.all_axes]
    for axis in stage.all_axes:
        walked = any(loop.axis == axis and loop.kind != "by" for loop in own)
        require(walked, f"no loop walks the axis {axis} down to single indices or a tile")
    reducing = list(takewhile(lambda loop: loop.axis in stage.reduced, reversed(path)))
    inside = sum(loop.axis in stage.reduced for loop in path)
    require(len(reducing) == inside, "the loops of a reduction must be the innermost")
    require(not any(loop.parallel for loop in reducing), "a reduction cannot be parallel")
    for kind in ("rows", "lanes"):
        roles = {loop.axis in stage.reduced for loop in own if loop.kind == kind}
        require(len(roles) <= 1, f"the {kind} of a tile must be all reduced or all kept")
    tile = expr.fixed(expr.product([loop.step for loop in own if loop.kind in ("rows", "lanes")]))
    require(tile <= MAX_TILE_ELEMENTS, f"a tile has at most {MAX_TILE_ELEMENTS} elements")
    copies = math.prod(map(_copies, path))
    require(
        copies <= MAX_COPIES, f"peeling and tails make {copies} copies, of at most {MAX_COPIES}"
    )
    for loop in path:
        written_once = not (is_output and loop.parallel) or loop.axis in stage.axes
        require(written_once, f"every thread would write this output, as it has no {loop.axis}")


def _copies(loop: Loop) -> int:
    lengths = [high - low for low, high in pairwise((0, *loop.peel, extent_of(loop)))]
    tails = [n for n in lengths if n % loop.step != 0 and not expr.is_nonnegative(loop.step - n)]
    each = 0 if loop.kind == "by" or loop.threads > 1 else 1 + len(loop.tails)
    return len(lengths) + each * len(tails)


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
