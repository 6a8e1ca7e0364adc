"""Quantising a tensor in blocks, each with a scale of its own."""

from __future__ import annotations

import numpy as np

from ..core.sizes import expr
from ..core.types.dtypes import DType
from .builder import Tensor
from .composites import widened

# Leaving out -128 makes the range symmetric, so no zero point is needed.
_LARGEST = 127


def quantized_in_blocks(x: Tensor, block: int) -> tuple[Tensor, Tensor]:
    """`x` as i8 of the same shape, and an f32 scale for each `block` elements of its last axis.

    The last axis must be a fixed multiple of `block`. A scale is the block's largest magnitude
    over 127, so `[0.5, -2]` becomes `[32, -127]` and `2 / 127`.
    """
    b, (*rows, depth) = x.builder, x.shape
    blocks = b.reshape(widened(x), [*rows, expr.fixed(depth) // block, block])
    scales = b.reduce("max", b.abs(blocks), [-1]) / _LARGEST
    # The floor keeps the inverse finite for a block of zeros.
    inverses = 1 / b.max(scales, float(np.finfo(np.float32).tiny))
    steps = b.round(blocks * b.reshape(inverses, [*scales.shape, 1]))
    return b.reshape(b.cast(steps, DType.I8), x.shape), scales
