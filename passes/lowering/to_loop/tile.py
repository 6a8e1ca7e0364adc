"""The elements of a stage that are computed at once, as rows by lanes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds, unflatten
from ....dialects.core.sizes.expr import Size
from ....dialects.loop import LANE, ROW
from ....dialects.te import Loop, Stage
from ....dialects.te.kernel import Path
from .iteration import Span


def tile_loops(stage: Stage, path: Path, kind: str) -> list[Loop]:
    return [loop for loop in path if loop.kind == kind and loop.axis in stage.all_axes]


class Tile:
    """Each tiled axis has a variable for the place within the tile: `rows` and `lanes` hold them.

    Where the outermost axis of the lanes overhangs, only `active` lanes count. Any other axis that
    overhangs repeats its last index, so that it computes and stores the same element again.
    """

    def __init__(
        self, stage: Stage, path: Path, spans: Mapping[Loop, Span], counters: Mapping[str, Size]
    ) -> None:
        self.rows: dict[str, int] = {}
        self.lanes: dict[str, int] = {}
        self.at: dict[str, Size] = {}
        """The index along each axis of the stage."""
        self.active: Size | None = None
        self.slacks: list[Size] = []
        """A term counts toward the reduction where all of these are at least 0."""
        self.has_runs = False
        """Whether its lanes are interleaved with other threads'."""
        self.open_segments: dict[str, tuple[Size, Size]] = {}
        """The ranges of an open length that peeled axes are in."""
        extents = dict(counters)
        walking = [loop for loop in path if loop.kind != "by" and loop.axis in stage.all_axes]
        for loop in [loop for loop in walking if loop in spans]:
            span, name = spans[loop], f"{loop.kind}_{loop.axis}"
            index = self.at[loop.axis] = span.start
            low, high = span.segment
            if expr.symbols(high - low) and span.segment != (0, stage.all_axes[loop.axis]):
                self.open_segments[loop.axis] = span.segment
            if span.size == 1:
                continue
            (self.rows if loop.kind == "rows" else self.lanes)[name] = extents[name] = span.size
            index = self.at[loop.axis] = span.index_at(expr.variable(name))
            self.has_runs |= loop.kind == "lanes" and 0 < span.run < min(span.size, span.pitch)
            if self.active is not None and loop.kind == "lanes":
                self.active = self.active * span.size
            if not span.overhangs:
                continue
            end = span.segment[1]
            if loop.axis in stage.reduced:
                self.slacks.append(end - 1 - index)
            if list(self.lanes) == [name]:
                self.active = end - span.start
                extents[name] = self.active if isinstance(self.active, int) else span.size
            else:
                self.at[loop.axis] = expr.minimum(index, end - 1)
        self.bounds = Bounds(extents)
        self.shape = (_count(self.rows), _count(self.lanes))

    def place(self, value: Size, *, transposed: bool = False) -> Size:
        """An expression in terms of `row` and `lane`, as loop operations take it."""
        return expr.substitute(value, self._digits(LANE, ROW) if transposed else self._upright)

    @cached_property
    def _upright(self) -> dict[str, Size]:
        return self._digits(ROW, LANE)

    def _digits(self, row: Size, lane: Size) -> dict[str, Size]:
        bindings: dict[str, Size] = {}
        for position, sizes in ((row, self.rows), (lane, self.lanes)):
            bindings.update(zip(sizes, unflatten(position, tuple(sizes.values())), strict=True))
        return bindings

    def run_start(self, offset: Size, width: int) -> Size | None:
        """Where each run of `width` lanes starts, if all are consecutive. `row` counts the runs."""
        rows, runs = self.shape[0], self.shape[1] // width
        bounds = Bounds(self.bounds.extents | {"row": rows, "run": runs, "lane": width})
        lane = expr.variable("run") * width + LANE
        placed = bounds.simplify(expr.substitute(self.place(offset), {"lane": lane}))
        start = expr.substitute(placed, {"lane": 0})
        if width > 1 and placed - start != LANE:
            return None
        return expr.substitute(start, {"row": ROW // runs, "run": ROW % runs})


def _count(sizes: Mapping[str, int]) -> int:
    return expr.fixed(expr.product(sizes.values()))
