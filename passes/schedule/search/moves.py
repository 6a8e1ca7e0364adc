"""Small random changes to a schedule. Each is a few primitives, which may refuse."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from random import Random

from ....dialects import expr
from ....dialects.te import Loop, Stage, loops_in
from ...analysis import factors, work
from .. import Schedule
from ..cpu.tiling import Context

_VECTORS = (1, 2, 3, 4, 6, 8)
_ROWS = (2, 3, 4, 6, 8)
_MOST_TILE_ROWS = 14
_MOST_PARALLEL_LOOPS = 3


@dataclass
class Draft:
    """A schedule with its threads and its packing set aside, so that its loops can move."""

    s: Schedule
    packed: dict[Stage, set[int]]
    """The operands of each contraction that are copied."""
    parallel_loops: int
    is_balanced: bool
    random: Random

    def choose_stage(self) -> Stage:
        """The more work a stage is, the likelier."""
        return self.random.choices(self.s.stages, [work(stage) + 1 for stage in self.s.stages])[0]

    def choose_loop(self, *kinds: str) -> tuple[Stage, Loop] | None:
        stage = self.choose_stage()
        loops = [o for o in self.s.loops(stage) if o.kind in kinds and o.axis in stage.all_axes]
        return (stage, self.random.choice(loops)) if loops else None

    def vectors(self, stage: Stage, counts: tuple[int, ...]) -> int:
        """The lanes of one of these numbers of vectors."""
        return self.random.choice(counts) * Context(self.s).width(stage)

    def retile(self, loop: Loop, kind: str, step: int) -> None:
        """Loops that walk the axis alike follow, and blocks stay whole numbers of steps."""
        s, old = self.s, loop.step
        for other in [each for each in loops_in(s.body()) if each.axis == loop.axis]:
            if other.step == old and other.kind != "each":
                s.resize(other, step)
            elif other.kind == "by" and other.step > old:
                s.resize(other, max(round(other.step / step), 1) * step)
        if kind == "each":
            s.untile(loop)
        else:
            (s.vectorize if kind == "lanes" else s.unroll_and_jam)(loop, step)


def _reshape_tile(draft: Draft) -> None:
    """Another tile that about fills the registers. Its sides only gain together."""
    stage = draft.choose_stage()
    tile = {loop.kind: loop for loop in draft.s.loops(stage) if loop.axis in stage.axes}
    if not factors(stage) or not {"rows", "lanes"} <= tile.keys():
        return _resize_tile(draft)
    vectors = draft.random.choice(_VECTORS[:4])
    fitting = [n for n in range(1, _MOST_TILE_ROWS) if draft.s.target.fits_tile(n, vectors)]
    draft.retile(tile["lanes"], "lanes", draft.vectors(stage, (vectors,)))
    draft.retile(tile["rows"], "rows", draft.random.choice(fitting[-2:] or [1]))


def _resize_tile(draft: Draft) -> None:
    if found := draft.choose_loop("rows", "lanes"):
        stage, loop = found
        is_lanes = loop.kind == "lanes"
        step = draft.vectors(stage, _VECTORS) if is_lanes else draft.random.choice(_ROWS)
        draft.retile(loop, loop.kind, min(step, _extent(stage, loop)))


def _toggle_rows(draft: Draft) -> None:
    """Along a reduced axis, rows are more accumulators."""
    if found := draft.choose_loop("each", "rows"):
        _, loop = found
        if loop.kind == "rows":
            draft.s.untile(loop)
        else:
            draft.retile(loop, "rows", draft.random.choice(_ROWS))


def _transpose_lanes(draft: Draft) -> None:
    """Another axis gets the lanes, and a contraction packs the operand that has it."""
    if found := draft.choose_loop("each", "rows"):
        stage, loop = found
        for old in [each for each in draft.s.loops(stage) if each.kind == "lanes"]:
            draft.retile(old, loop.kind, loop.step)
        draft.retile(loop, "lanes", draft.vectors(stage, _VECTORS[:3]))
        draft.packed[stage] = {1 - operand for operand in draft.packed[stage]}


def _add_block(draft: Draft) -> None:
    if found := draft.choose_loop("each", "rows", "lanes"):
        s, (stage, loop) = draft.s, found
        first = next(each for each in s.loops(stage) if each.axis == loop.axis)
        blocks, _ = s.split(first, _block_step(draft, stage, first))
        movable = [blocks]
        while (outer := s.parent(movable[-1])) and len(outer.body) == 1:
            movable.append(outer)
        s.reorder(*dict.fromkeys([blocks, draft.random.choice(movable)]))


def _resize_block(draft: Draft) -> None:
    if found := draft.choose_loop("by"):
        stage, loop = found
        path = draft.s.loops(stage)
        if inner := [each for each in path[path.index(loop) + 1 :] if each.axis == loop.axis]:
            draft.s.resize(loop, _block_step(draft, stage, inner[0]))


def _remove_block(draft: Draft) -> None:
    if found := draft.choose_loop("by"):
        draft.s.unsplit(found[1])


def _swap_loops(draft: Draft) -> None:
    """Single steps of a reduction stay innermost, where its accumulators are registers."""
    stage = draft.choose_stage()
    pairs = [
        (outer, inner)
        for outer, inner in pairwise(draft.s.loops(stage))
        if len(outer.body) == 1 and outer.axis != inner.axis
        if inner.kind == "by" or (outer.axis in stage.reduced) >= (inner.axis in stage.reduced)
    ]
    if pairs:
        draft.s.reorder(*reversed(draft.random.choice(pairs)))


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
