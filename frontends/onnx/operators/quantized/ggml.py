"""DequantizePacked: weights in the block formats of GGUF files.

A decoder gets the fields of all blocks, each as i32 bytes of shape `[blocks, bytes]`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .....dialects.core.types.dtypes import DType
from .....dialects.core.types.literal import Array
from .....dialects.graph import DequantizeOp, Tensor
from .....errors import BrazeError
from ...builder import NodeBuilder
from ...table import operator
from ...tensors import dtype_of

_NONLINEAR_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_DOUBLED_FLOAT4 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


@operator("DequantizePacked")
def dequantize_packed(
    b: NodeBuilder, x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int
) -> Tensor:
    """Limits: Only q4_0, q4_1, q5_0, q5_1, q8_0, q8_1, q2_k to q6_k, iq4_nl, iq4_xs and mxfp4."""
    if format not in _FORMATS:
        raise BrazeError(f"the format {format!r} is not one of {', '.join(_FORMATS)}")
    elements, fields, decode = _FORMATS[format]
    if not shape or min(shape) < 0 or shape[-1] % elements:
        raise BrazeError(f"the shape {list(shape)} must end in a multiple of {elements}")
    blocks = math.prod(shape) // elements
    length = blocks * sum(fields)
    if (x := b.conform(x, [length])).shape != (length,) or x.dtype is not DType.U8:
        raise BrazeError(f"expected {length} bytes, not {x.spec}")
    data = b.cast(b.reshape(x, [blocks, sum(fields)]), DType.I32)
    return b.cast(b.reshape(decode(*b.split(data, fields, 1)), shape), dtype_of(output_dtype))


def _lookup(table: Sequence[float] | Array, codes: Tensor, dtype: DType = DType.F32) -> Tensor:
    return codes.builder.gather(codes.builder.constant(table, dtype), codes)


def _levels(table: Sequence[int], field: Tensor) -> Tensor:
    return _lookup(table, _nibbles(field), DType.I8)


def _half(field: Tensor) -> Tensor:
    """The f16 that two bytes hold."""
    low, high = field.builder.split(field, [1, 1], 1)
    return _lookup(np.arange(1 << 16, dtype=np.uint16).view(np.float16), high * 256 + low)


def _real(x: Tensor) -> Tensor:
    return x.builder.cast(x, DType.F32)


def _signed(field: Tensor) -> Tensor:
    return (field ^ 128) - 128


def _codes(field: Tensor, bits: int, run: int) -> Tensor:
    """Each run of bytes gives the lowest bits of all its bytes, then the next bits, and so on."""
    b, (blocks, length) = field.builder, field.shape
    shifts = b.constant(np.arange(0, 8, bits).reshape(-1, 1), DType.I32)
    codes = b.shr(b.reshape(field, [blocks, length // run, 1, run]), shifts) & (1 << bits) - 1
    return b.reshape(codes, [blocks, length * (8 // bits)])


def _nibbles(low: Tensor, fifth_bits: Tensor | None = None) -> Tensor:
    return _codes(low, 4, 16) + (0 if fifth_bits is None else _codes(fifth_bits, 1, 1) * 16)


def _scaled(codes: Tensor, scales: Tensor, offsets: Tensor | None = None) -> Tensor:
    """A block is cut into as many equal parts as it has scales."""
    b, (blocks, parts) = codes.builder, scales.shape
    codes = b.reshape(b.cast(codes, DType.I8), [blocks, parts, codes.shape[1] // parts])
    values = b.build(DequantizeOp, codes, b.reshape(scales, [blocks, parts, 1]))
    return values if offsets is None else values + b.reshape(offsets, [blocks, parts, 1])


def _with_six_bit_scales(codes: Tensor, unit: Tensor, floor: Tensor, packed: Tensor) -> Tensor:
    """Eight scales and eight minima. The last four of each borrow the top bits of the first."""
    b = codes.builder
    scales, minima, rest = b.split(packed, [4, 4, 4], 1)
    scales = b.concat([scales & 63, (rest & 15) + b.shr(scales, 6) * 16], 1)
    minima = b.concat([minima & 63, b.shr(rest, 4) + b.shr(minima, 6) * 16], 1)
    return _scaled(codes, _half(unit) * _real(scales), -_half(floor) * _real(minima))


def _q2_k(scales: Tensor, codes: Tensor, unit: Tensor, floor: Tensor) -> Tensor:
    offsets = -_half(floor) * _real(scales.builder.shr(scales, 4))
    return _scaled(_codes(codes, 2, 32), _half(unit) * _real(scales & 15), offsets)


def _q3_k(high: Tensor, low: Tensor, low_scale: Tensor, high_scale: Tensor, unit: Tensor) -> Tensor:
    scales = _codes(low_scale, 4, 8) + _codes(high_scale, 2, 4) * 16 - 32
    return _scaled(_codes(low, 2, 32) + _codes(high, 1, 32) * 4 - 4, _half(unit) * _real(scales))


def _q4_k(unit: Tensor, floor: Tensor, scales: Tensor, codes: Tensor) -> Tensor:
    return _with_six_bit_scales(_codes(codes, 4, 32), unit, floor, scales)


def _q5_k(unit: Tensor, floor: Tensor, scales: Tensor, high: Tensor, low: Tensor) -> Tensor:
    return _with_six_bit_scales(_codes(low, 4, 32) + _codes(high, 1, 32) * 16, unit, floor, scales)


def _q6_k(low: Tensor, high: Tensor, scales: Tensor, unit: Tensor) -> Tensor:
    codes = _codes(low, 4, 64) + _codes(high, 2, 32) * 16 - 32
    return _scaled(codes, _half(unit) * _real(_signed(scales)))


def _iq4_xs(unit: Tensor, high_scale: Tensor, low_scale: Tensor, codes: Tensor) -> Tensor:
    scales = _codes(low_scale, 4, 1) + _codes(high_scale, 2, 1) * 16 - 32
    return _scaled(_levels(_NONLINEAR_LEVELS, codes), _half(unit) * _real(scales))


def _mxfp4(exponent: Tensor, codes: Tensor) -> Tensor:
    powers = [2.0 ** (biased - 128) for biased in range(256)]
    return _scaled(_levels(_DOUBLED_FLOAT4, codes), _lookup(powers, exponent))


class _Format(NamedTuple):
    elements: int
    """The number of elements in a block."""
    fields: tuple[int, ...]
    """The bytes of each field of a block."""
    decode: Callable[..., Tensor]


# fmt: off
_FORMATS = {
    "gguf:q4_0": _Format(32, (2, 16), lambda d, q: _scaled(_nibbles(q) - 8, _half(d))),
    "gguf:q4_1": _Format(32, (2, 2, 16), lambda d, m, q: _scaled(_nibbles(q), _half(d), _half(m))),
    "gguf:q5_0": _Format(32, (2, 4, 16), lambda d, h, q: _scaled(_nibbles(q, h) - 16, _half(d))),
    "gguf:q5_1": _Format(32, (2, 2, 4, 16),
                         lambda d, m, h, q: _scaled(_nibbles(q, h), _half(d), _half(m))),
    "gguf:q8_0": _Format(32, (2, 32), lambda d, q: _scaled(_signed(q), _half(d))),
    "gguf:q8_1": _Format(32, (2, 2, 32), lambda d, _, q: _scaled(_signed(q), _half(d))),
    "gguf:q2_k": _Format(256, (16, 64, 2, 2), _q2_k),
    "gguf:q3_k": _Format(256, (32, 64, 8, 4, 2), _q3_k),
    "gguf:q4_k": _Format(256, (2, 2, 12, 128), _q4_k),
    "gguf:q5_k": _Format(256, (2, 2, 12, 32, 128), _q5_k),
    "gguf:q6_k": _Format(256, (128, 64, 16, 2), _q6_k),
    "gguf:iq4_nl": _Format(32, (2, 16),
                           lambda d, q: _scaled(_levels(_NONLINEAR_LEVELS, q), _half(d))),
    "gguf:iq4_xs": _Format(256, (2, 2, 4, 128), _iq4_xs),
    "gguf:mxfp4": _Format(32, (1, 16), _mxfp4),
}
# fmt: on
