"""What a tensor core computes, and how the lanes of a warp share its matrices.

Floats are not rounded to nearest. The products are exact. Every term of a sum, the accumulator
too, is cut toward zero 25 bits below the greatest exponent among the terms. The cut terms are
added exactly, and the sum is cut toward zero to an f32. So 1 + 2**-24 + 2**-24 is the f32 after 1,
but 1 and sixteen terms of 2**-26 give 1.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .rounding import FORMATS, widen
from .types import BITS, TYPES, Array, width

DEPTH_BITS = 256
"""Of each row of A and each column of B, in one instruction."""

_KEPT_BITS = 25
_NO_EXPONENT = -400
"""That of zero. Even with the greatest exponent added, it is below that of any other product."""
_NAN = 0x7FFFFFFF
_PRODUCTS_AT_ONCE = 1 << 16
"""Few enough to stay in a CPU's cache."""


def numbers(bits: Array, type_: str) -> Array:
    """The elements of an operand as contiguous f64, which holds every one exactly."""
    if type_ == "tf32":
        bits = bits & 0xFFFFE000
    return widen(np.ascontiguousarray(bits).view(TYPES[type_]), type_)


def multiply_add(a: Array, b: Array, c: Array, type_: str) -> Array:
    """The bits of `c` plus the sum of `a * b` over their first axis.

    `a` and `b` are `numbers` of the type, and `c` is the bits of f32.
    """
    addend = numbers(c, "f32")
    step = max(1, _PRODUCTS_AT_ONCE // c.size)
    spans = [slice(start, start + step) for start in range(0, len(a), step)]
    greatest, of_a, of_b = _exponents(addend, "f32"), _exponents(a, type_), _exponents(b, type_)
    for span in spans:
        np.maximum(greatest, (of_a[span] + of_b[span]).max(axis=0), out=greatest)
    scale = ((1023 + _KEPT_BITS - greatest).astype(np.int64) << 52).view(np.float64)
    total = np.trunc(addend * scale)
    for span in spans:
        terms = a[span] * b[span]
        terms *= scale
        total += np.trunc(terms, out=terms).sum(axis=0)
    return _cut_to_f32(total / scale)


def _exponents(x: Array, type_: str) -> Array:
    """A subnormal has the exponent of the least normal number."""
    exponents = np.maximum(np.frexp(x)[1].astype(np.int16) - 1, 1 - FORMATS[type_][1])
    exponents[x == 0] = _NO_EXPONENT
    return exponents


def _cut_to_f32(x: Array) -> Array:
    """Unlike IEEE's rounding toward zero, this overflows to infinity."""
    nearest, size = x.astype(np.float32), np.abs(x)
    bits = nearest.view(np.uint32) - ((np.abs(nearest) > size) & (size < 2.0**128))
    bits[x != x] = _NAN
    return bits


# A matrix is made of tiles of 8 rows. In each, lanes 4r to 4r + 3 hold row r, from left to right.
# Below, `registers` is [register][warp][lane].


def operand_from(registers: Array, tiles_down: int, type_: str) -> Array:
    """A as [warp][m][k], or B as [warp][n][k]. Each register is a tile. They go down first."""
    warps = registers.shape[1]
    tiles = registers.view(BITS[width(type_)]).reshape(2, tiles_down, warps, 8, -1)
    return tiles.transpose(2, 1, 3, 0, 4).reshape(warps, 8 * tiles_down, -1)


def accumulators_from(registers: Array) -> Array:
    """As [warp][16][n]. Two registers make a tile of 8 x 8, and the tiles go down first."""
    warps = registers.shape[1]
    tiles = registers.reshape(-1, 2, 2, warps, 8, 4)
    return tiles.transpose(3, 1, 4, 0, 5, 2).reshape(warps, 16, -1)


def accumulators_to(matrices: Array, shape: Sequence[int]) -> list[Array]:
    """The inverse of `accumulators_from`, with each register in that shape."""
    tiles = matrices.reshape(-1, 2, 8, matrices.shape[-1] // 8, 4, 2)
    return list(np.ascontiguousarray(tiles.transpose(3, 1, 5, 0, 2, 4)).reshape(-1, *shape))
