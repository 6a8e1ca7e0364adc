"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from ....dialects import expr
from ....dialects.expr import Size
from ....dialects.graph import Tensor
from ....dialects.graph.composites import mean, widened
from ....errors import BrazeError
from ... import layers
from ...layers import Window
from ..builder import AtenBuilder
from ..table import operator

Steps: TypeAlias = int | Sequence[int]
"""One number for each axis of space, or one for all of them."""


@operator("conv1d", "conv2d", "conv3d")
def conv(
    b: AtenBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    strides: Steps,
    padding: Steps | str,
    dilations: Steps,
    groups: int,
) -> Tensor:
    if expr.symbols(*weights.shape[2:]):
        raise BrazeError("a window must have a fixed size; give the inputs' shapes")
    sizes = [expr.hint(size) for size in weights.shape[2:]]
    amounts = 0 if isinstance(padding, str) else padding
    window = _window(len(sizes), sizes, strides, amounts, dilations)
    if padding == "same":
        low, high = [(n - 1) // 2 for n in window.spans], [n // 2 for n in window.spans]
        window = window._replace(low=low, high=high)
    return _batched(x, window, lambda x: layers.convolution(x, weights, bias, window, groups))


@operator("convolution")
def convolution(b: AtenBuilder, *arguments: Any) -> Tensor:
    *common, transposed, _output_padding, groups = arguments
    if transposed:
        raise BrazeError("a transposed convolution is not supported")
    return conv(b, *common, groups=groups)


def _max_pool(
    rank: int,
    b: AtenBuilder,
    x: Tensor,
    sizes: Steps,
    strides: Steps,
    padding: Steps,
    dilations: Steps,
    ceil_mode: bool,
) -> Tensor:
    window = _window(rank, sizes, strides or sizes, padding, dilations)
    return _batched(x, window, lambda x: layers.max_pool(x, window, ceil_mode))


def _max_pool_with_indices(rank: int, b: AtenBuilder, *arguments: Any) -> list[Tensor | None]:
    return [_max_pool(rank, b, *arguments), None]


def _average_pool(
    rank: int,
    b: AtenBuilder,
    x: Tensor,
    sizes: Steps,
    strides: Steps,
    padding: Steps,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Tensor:
    window = _window(rank, sizes, strides or sizes, padding, 1)
    if divisor:
        return _batched(
            widened(x), window, lambda x: layers.sum_pool(x, window, ceil_mode) / divisor
        )
    return _batched(x, window, lambda x: layers.average_pool(x, window, ceil_mode, count_padding))


def _adaptive_average_pool(rank: int, b: AtenBuilder, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    if set(b.shape[-rank:]) != {1}:
        return NotImplemented
    return mean(widened(x), range(x.rank - rank, x.rank))


for _rank in (1, 2, 3):
    operator(f"max_pool{_rank}d")(partial(_max_pool, _rank))
    operator(f"max_pool{_rank}d_with_indices")(partial(_max_pool_with_indices, _rank))
    operator(f"avg_pool{_rank}d")(partial(_average_pool, _rank))
    operator(f"adaptive_avg_pool{_rank}d")(partial(_adaptive_average_pool, _rank))


def _window(rank: int, sizes: Steps, strides: Steps, padding: Steps, dilations: Steps) -> Window:
    def each_axis(steps: Steps) -> list[int]:
        listed = [steps] if isinstance(steps, int) else list(steps)
        return listed * rank if len(listed) == 1 else listed

    return Window(*map(each_axis, (sizes, strides, dilations, padding, padding)))


def _batched(x: Tensor, window: Window, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a layer to an input that may lack the batch axis."""
    if x.rank == len(window.sizes) + 2:
        return layer(x)
    y = layer(x.builder.reshape(x, (1, *x.shape)))
    return x.builder.reshape(y, y.shape[1:])
