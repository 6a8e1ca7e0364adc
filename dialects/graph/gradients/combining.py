"""The gradients of operations that combine many elements: reductions, running totals, scatters.

Elements that tie for a minimum or a maximum share its cotangent. Products are never divided by a
factor that may be 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core.types.dtypes import DType
from ...core.types.values import broadcast_shapes
from ..base import replaced
from ..builder import Builder, Tensor
from ..composites import positions, widened
from ..control import scan
from .elementwise import SLOPES
from .table import rule_of, zeros_like


@rule_of("reduce")
def reduced(
    b: Builder, g: Tensor, y: Tensor, x: Tensor, combiner: str, axes: Sequence[int], **_: Any
) -> Tensor:
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    g = b.reshape(g, kept)
    if combiner == "add":
        return b.broadcast(g, x.shape)
    if combiner == "mul":
        return g * _product_of_others(x, axes)
    wins, g = b.eq(x, b.reshape(y, kept)), widened(g)
    return b.select(wins, g / b.reduce("add", b.cast(wins, g.dtype), axes, keepdims=True), 0)


def _product_of_others(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Along each axis in turn: all that comes before an element, times all that comes after."""
    b = x.builder
    others = b.constant(1, x.dtype)
    for axis in axes:
        for reverse in (False, True):
            others *= b.cumulative("mul", x, axis, reverse, exclusive=True)
        x = b.reduce("mul", x, [axis], keepdims=True)
    return others


@rule_of("softmax")
def _softmax(b: Builder, g: Tensor, y: Tensor, x: Tensor, axis: int) -> Tensor:
    """The decomposition would also send a cotangent, which comes to 0, through the maximum."""
    g, y = widened(g), widened(y)
    return y * (g - b.reduce("add", g * y, [axis], keepdims=True))


@rule_of("log_softmax")
def _log_softmax(b: Builder, g: Tensor, y: Tensor, x: Tensor, axis: int) -> Tensor:
    g, y = widened(g), widened(y)
    return g - b.exp(y) * b.reduce("add", g, [axis], keepdims=True)


@rule_of("cumulative")
def _cumulative(
    b: Builder,
    g: Tensor,
    y: Tensor,
    x: Tensor,
    combiner: str,
    axis: int,
    reverse: bool = False,
    exclusive: bool = False,
) -> Tensor:
    """But for a sum, it is a scan back through `after = combiner(before, element)`."""
    if combiner == "add":
        return b.cumulative("add", g, axis, not reverse, exclusive)

    def step(inner: Builder, carried: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
        (later,), (own, after, before, element) = carried, slices
        total = later if exclusive else later + own
        earlier, of_element = SLOPES[combiner](inner, total, after, before, element)
        return [earlier + own if exclusive else earlier, of_element]

    order = [axis, *replaced(range(x.rank), axis)]
    totals = [b.cumulative(combiner, x, axis, reverse, each) for each in (False, True)]
    stacks = [b.transpose(widened(each), order) for each in (g, *totals, x)]
    start = b.constant(0, stacks[0].dtype, replaced(x.shape, axis))
    _, stack = scan(b, x.shape[axis], [start], stacks, step, not reverse)
    return b.transpose(stack, [*map(order.index, range(x.rank))])


@rule_of("scatter")
def _scatter(
    b: Builder,
    g: Tensor,
    y: Tensor,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: int,
    combiner: str | None = None,
) -> Any:
    shape = broadcast_shapes([indices.shape, updates.shape])

    def met(whole: Tensor) -> Tensor:
        """For each update, the element that it lands on."""
        covered = b.slice(whole, [0] * x.rank, replaced(shape, axis, x.shape[axis]))
        return b.gather_elements(covered, b.broadcast(indices, shape), axis)

    def combined(start: Tensor, values: Tensor, how: str | None) -> Tensor:
        return b.scatter(start, indices, b.broadcast(b.cast(values, start.dtype), shape), axis, how)

    if combiner == "add":
        return g, None, met(g)
    if combiner is None:  # Only the last update of an element shows.
        turn = positions(b.broadcast(updates, shape), axis)
        last = combined(b.constant(-1, DType.I64, x.shape), turn, None)
        return b.select(last < 0, g, 0), None, b.select(b.eq(met(last), turn), met(g), 0)
    if combiner == "mul":
        is_zero = b.eq(updates, 0)
        factors = b.select(is_zero, 1, updates)
        is_alone = b.eq(met(combined(zeros_like(x), is_zero, "add")), b.cast(is_zero, x.dtype))
        others = b.select(is_alone, met(g * combined(x, factors, "mul")) / factors, 0)
        return combined(g, updates, "mul"), None, others
    stays, wins = b.eq(x, y), b.eq(updates, met(y))
    share = g / combined(b.cast(stays, x.dtype), wins, "add")
    return b.select(stays, share, 0), None, b.select(wins, met(share), 0)
