"""NonMaxSuppression: a loop in which each step picks one box for every class of every image."""

from __future__ import annotations

import math
from typing import NamedTuple

from .....dialects.core.types.dtypes import DType
from .....dialects.graph import GatherElementsOp, Tensor
from .....errors import BrazeError
from ....common.control import Outcome, repeat
from ....common.selection import compacted, coordinates, marked_positions, taken
from ...builder import NodeBuilder
from ...table import operator


class _Boxes(NamedTuple):
    top: Tensor
    left: Tensor
    bottom: Tensor
    right: Tensor

    @property
    def area(self) -> Tensor:
        return (self.bottom - self.top) * (self.right - self.left)


@operator("NonMaxSuppression")
def non_max_suppression(
    b: NodeBuilder,
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    """Of equal scores, the first box wins. A box whose score is NaN is never picked."""
    if boxes.rank == scores.rank == 3:
        boxes = b.conform(boxes, (scores.shape[0], scores.shape[2], 4))
    if scores.rank != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise BrazeError(f"the boxes {boxes.spec} do not fit the scores {scores.spec}")
    if limit is None or 0 in scores.shape:
        return b.constant(0, DType.I64, (0, 3))
    passes = (
        b.eq(scores, scores) if score_threshold is None else scores > b.reshape(score_threshold, ())
    )
    # The steps look only at the boxes that pass, which in a detector are a few of thousands.
    counts = b.reduce("add", b.cast(passes, DType.I64), [2], keepdims=True)
    width = b.size_from(b.max(b.reduce("max", counts, [0, 1, 2]), 0))
    candidates = compacted(b, passes, width)
    sides = [b.broadcast(side, scores.shape) for side in _corners(b, boxes, bool(center_point_box))]
    picks = _picks(
        b,
        _Boxes(*[_at(b, side, candidates) for side in sides]),
        _at(b, scores, candidates),
        candidates,
        b.iota(width) < counts,
        limit,
        0.0 if iou_threshold is None else b.reshape(iou_threshold, ()),
    )
    chosen = marked_positions(b, picks >= 0)
    groups = b.slice(coordinates(b, chosen, picks.shape, axis=1), [0, 0], (*chosen.shape, 2))
    indices = taken(b, b.reshape(picks, [picks.spec.size]), chosen)
    return b.concat([groups, b.reshape(indices, (*chosen.shape, 1))], 1)


def _picks(
    b: NodeBuilder,
    boxes: _Boxes,
    scores: Tensor,
    numbers: Tensor,
    alive: Tensor,
    limit: Tensor,
    threshold: Tensor | float,
) -> Tensor:
    """For each image, class and step, the number of the box that is picked, or -1."""
    places = b.iota(width := scores.shape[2])
    last = b.sizes([width - 1], ())

    def any_of(mask: Tensor) -> Tensor:
        return b.reduce("max", b.cast(mask, DType.I32), [0, 1, 2]) > 0

    def step(_: Tensor, states: list[Tensor]) -> Outcome:
        (alive,) = states
        top = b.reduce("max", b.select(alive, scores, -math.inf), [2], keepdims=True)
        first = b.reduce("min", b.select(alive & (scores >= top), places, last + 1), [2], True)
        place = b.min(first, last)
        picked = _Boxes(*[_at(b, side, place) for side in boxes])
        rest = alive & b.ne(places, place) & ~_overlaps(b, picked, boxes, threshold)
        return Outcome(any_of(rest), [rest], [b.select(first <= last, _at(b, numbers, place), -1)])

    picks = repeat(b, limit, any_of(alive), [alive], step)[1]
    return b.transpose(b.reshape(picks, picks.shape[:3]), [1, 2, 0])


def _corners(b: NodeBuilder, boxes: Tensor, is_centered: bool) -> _Boxes:
    """Each as [images, 1, boxes]."""
    first, second, third, fourth = b.split(b.transpose(boxes, [0, 2, 1]), [1] * 4, 1)
    if is_centered:
        return _Boxes(
            second - fourth / 2, first - third / 2, second + fourth / 2, first + third / 2
        )
    return _Boxes(
        b.min(first, third), b.min(second, fourth), b.max(first, third), b.max(second, fourth)
    )


def _overlaps(b: NodeBuilder, one: _Boxes, other: _Boxes, threshold: Tensor | float) -> Tensor:
    height = b.min(one.bottom, other.bottom) - b.max(one.top, other.top)
    width = b.min(one.right, other.right) - b.max(one.left, other.left)
    shared = height * width
    return (height > 0) & (width > 0) & (shared / (one.area + other.area - shared) > threshold)


def _at(b: NodeBuilder, x: Tensor, places: Tensor) -> Tensor:
    return b.build(GatherElementsOp, x, places, axis=2, in_bounds=True)
