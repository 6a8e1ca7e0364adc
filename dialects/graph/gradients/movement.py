"""The gradients of operations that move elements: each cotangent goes back to where it was read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core.sizes import expr
from ...core.sizes.expr import Shape, Size
from ..base import replaced
from ..builder import Builder, Tensor
from ..composites import flipped
from .table import rule_of, zeros_like

rule_of("reshape")(lambda b, g, y, x, shape: b.reshape(g, x.shape))
rule_of("broadcast")(lambda b, g, y, x, shape: g)
rule_of("transpose")(lambda b, g, y, x, perm: b.transpose(g, [*map(perm.index, range(x.rank))]))
rule_of("split")(lambda b, gs, ys, x, axis, sizes: b.concat(gs, axis))
rule_of("concat")(lambda b, g, y, *xs, axis: b.split(g, [x.shape[axis] for x in xs], axis))


@rule_of("pad")
def _pad(b: Builder, g: Tensor, y: Tensor, x: Tensor, fill: Tensor, low: Shape, high: Shape) -> Any:
    return b.slice(g, low, x.shape), b.select(
        b.pad(b.constant(False, shape=x.shape), low, high, 1), g, 0
    )


@rule_of("slice")
def _slice(
    b: Builder, g: Tensor, y: Tensor, x: Tensor, starts: Shape, steps: Sequence[int], shape: Shape
) -> Tensor:
    """With `start = 1` and `step = 2`, `[p, q]` becomes `[p, 0, q, 0]`, then `[0, p, 0, q, 0]`."""
    g = flipped(g, [axis for axis, step in enumerate(steps) if step < 0])
    low: list[Size] = []
    for axis, (start, step, count) in enumerate(zip(starts, steps, shape, strict=True)):
        low.append(expr.maximum(start + (count - 1) * min(step, 0), 0))
        if abs(step) > 1 and count != 1:
            apart = b.reshape(g, replaced(g.shape, axis, count, 1))
            spaced = resized(apart, replaced(apart.shape, axis + 1, abs(step)))
            g = b.reshape(spaced, replaced(g.shape, axis, count * abs(step)))
    return resized(g, x.shape, low)


@rule_of("view")
def _view(
    b: Builder, g: Tensor, y: Tensor, x: Tensor, offset: Size, strides: Shape, shape: Shape
) -> Tensor:
    at = b.sizes([offset], ())
    for size, stride in zip(shape, strides, strict=True):
        at = b.reshape(at, (*at.shape, 1)) + b.iota(size) * b.sizes([stride], ())
    return b.reshape(_gather(b, g, y, b.reshape(x, [x.spec.size]), at, 0)[0], x.shape)


@rule_of("gather")
def _gather(b: Builder, g: Tensor, y: Tensor, x: Tensor, at: Tensor, axis: int, **_: Any) -> Any:
    indices = b.reshape(at, replaced([1] * x.rank, axis, at.spec.size))
    rows = b.reshape(g, replaced(x.shape, axis, at.spec.size))
    return b.scatter(zeros_like(x), indices, rows, axis, "add"), None


@rule_of("gather_elements")
def _picked(b: Builder, g: Tensor, y: Tensor, x: Tensor, at: Tensor, axis: int, **_: Any) -> Any:
    return b.scatter(zeros_like(x), at, g, axis, "add"), None


@rule_of("sort")
def _sort(b: Builder, gs: list[Tensor], ys: list[Tensor], x: Tensor, axis: int, **_: Any) -> Tensor:
    return b.scatter(zeros_like(x), ys[1], gs[0], axis)


@rule_of("update_slice")
def _update_slice(
    b: Builder,
    g: Tensor,
    y: Tensor,
    x: Tensor,
    update: Tensor,
    *positions: Tensor,
    starts: Shape,
    axes: Sequence[int] = (),
) -> list[Tensor | None]:
    box, at = g, list[Any](starts)
    for axis, position in zip(axes, positions, strict=True):
        at[axis] = position + b.sizes([starts[axis]], ())
        box = b.gather(box, b.iota(update.shape[axis]) + at[axis], axis)
    box = b.slice(box, [0 if axis in axes else at[axis] for axis in range(x.rank)], update.shape)
    return [b.update_slice(g, zeros_like(update), at), box, *[None] * len(positions)]


def resized(x: Tensor, shape: Shape, low: Sequence[Size] = ()) -> Tensor:
    """With `low` zeros in front, and at the end either cut to `shape` or filled with zeros.

    A negative `low` cuts the front instead.
    """
    b, low = x.builder, low or [0] * x.rank
    high = [expr.maximum(n - own - at, 0) for n, own, at in zip(shape, x.shape, low, strict=True)]
    starts = [max(-at, 0) if isinstance(at, int) else 0 for at in low]
    low = [at + start for at, start in zip(low, starts, strict=True)]
    x = b.pad(x, low, high) if any(each != 0 for each in (*low, *high)) else x
    return x if x.shape == shape else b.slice(x, starts, shape)
