"""Fourier transforms and mel filters.

A complex tensor has a last axis of two; one of a single element is real.
"""

from __future__ import annotations

from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ...common import fourier
from ...common.builder import checked_axis
from ..builder import NodeBuilder
from ..table import operator
from ..tensors import dtype_of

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
    signal = fourier.from_half(b, signal, n) if is_half else fourier.resized(b, signal, n)
    y = fourier.transform(signal, 1 if inverse else -1)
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


def _positive(b: NodeBuilder, x: Tensor, name: str) -> Size:
    (size,) = b.size_list(b.reshape(x, [1]))
    if isinstance(size, int) and size < 1:
        raise BrazeError(f"{name} must be positive, not {size}")
    b.assumptions.require(size - 1)
    return size


def _check_signal(x: Tensor) -> None:
    if x.rank < 2 or x.shape[-1] not in (1, 2):
        raise BrazeError(f"a signal's last axis has one or two parts, unlike that of {x.spec}")
