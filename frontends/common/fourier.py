"""Fourier transforms, as matmuls by tables that the graph itself computes.

A signal lies along the last axis but one. The last axis has its real and imaginary parts, or the
real part alone. A length that is open or a large prime takes quadratic time and memory.
"""

from __future__ import annotations

import math

from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Builder, Tensor
from .builder import ImportBuilder

# Up to this length one matmul is faster than two and the twiddles between them.
_MAX_DIRECT_LENGTH = 64

# A length with no factor up to this one is transformed whole.
_MAX_FACTOR = 4096


def transform(x: Tensor, sign: int) -> Tensor:
    """With that sign in the exponent, unscaled. A long one is cut in two (Cooley and Tukey)."""
    b, (*batch, n, parts) = x.builder, x.shape

    def rotations(rows: Size, columns: Size) -> Tensor:
        return b.cast(_rotations(b, rows, columns, n, sign), x.dtype)

    def swapped(y: Tensor) -> Tensor:
        return b.transpose(y, [0, 2, 1, 3])

    if (radix := _radix(n)) is None:
        table = b.slice(swapped(rotations(n, n)), [0] * 4, [n, parts, n, 2])
        product = b.reshape(x, [*batch, n * parts]) @ b.reshape(table, [n * parts, n * 2])
        return b.reshape(product, [*batch, n, 2])
    rest, rows = n // radix, x.spec.size // (n * parts)
    inner = transform(swapped(b.reshape(x, [rows, radix, rest, parts])), sign)
    twiddles = b.split(rotations(rest, radix), [1, 1], 2)
    real, imaginary = (
        part * b.reshape(twiddle, [rest, radix, 2])
        for part, twiddle in zip(b.split(inner, [1, 1], 3), twiddles, strict=True)
    )
    return b.reshape(swapped(transform(swapped(real + imaginary), sign)), [*batch, n, 2])


def from_half(b: ImportBuilder, x: Tensor, n: Size) -> Tensor:
    """For the first half of a real signal's spectrum, one whose inverse has that real part.

    Each frequency but the two ends stands for its mirror image too, and so counts twice.
    """
    half, k = resized(b, x, n // 2 + 1), b.reshape(b.iota(n // 2 + 1), [n // 2 + 1, 1])
    return resized(b, b.select((k > 0) & (k * 2 < b.sizes([n], ())), half * 2, half), n)


def resized(b: ImportBuilder, x: Tensor, n: Size) -> Tensor:
    """Cut, or padded with zeros, to a length of `n`."""
    kept, none = b.assumptions.minimum(x.shape[-2], n), [0] * x.rank
    x = b.slice(x, none, [*x.shape[:-2], kept, x.shape[-1]])
    return x if kept == n else b.pad(x, none, [*none[2:], n - kept, 0])


def _radix(n: Size) -> int | None:
    if not isinstance(n, int) or n <= _MAX_DIRECT_LENGTH:
        return None
    largest = min(math.isqrt(n), _MAX_FACTOR)
    return next((factor for factor in range(largest, 1, -1) if n % factor == 0), None)


def _rotations(b: Builder, rows: Size, columns: Size, n: Size, sign: int) -> Tensor:
    """For each `j` and `k`, the 2x2 matrix that multiplies by `exp(sign * 2πi * j * k / n)`."""
    period = b.sizes([n], ())
    steps = b.rem(b.reshape(b.iota(rows), [rows, 1]) * b.iota(columns), period) * sign
    turns = b.reshape(b.cast(steps, DType.F64) / b.cast(period, DType.F64), [rows, columns, 1, 1])
    return b.cos((turns + b.constant([[0, -0.25], [0.25, 0]], DType.F64)) * math.tau)
