"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from ....dialects.core.sizes import expr
from ....dialects.graph import Tensor
from ....dialects.graph.composites import widened
from ....errors import OpenSizeError
from ...common.images import layers, sampling, transposed
from ...common.images.layers import Window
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
    sizes = fixed_window(weights)
    amounts = 0 if isinstance(padding, str) else padding
    window = window_of(len(sizes), sizes, strides, amounts, dilations)
    if padding == "same":
        low, high = [(n - 1) // 2 for n in window.spans], [n // 2 for n in window.spans]
        window = window._replace(low=low, high=high)
    return batched(x, window, lambda x: layers.convolution(x, weights, bias, window, groups))


@operator("convolution")
def convolution(
    b: AtenBuilder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    strides: Steps,
    padding: Steps,
    dilations: Steps,
    is_transposed: bool,
    output_padding: Steps,
    groups: int,
) -> Tensor:
    if not is_transposed:
        return conv(b, x, weights, bias, strides, padding, dilations, groups)
    window = window_of(weights.rank - 2, fixed_window(weights), strides, padding, dilations)
    extras = _each_axis(weights.rank - 2, output_padding)
    window = window._replace(high=[cut - n for cut, n in zip(window.high, extras, strict=True)])
    return batched(x, window, lambda x: transposed.convolution(x, weights, bias, window, groups))


def fixed_window(weights: Tensor) -> list[int]:
    if expr.symbols(*weights.shape[2:]):
        raise OpenSizeError("a window must have a fixed size")
    return [expr.fixed(size) for size in weights.shape[2:]]


def _max_pool(
    rank: int,
    with_indices: bool,
    b: AtenBuilder,
    x: Tensor,
    sizes: Steps,
    strides: Steps,
    padding: Steps,
    dilations: Steps,
    ceil_mode: bool,
) -> Tensor | list[Tensor]:
    window = window_of(rank, sizes, strides or sizes, padding, dilations)
    pool = partial(layers.max_pool, window=window, ceil_mode=ceil_mode)
    y = batched(x, window, pool)
    if not with_indices:
        return y
    return [y, batched(x, window, lambda x: sampling.places_of_maxima(x, pool(x), window))]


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
    window = window_of(rank, sizes, strides or sizes, padding, 1)
    if divisor:
        return batched(
            widened(x), window, lambda x: layers.sum_pool(x, window, ceil_mode) / divisor
        )
    return batched(x, window, lambda x: layers.average_pool(x, window, ceil_mode, count_padding))


for _rank in (1, 2, 3):
    operator(f"max_pool{_rank}d")(partial(_max_pool, _rank, False))
    operator(f"max_pool{_rank}d_with_indices")(partial(_max_pool, _rank, True))
    operator(f"avg_pool{_rank}d")(partial(_average_pool, _rank))


def window_of(rank: int, sizes: Steps, strides: Steps, padding: Steps, dilations: Steps) -> Window:
    fields = (sizes, strides, dilations, padding, padding)
    return Window(*(_each_axis(rank, steps) for steps in fields))


def _each_axis(rank: int, steps: Steps) -> list[int]:
    listed = [steps] if isinstance(steps, int) else list(steps)
    return listed * rank if len(listed) == 1 else listed


def batched(x: Tensor, window: Window, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a layer to an input that may lack the batch axis."""
    if x.rank == len(window.sizes) + 2:
        return layer(x)
    y = layer(x.builder.reshape(x, (1, *x.shape)))
    return x.builder.reshape(y, y.shape[1:])
