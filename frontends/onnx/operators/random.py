"""Random numbers. A model keeps no state, so each is a hash of the seed, its node and its place."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import ArgMaxOp, Tensor
from ....dialects.graph.composites import widened
from ....errors import BrazeError
from ...common.failures import Refusal
from ..builder import NodeBuilder
from ..table import operator
from ..tensors import dtype_of

RANDOM = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)

# SplitMix64, of Steele, Lea and Flood: a counter's step, and the rounds that scramble it.
_STEP = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31

# The random bits in a fraction. With a half added, f32 still holds them, so none is 0 or 1.
_FRACTION_BITS = 23


def _scrambled(b: NodeBuilder, x: Tensor) -> Tensor:
    for shift, factor in _ROUNDS:
        x = (x ^ b.shr(x, shift)) * factor
    return x ^ b.shr(x, _LAST_SHIFT)


def _random_bits(b: NodeBuilder, shape: Sequence[Size], seed: float | None) -> Tensor:
    """Nodes with the same `seed` draw the same numbers, and all others differ."""
    if b.is_in_loop:
        raise Refusal("random numbers cannot be drawn in the body of a loop")
    stream = next(b.streams) if seed is None else ~struct.unpack("<I", struct.pack("<f", seed))[0]
    key = b.constant(0, DType.U64) if b.seed is None else b.cast(b.seed, DType.U64)
    key = _scrambled(b, _scrambled(b, key + _STEP) + stream % 2**64)
    counter = b.cast(b.iota(expr.product(shape)), DType.U64)
    return b.reshape(_scrambled(b, counter * _STEP + key), shape)


def _fractions(b: NodeBuilder, bits: Tensor, part: int = 0) -> Tensor:
    """Uniform between 0 and 1. Parts 0 and 1 of the same bits are independent."""
    whole = b.cast(b.shr(bits, 32 * part) & (2**_FRACTION_BITS - 1), DType.I32)
    return (b.cast(whole, DType.F32) + 0.5) * 2.0**-_FRACTION_BITS


def _scaled(b: NodeBuilder, x: Tensor, scale: float, shift: float, dtype: DType) -> Tensor:
    if not dtype.is_float:
        raise BrazeError(f"it draws floats, not {dtype}")
    wide = b.cast(x, dtype) if dtype is DType.F64 else x
    return b.cast(wide * scale + shift, dtype)


def _uniform(
    b: NodeBuilder,
    shape: Sequence[Size],
    dtype: DType,
    *,
    low: float,
    high: float,
    seed: float | None = None,
) -> Tensor:
    return _scaled(b, _fractions(b, _random_bits(b, shape, seed)), high - low, low, dtype)


def _normal(
    b: NodeBuilder,
    shape: Sequence[Size],
    dtype: DType,
    *,
    mean: float,
    scale: float,
    seed: float | None = None,
) -> Tensor:
    """By the method of Box and Muller."""
    bits = _random_bits(b, shape, seed)
    radius = b.sqrt(b.log(_fractions(b, bits)) * -2)
    return _scaled(b, radius * b.cos(_fractions(b, bits, 1) * math.tau), scale, mean, dtype)


def _of_shape(
    draw: Callable[..., Tensor], b: NodeBuilder, *, shape: Sequence[int], dtype: int, **rest: Any
) -> Tensor:
    return draw(b, b.extents(shape), dtype_of(dtype), **rest)


def _like(
    draw: Callable[..., Tensor], b: NodeBuilder, x: Tensor, *, dtype: int = 0, **rest: Any
) -> Tensor:
    return draw(b, x.shape, dtype_of(dtype) if dtype else x.dtype, **rest)


operator("RandomUniform")(partial(_of_shape, _uniform))
operator("RandomUniformLike")(partial(_like, _uniform))
operator("RandomNormal")(partial(_of_shape, _normal))
operator("RandomNormalLike")(partial(_like, _normal))


@operator("Bernoulli")
def bernoulli(
    b: NodeBuilder, chance: Tensor, *, dtype: int = 0, seed: float | None = None
) -> Tensor:
    fractions = _fractions(b, _random_bits(b, chance.shape, seed))
    is_hit = fractions < b.cast(chance, fractions.dtype)
    return b.cast(is_hit, dtype_of(dtype) if dtype else chance.dtype)


@operator("Multinomial")
def multinomial(
    b: NodeBuilder, logits: Tensor, *, dtype: int, sample_size: int, seed: float | None = None
) -> Tensor:
    """With Gumbel's noise added, each class is the greatest as often as it should be drawn."""
    if logits.rank != 2:
        raise BrazeError(f"expected a row of classes for each batch item, not {logits.spec}")
    batch, classes = logits.shape
    b.assumptions.require(classes - 1)
    wide = b.reshape(widened(logits), [batch, 1, classes])
    bits = _random_bits(b, [batch, *b.extents([sample_size]), classes], seed)
    noisy = wide - b.cast(b.log(-b.log(_fractions(b, bits))), wide.dtype)
    return b.cast(b.build(ArgMaxOp, noisy, axis=2, keepdims=False), dtype_of(dtype))
