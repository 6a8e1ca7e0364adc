"""Adaptive pools, which are told how many windows to make. Any size may be open.

Of `m` windows over `n` elements, number `i` reaches from `floor(i * n / m)` to just before
`ceil((i + 1) * n / m)`. Their widths differ, so each is gathered at the greatest width.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.composites import mean, widened
from ...common.arithmetic import number
from ...common.images import layers
from ...common.movement import along
from ...common.selection import taken
from ..adjoints import transposed
from ..builder import AtenBuilder
from ..table import operator


def _average_pool(rank: int, b: AtenBuilder, x: Tensor, sizes: Sequence[Size] = ()) -> Tensor:
    x, axes = widened(x), range(x.rank - rank, x.rank)
    if set(b.shape[-rank:]) == {1}:
        return mean(x, axes)
    if window := _even_window(b, x, rank):
        images = b.reshape(x, (1, *x.shape)[-rank - 2 :])
        return b.reshape(layers.average_pool(images, window), b.shape)
    for axis in axes:
        at, is_own = _windows(b, x.shape[axis], b.shape[axis])
        is_own = along(is_own, axis, x.rank + 1)
        total = b.reduce("add", b.select(is_own, taken(b, x, at, axis), 0), [axis + 1])
        x = total / b.reduce("add", b.cast(is_own, x.dtype), [1])
    return x


def _average_pool_backward(rank: int, b: AtenBuilder, g: Tensor, x: Tensor) -> Tensor:
    return transposed(b, g, partial(_average_pool, rank, b), x.shape)


def _max_pool(rank: int, b: AtenBuilder, x: Tensor, sizes: Sequence[Size]) -> list[Tensor]:
    """With the place in the flattened space of a window's first maximum, or of its last NaN."""
    patches, index, first = x, b.constant(0, DType.I64), x.rank - rank
    for n, (size, count) in enumerate(zip(x.shape[first:], b.shape[first:], strict=True)):
        at, _ = _windows(b, size, count)
        patches = taken(b, patches, at, first + 2 * n)
        index = index * number(b, size) + along(at, 2 * n, 2 * rank)
    taps = range(first + 1, patches.rank, 2)
    peaks = b.reduce("max", patches, taps, keepdims=True)
    beyond = number(b, expr.product(x.shape[first:]))
    of_peak = b.reduce("min", b.select(b.eq(patches, peaks), index, beyond), taps)
    of_nan = b.reduce("max", b.select(b.ne(patches, patches), index, -1), taps)
    return [b.reshape(peaks, b.shape), b.select(of_nan < 0, of_peak, of_nan)]


def _max_pool_backward(rank: int, b: AtenBuilder, g: Tensor, x: Tensor, at: Tensor) -> Tensor:
    return _put_back(rank, b, widened(g), at, "add")


def _max_unpool(rank: int, b: AtenBuilder, x: Tensor, at: Tensor, *sizes: object) -> Tensor:
    return _put_back(rank, b, x, at, None)


for _rank in (1, 2, 3):
    operator(f"adaptive_avg_pool{_rank}d")(partial(_average_pool, _rank))
    operator(f"adaptive_max_pool{_rank}d")(partial(_max_pool, _rank))
for _rank in (2, 3):
    operator(f"_adaptive_avg_pool{_rank}d")(partial(_average_pool, _rank))
    operator(f"_adaptive_avg_pool{_rank}d_backward")(partial(_average_pool_backward, _rank))
    operator(f"adaptive_max_pool{_rank}d_backward")(partial(_max_pool_backward, _rank))
    operator(f"max_unpool{_rank}d")(partial(_max_unpool, _rank))


def _even_window(b: AtenBuilder, x: Tensor, rank: int) -> layers.Window | None:
    """The window of an ordinary pool that does the same, if there is one."""
    pairs = list(zip(x.shape[-rank:], b.shape[-rank:], strict=True))
    if expr.symbols(*x.shape[-rank:], *b.shape[-rank:]) or any(not m or n % m for n, m in pairs):
        return None
    widths = [expr.fixed(n // m) for n, m in pairs]
    return layers.Window(widths, widths, [1] * rank, [0] * rank, [0] * rank)


def _windows(b: AtenBuilder, size: Size, count: Size) -> tuple[Tensor, Tensor]:
    """Each window's positions, where a narrow one repeats its last, and which are no repeats."""
    divisor = expr.maximum(count, 1)
    is_even = size % divisor == 0
    width = expr.minimum(expr.ceildiv(size, divisor) + (0 if is_even else 1), size)
    i, n, m = along(b.iota(count), 0, 2), number(b, size), number(b, divisor)
    at, last = i * n / m + b.iota(width), ((i + 1) * n - 1) / m
    return b.min(at, last), at <= last


def _put_back(rank: int, b: AtenBuilder, x: Tensor, at: Tensor, combiner: str | None) -> Tensor:
    """Zeros, with each element of `x` at its place in its channel's flattened space."""

    def flat(shape: Sequence[Size]) -> tuple[Size, Size]:
        return expr.product(shape[:-rank]), expr.product(shape[-rank:])

    at, x = b.reshape(at, flat(x.shape)), b.reshape(x, flat(x.shape))
    return b.reshape(b.scatter(b.constant(0, x.dtype, flat(b.shape)), at, x, 1, combiner), b.shape)
