"""Pad, with a constant or with the tensor's own elements."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import Tensor
from ....dialects.graph.base import replaced
from ....errors import BrazeError
from ..builder import Integers, NodeBuilder
from ..table import operator


@operator("Pad")
def pad(
    b: NodeBuilder,
    x: Tensor,
    pads: Integers,
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    *,
    mode: str,
) -> Tensor:
    """A negative pad crops. The other modes repeat only what is left."""
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise BrazeError(f"the mode is constant, edge, reflect or wrap, not {mode!r}")
    chosen, amounts = b.axes(range(x.rank) if axes is None else axes, x.rank), b.size_list(pads)
    if len(amounts) != 2 * len(chosen):
        raise BrazeError(f"expected {2 * len(chosen)} pads, not {len(amounts)}")
    low: list[Size] = [0] * x.rank
    high = low.copy()
    for position, axis in enumerate(chosen):
        low[axis], high[axis] = amounts[position :: len(chosen)]
    shape = [expr.total(sizes) for sizes in zip(low, x.shape, high, strict=True)]
    for size in shape:
        b.assumptions.require(size)

    def at_least_0(sizes: Sequence[Size]) -> list[Size]:
        return [b.assumptions.maximum(size, 0) for size in sizes]

    before, after, starts = at_least_0(low), at_least_0(high), at_least_0([-size for size in low])
    if mode == "constant":
        fill = b.reshape(value, ()) if isinstance(value, Tensor) else value or 0
        return b.slice(b.pad(x, before, after, fill), starts, shape)
    kept = [size - first - last for size, first, last in zip(shape, before, after, strict=True)]
    x = b.slice(x, starts, b.extents(b.sizes(kept)))
    for axis in chosen:
        if before[axis] != 0 or after[axis] != 0:
            x = _extended(b, x, axis, before[axis], after[axis], mode)
    return x


def _extended(b: NodeBuilder, x: Tensor, axis: int, low: Size, high: Size, mode: str) -> Tensor:
    size = x.shape[axis]
    if size == 0:
        raise BrazeError(f"axis {axis} of {x.spec} has nothing to pad with")
    b.assumptions.require(size - 1)

    def part(start: Size, count: Size, step: int = 1) -> Tensor:
        starts, steps = replaced([0] * x.rank, axis, start), replaced([1] * x.rank, axis, step)
        return b.slice(x, starts, replaced(x.shape, axis, count), steps)

    if mode == "edge":
        first, last = (
            b.broadcast(part(start, 1), replaced(x.shape, axis, count))
            for start, count in ((0, low), (size - 1, high))
        )
    elif not all(
        isinstance(size - n, int) and expr.is_nonnegative(size - n - 1) for n in (low, high)
    ):
        return b.gather(x, _periodic(b, size, low, high, mode), axis)
    elif mode == "reflect":
        first, last = part(low, low, -1), part(size - 2, high, -1)
    else:
        first, last = part(size - low, low), part(0, high)
    return b.concat([first, x, last], axis)


def _periodic(b: NodeBuilder, size: Size, low: Size, high: Size, mode: str) -> Tensor:
    """The source of each position, for padding that may be longer than the axis."""
    period = b.sizes([size if mode == "wrap" else expr.maximum(2 * size - 2, 1)], ())
    phase = b.rem(b.iota(low + size + high) - b.sizes([low], ()), period)
    phase = b.select(phase < 0, phase + period, phase)
    return phase if mode == "wrap" else b.min(phase, period - phase)
