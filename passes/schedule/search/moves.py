"""Small random changes to a schedule. One may leave it illegal: the verifier is the judge."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random

from ....dialects.core.sizes import expr
from ....dialects.te import Loop, Stage
from ....dialects.te.kernel import Path, loops_in, placements
from ...analysis.nests import factors, work
from ..cpu.tiling import Context

_VECTORS = (1, 2, 3, 4, 6, 8)
_ROWS = (2, 3, 4, 6, 8)
_MOST_TILE_ROWS = 14
_MOST_PARALLEL_LOOPS = 3


@dataclass
class Draft:
    """A schedule with its threads and its packing set aside, so that its loops can move."""

    context: Context
    body: list[Loop | Stage]
    packed: dict[Stage, set[int]]
    """The operands of each contraction that are copied."""
    parallel_loops: int
    is_balanced: bool
    random: Random

    def choose_stage(self) -> tuple[Stage, Path]:
        """The more work a stage is, the likelier."""
        placed = list(placements(self.body))
        return self.random.choices(placed, [work(stage) + 1 for stage, _ in placed])[0]

    def choose_loop(self, *kinds: str) -> tuple[Stage, Path, Loop] | None:
        stage, path = self.choose_stage()
        loops = [loop for loop in path if loop.kind in kinds and loop.axis in stage.all_axes]
        return (stage, path, self.random.choice(loops)) if loops else None

    def replace(self, path: Path, loop: Loop, nodes: Sequence[Loop | Stage]) -> None:
        position = path.index(loop)
        body = path[position - 1].body if position else self.body
        body[body.index(loop) : body.index(loop) + 1] = nodes

    def set_step(self, loop: Loop, step: int) -> None:
        """Loops that walk the axis alike follow, and blocks stay whole numbers of steps."""
        old = loop.step
        for other in [each for each in loops_in(self.body) if each.axis == loop.axis]:
            if other is loop or (other.step == old and other.kind != "each"):
                other.step = step
            elif other.kind == "by" and other.step > old:
                other.step = max(round(other.step / step), 1) * step


def _reshape_tile(draft: Draft) -> None:
    """Another tile that about fills the registers. Its sides only gain together."""
    stage, path = draft.choose_stage()
    tile = {loop.kind: loop for loop in path if loop.axis in stage.axes}
    if not factors(stage) or not {"rows", "lanes"} <= tile.keys():
        return _resize_tile(draft)
    vectors = draft.random.choice(_VECTORS[:4])
    fitting = [n for n in range(1, _MOST_TILE_ROWS) if draft.context.target.fits_tile(n, vectors)]
    draft.set_step(tile["lanes"], vectors * draft.context.width(stage))
    draft.set_step(tile["rows"], draft.random.choice(fitting[-2:] or [1]))


def _resize_tile(draft: Draft) -> None:
    if found := draft.choose_loop("rows", "lanes"):
        stage, _, loop = found
        steps = [n * draft.context.width(stage) for n in _VECTORS]
        step = draft.random.choice(steps if loop.kind == "lanes" else _ROWS)
        draft.set_step(loop, min(step, _extent(stage, loop)))


def _toggle_rows(draft: Draft) -> None:
    """Along a reduced axis, rows are more accumulators."""
    if found := draft.choose_loop("each", "rows"):
        _, _, loop = found
        if loop.kind == "rows":
            loop.kind, loop.step = "each", 1
        else:
            draft.set_step(loop, draft.random.choice(_ROWS))
            loop.kind = "rows"


def _transpose_lanes(draft: Draft) -> None:
    """Another axis gets the lanes, and a contraction packs the operand that has it."""
    if found := draft.choose_loop("each", "rows"):
        stage, path, loop = found
        for old in [each for each in path if each.kind == "lanes"]:
            draft.set_step(old, loop.step)
            old.kind = loop.kind
        draft.set_step(loop, draft.random.choice(_VECTORS[:3]) * draft.context.width(stage))
        loop.kind = "lanes"
        draft.packed[stage] = {1 - operand for operand in draft.packed[stage]}


def _add_block(draft: Draft) -> None:
    if found := draft.choose_loop("each", "rows", "lanes"):
        stage, path, loop = found
        first = next(each for each in path if each.axis == loop.axis)
        if loop.axis in stage.axes:
            inner = draft.random.choice(path[: path.index(first) + 1])
            block = Loop(loop.axis, "by", _block_step(draft, stage, first), [inner])
            draft.replace(path, inner, [block])


def _resize_block(draft: Draft) -> None:
    if found := draft.choose_loop("by"):
        stage, path, loop = found
        if inner := [each for each in path[path.index(loop) + 1 :] if each.axis == loop.axis]:
            loop.step = _block_step(draft, stage, inner[0])


def _remove_block(draft: Draft) -> None:
    if found := draft.choose_loop("by"):
        _, path, loop = found
        for inner in loops_in(loop.body):
            inner.peel = loop.peel if inner.axis == loop.axis else inner.peel
        draft.replace(path, loop, loop.body)


def _swap_loops(draft: Draft) -> None:
    stage, path = draft.choose_stage()
    pairs = [
        (outer, inner)
        for outer, inner in pairwise(path)
        if len(outer.body) == 1 and outer.axis != inner.axis
        if (outer.axis in stage.reduced) == (inner.axis in stage.reduced)
    ]
    if pairs:
        outer, inner = draft.random.choice(pairs)
        draft.replace(path, outer, [inner])
        outer.body, inner.body = inner.body, [outer]


def _share_differently(draft: Draft) -> None:
    if draft.parallel_loops and draft.random.getrandbits(1):
        draft.is_balanced = not draft.is_balanced
    else:
        draft.parallel_loops = draft.random.randint(0, _MOST_PARALLEL_LOOPS)


def _toggle_packing(draft: Draft) -> None:
    """For all contractions alike, as the gates of a recurrent cell gain only together."""
    operand = draft.random.getrandbits(1)
    for stage in filter(factors, draft.packed):
        draft.packed[stage] ^= {operand}


def _block_step(draft: Draft, stage: Stage, inner: Loop) -> int:
    """Any number of the inner loop's steps, small as often as large, in even blocks."""
    steps = math.ceil(_extent(stage, inner) / inner.step)
    blocks = max(round(steps ** draft.random.random()), 2)
    return inner.step * math.ceil(steps / blocks)


def _extent(stage: Stage, loop: Loop) -> int:
    return max(expr.hint(stage.all_axes[loop.axis]), 1)


MOVES: dict[Callable[[Draft], None], int] = {
    _reshape_tile: 4,
    _resize_tile: 2,
    _toggle_rows: 1,
    _transpose_lanes: 1,
    _add_block: 2,
    _resize_block: 3,
    _remove_block: 1,
    _swap_loops: 2,
    _share_differently: 2,
    _toggle_packing: 1,
}
"""With how often each is made."""
