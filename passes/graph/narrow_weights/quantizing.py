"""The graph operations that turn a matrix of floats into integers and scales.

Each block of a column gets a step: its element of the largest magnitude, with its sign, over the
lowest integer. So in 4 bits `[3, -1, 4]` has the step `4 / -8` and becomes `[-6, 2, -8]`, and all
sixteen levels are in reach. Then the step is fitted to those integers by least squares and rounded
to f16, and the integers are chosen again for it. Each of the two lowers the error. With few
levels, a slightly larger and a slightly smaller step are tried too, and the best fit is kept.

f16 has a narrow range, so the steps are counted in a unit, an f32 for each column, which puts the
column's largest step near the top of that range. A weight is `integer * step * unit`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.base import replaced
from ....dialects.graph.composites import widened
from ...analysis.ranges import Range

# The ranges of llama.cpp's Q8_0 and Q4_0.
INT8, INT4 = Range(-127, 127), Range(-8, 7)

# In units. It leaves room below f16's 65504 for the fit, and 28 powers of two for smaller steps.
_LARGEST_STEP = 2**14
# The steps that are tried, as shares of the first. From this many levels on, they gain nothing.
_TRIED_STEPS, _MANY_LEVELS = (0.92, 1.0, 1.1), 64
# No row is balanced by more than this factor, however unlike the others it is.
_MOST_BALANCE = 4
_TINY = float(np.finfo(np.float32).tiny)


class Rounded(NamedTuple):
    """The quantised axis has become two: the blocks, and the places in a block."""

    integers: Tensor
    steps: Tensor
    """One for each block."""
    units: Tensor
    """One for all the blocks along the axis."""


def quantized(w: Tensor, axis: int, block: int, levels: Range) -> Rounded:
    """A last block that is not whole is filled with zeros."""
    b, w, inside = w.builder, padded(widened(w), axis, block), axis + 1
    blocks = b.reshape(w, replaced(w.shape, axis, w.shape[axis] // block, block))

    def over_block(combiner: str, x: Tensor) -> Tensor:
        return b.reduce(combiner, x, [inside - blocks.rank], keepdims=True)

    def fitted(steps: Tensor) -> tuple[Tensor, Tensor]:
        """The best step for the integers that these give, and how much of the block it explains."""
        integers = clamped(counted_in(steps))
        agreement = over_block("add", scaled * integers)
        best = agreement / b.max(over_block("add", integers * integers), 1)
        return best, best * agreement

    def counted_in(steps: Tensor) -> Tensor:
        return b.round(scaled / b.select(b.eq(steps, 0), 1, steps))

    def clamped(x: Tensor) -> Tensor:
        return b.min(b.max(x, levels.low), levels.high)

    high, low = over_block("max", blocks), over_block("min", blocks)
    steps = b.select(high > -low, high, low) / levels.low
    largest = b.reduce("max", b.abs(steps), [axis], keepdims=True)
    units = b.max(largest / _LARGEST_STEP, _TINY)
    scaled = blocks / units
    if levels.high - levels.low >= _MANY_LEVELS:
        steps, _ = fitted(steps / units)
    else:
        shares = np.array(_TRIED_STEPS, np.float32).reshape(-1, *[1] * blocks.rank)
        tried, merits = fitted(steps / units * b.constant(shares))
        is_worse = merits < b.reduce("max", merits, [0], keepdims=True)
        steps = b.reduce("max", b.select(is_worse, -np.inf, tried), [0])
    steps = b.cast(steps, DType.F16)
    # Clamping the integers, not the floats, lets `Ranges` prove how few bits they need.
    return Rounded(clamped(b.cast(counted_in(widened(steps)), DType.I8)), steps, units)


def balance(w: Tensor) -> Tensor:
    """A factor for each row of a matrix, to divide the row by and to multiply its input by.

    A block's step suits its largest number, so its small ones are rounded coarsely. In a trained
    model, a row of small weights tends to meet large inputs. Moving half of each row's magnitude
    over to its input, on a scale of logarithms, therefore evens out the blocks of both.
    """
    b, magnitudes = w.builder, w.builder.abs(widened(w))
    shares = magnitudes / b.reduce("max", magnitudes, [0], keepdims=True)
    # A column of zeros, or one that is not finite, has no say.
    rows = b.reduce("add", b.select(shares > 0, shares, 0), [1])
    mean = b.reduce("add", rows, [0], keepdims=True) / expr.fixed(w.shape[0])
    factors = b.sqrt(rows / b.max(mean, _TINY))
    return b.min(b.max(factors, 1 / _MOST_BALANCE), _MOST_BALANCE)


def padded(x: Tensor, axis: int, block: int) -> Tensor:
    """With zeros at the end of the axis, up to a multiple of `block`."""
    none, missing = (0,) * x.rank, -expr.fixed(x.shape[axis]) % block
    return x.builder.pad(x, none, replaced(none, axis, missing)) if missing else x
