"""Fourier transforms, as matmuls by tables that the graph itself computes, and mel filters.

A complex tensor has a last axis of two; one of a single element is real.
"""

from __future__ import annotations

import math

from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ...common.builder import checked_axis
from ..builder import NodeBuilder
from ..table import operator
from ..tensors import dtype_of

# Up to this length one matmul is faster than two and the twiddles between them.
_MAX_DIRECT_LENGTH = 64

# A length with no factor up to this one is transformed whole.
_MAX_FACTOR = 4096

# A frequency in mel is proportional to log(1 + hertz / 700).
_MEL_BREAK_HERTZ = 700


@operator("DFT")
def dft(
    b: NodeBuilder,
    x: Tensor,
    length: Tensor | None = None,
    axis: Tensor | int | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Tensor:
    """Limits: a length that is open or a large prime takes quadratic time and memory."""
    _check_signal(x)
    named = b.int_list(axis)[0] if isinstance(axis, Tensor) else -2 if axis is None else axis
    if (along := checked_axis(named, x.rank)) == x.rank - 1:
        raise BrazeError("the last axis holds the real and imaginary parts, and is no signal")
    order = [*(each for each in range(x.rank - 1) if each != along), along, x.rank - 1]
    signal, is_half = b.cast(b.transpose(x, order), DType.F64), inverse and onesided
    n = 2 * (x.shape[along] - 1) if is_half else x.shape[along]
    n = n if length is None else _positive(b, length, "dft_length")
    if is_half:  # each frequency but the two ends stands for its mirror image too
        signal, k = _resized(b, signal, n // 2 + 1), b.reshape(b.iota(n // 2 + 1), [n // 2 + 1, 1])
        signal = b.select((k > 0) & (k * 2 < b.sizes([n], ())), signal * 2, signal)
    y = _transform(b, _resized(b, signal, n), 1 if inverse else -1)
    if inverse:
        y = y / b.cast(b.sizes([n], ()), y.dtype)
    if onesided:
        y = b.slice(y, [0] * y.rank, [*y.shape[:-2], *((n, 1) if inverse else (n // 2 + 1, 2))])
    return b.transpose(b.cast(y, x.dtype), [order.index(each) for each in range(x.rank)])


@operator("STFT")
def stft(
    b: NodeBuilder,
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int,
) -> Tensor:
    if x.rank == 2:  # as PyTorch exports a real signal
        x = b.reshape(x, [*x.shape, 1])
    _check_signal(x)
    step, n = _positive(b, frame_step, "frame_step"), x.shape[-2]
    if frame_length is not None:
        n = _positive(b, frame_length, "frame_length")
    elif window is not None:
        n = window.spec.size
    if isinstance(spare := x.shape[-2] - n, int) and spare < 0:
        raise BrazeError(f"a frame of {n} is longer than the signal {x.spec}")
    b.assumptions.require(spare)
    count = spare // step + 1
    starts = b.reshape(b.iota(count) * b.sizes([step], ()), [count, 1])
    frames = b.cast(b.gather(x, starts + b.iota(n), -2), DType.F64)
    if window is not None:
        frames = frames * b.cast(b.reshape(window, [n, 1]), DType.F64)
    return b.cast(dft(b, frames, inverse=0, onesided=onesided), x.dtype)


@operator("MelWeightMatrix")
def mel_weight_matrix(
    b: NodeBuilder, bands: Tensor, length: Tensor, *scalars: Tensor, output_datatype: int
) -> Tensor:
    count, n = _positive(b, bands, "num_mel_bins"), _positive(b, length, "dft_length")
    rate, lowest, highest = (b.cast(b.reshape(each, ()), DType.F64) for each in scalars)

    def real(size: Size) -> Tensor:
        return b.cast(b.sizes([size], ()), DType.F64)

    low, high = (b.log(each / _MEL_BREAK_HERTZ + 1) for each in (lowest, highest))
    mels = b.cast(b.iota(count + 2), DType.F64) * ((high - low) / real(count + 2)) + low
    edges = b.floor((b.exp(mels) - 1) * _MEL_BREAK_HERTZ * real(n + 1) / rate)
    left, peak, right = (b.slice(edges, [start], [count]) for start in range(3))
    at = b.cast(b.reshape(b.iota(n // 2 + 1), [n // 2 + 1, 1]), DType.F64)
    slope = b.select(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
    return b.cast(b.select(b.eq(at, peak), 1, b.relu(slope)), dtype_of(output_datatype))


def _transform(b: NodeBuilder, x: Tensor, sign: int) -> Tensor:
    """Along the axis before the parts. A long one is cut in two factors (Cooley and Tukey)."""
    *batch, n, parts = x.shape
    if (radix := _radix(n)) is None:
        table = b.transpose(_rotations(b, n, n, n, sign), [0, 2, 1, 3])
        table = b.reshape(b.slice(table, [0] * 4, [n, parts, n, 2]), [n * parts, n * 2])
        return b.reshape(b.reshape(x, [*batch, n * parts]) @ table, [*batch, n, 2])
    rest, rows = n // radix, x.spec.size // (n * parts)

    def swapped(y: Tensor) -> Tensor:
        return b.transpose(y, [0, 2, 1, 3])

    inner = _transform(b, swapped(b.reshape(x, [rows, radix, rest, parts])), sign)
    twiddles = b.split(_rotations(b, rest, radix, n, sign), [1, 1], 2)
    real, imaginary = (
        part * b.reshape(twiddle, [rest, radix, 2])
        for part, twiddle in zip(b.split(inner, [1, 1], 3), twiddles, strict=True)
    )
    return b.reshape(swapped(_transform(b, swapped(real + imaginary), sign)), [*batch, n, 2])


def _radix(n: Size) -> int | None:
    if not isinstance(n, int) or n <= _MAX_DIRECT_LENGTH:
        return None
    largest = min(math.isqrt(n), _MAX_FACTOR)
    return next((factor for factor in range(largest, 1, -1) if n % factor == 0), None)


def _rotations(b: NodeBuilder, rows: Size, columns: Size, n: Size, sign: int) -> Tensor:
    """For each `j` and `k`, the 2x2 matrix that multiplies by `exp(sign * 2πi * j * k / n)`."""
    period = b.sizes([n], ())
    steps = b.rem(b.reshape(b.iota(rows), [rows, 1]) * b.iota(columns), period) * sign
    turns = b.reshape(b.cast(steps, DType.F64) / b.cast(period, DType.F64), [rows, columns, 1, 1])
    return b.cos((turns + b.constant([[0, -0.25], [0.25, 0]], DType.F64)) * math.tau)


def _resized(b: NodeBuilder, x: Tensor, n: Size) -> Tensor:
    """Cut, or padded with zeros, to a length of `n`."""
    kept, none = b.assumptions.minimum(x.shape[-2], n), [0] * x.rank
    x = b.slice(x, none, [*x.shape[:-2], kept, x.shape[-1]])
    return x if kept == n else b.pad(x, none, [*none[2:], n - kept, 0])


def _positive(b: NodeBuilder, x: Tensor, name: str) -> Size:
    (size,) = b.size_list(b.reshape(x, [1]))
    if isinstance(size, int) and size < 1:
        raise BrazeError(f"{name} must be positive, not {size}")
    b.assumptions.require(size - 1)
    return size


def _check_signal(x: Tensor) -> None:
    if x.rank < 2 or x.shape[-1] not in (1, 2):
        raise BrazeError(f"a signal's last axis has one or two parts, unlike that of {x.spec}")
