"""Operations that keep a model readable, until `--decompose` rewrites them into primitives.

Their numpy meanings work in f64 and share nothing with their decompositions, so each checks
the other. Decompositions compute 16-bit floats in f32.
"""

from __future__ import annotations

import math
from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from ..core.attributes import Flag, Float, Int
from ..core.operation import require
from ..core.sizes import expr
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import broadcast_shapes
from .base import Composite, check_axis, replaced
from .builder import Tensor

# The cubic term's coefficient in the tanh form of GELU (Hendrycks and Gimpel).
_GELU_CUBIC = 0.044715


class _NormalizedExponentialOp(Composite, ABC):
    input = operand_def()
    axis = prop_def(Int)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, axis: int) -> Spec:
        _check_float(x)
        check_axis(axis, x)
        return x


@irdl_op_definition
class SoftmaxOp(_NormalizedExponentialOp):
    """`exp(x)`, scaled to sum to 1 along an axis.

    %p = graph.softmax %x, axis = 1 : tensor<16x10xf32>
    """

    name = "graph.softmax"

    def numpy(self, x: Array, axis: int) -> Array:
        return np.exp(_log_softmax(x, axis)).astype(x.dtype)

    def decompose(self, x: Tensor, axis: int) -> Tensor:
        b = x.builder
        powers = b.exp(_below_peak(x, axis))
        # One division a row. The sum is at least 1, so its inverse cannot overflow.
        return b.cast(powers * (1 / b.reduce("add", powers, [axis], keepdims=True)), x.dtype)


@irdl_op_definition
class LogSoftmaxOp(_NormalizedExponentialOp):
    """The logarithm of the softmax, which stays finite where the softmax underflows.

    %p = graph.log_softmax %x, axis = 1 : tensor<16x10xf32>
    """

    name = "graph.log_softmax"

    def numpy(self, x: Array, axis: int) -> Array:
        return _log_softmax(x, axis).astype(x.dtype)

    def decompose(self, x: Tensor, axis: int) -> Tensor:
        b = x.builder
        shifted = _below_peak(x, axis)
        total = b.reduce("add", b.exp(shifted), [axis], keepdims=True)
        return b.cast(shifted - b.log(total), x.dtype)


@irdl_op_definition
class LayerNormOp(Composite):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, over the axes from `axis` on.

    %y = graph.layer_norm %x, %scale, %bias, axis = 1, epsilon = 1.0e-05 : tensor<16x768xf32>
    """

    name = "graph.layer_norm"
    input = operand_def()
    scale = operand_def()
    bias = operand_def()
    axis = prop_def(Int)
    epsilon = prop_def(Float)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, scale: Spec, bias: Spec, axis: int, epsilon: float) -> Spec:
        _check_float(x)
        check_axis(axis, x)
        for each in (scale, bias):
            fits = each.dtype is x.dtype and broadcast_shapes([x.shape, each.shape]) == x.shape
            require(fits, "{} cannot scale or shift {}", each, x)
        return x

    def numpy(self, x: Array, scale: Array, bias: Array, axis: int, epsilon: float) -> Array:
        if not x.size:
            return x
        axes = tuple(range(axis, x.ndim))
        wide, scale, bias = (each.astype(np.float64) for each in (x, scale, bias))
        deviation = np.sqrt(wide.var(axes, keepdims=True) + epsilon)
        return ((wide - wide.mean(axes, keepdims=True)) / deviation * scale + bias).astype(x.dtype)

    def decompose(
        self, x: Tensor, scale: Tensor, bias: Tensor, axis: int, epsilon: float
    ) -> Tensor:
        _, centered, variance = moments(widened(x), range(axis, x.rank))
        normalized = centered * inverse_deviation(variance, epsilon)
        return x.builder.cast(normalized * widened(scale) + widened(bias), x.dtype)


@irdl_op_definition
class GeluOp(Composite):
    """`x` times the normal distribution function of `x`, or its tanh form if `approximate`.

    %y = graph.gelu %x : tensor<16x3072xf32>
    """

    name = "graph.gelu"
    input = operand_def()
    approximate = opt_prop_def(Flag)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, approximate: bool | None = None) -> Spec:
        _check_float(x)
        return x

    def numpy(self, x: Array, approximate: bool = False) -> Array:
        wide = x.astype(np.float64)
        if approximate:
            odds = np.exp(-math.sqrt(8 / math.pi) * (wide + _GELU_CUBIC * wide**3))
            return np.asarray(wide / (1 + odds)).astype(x.dtype)
        tail = np.vectorize(math.erfc, otypes=[np.float64])(-wide / math.sqrt(2))
        return np.asarray(wide * tail / 2).astype(x.dtype)

    def decompose(self, x: Tensor, approximate: bool = False) -> Tensor:
        b, wide = x.builder, widened(x)
        if approximate:
            slope = math.sqrt(2 / math.pi)
            step = b.tanh(wide * (wide * wide * (slope * _GELU_CUBIC) + slope))
        else:
            step = b.erf(wide * math.sqrt(0.5))
        return b.cast(wide * (step * 0.5 + 0.5), x.dtype)


class _ArgExtremeOp(Composite, ABC):
    COMBINER: ClassVar[str]
    input = operand_def()
    axis = prop_def(Int)
    keepdims = prop_def(Flag)
    last = opt_prop_def(Flag)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, axis: int, keepdims: bool, last: bool | None = None) -> Spec:
        check_axis(axis, x)
        require(x.shape[axis] != 0, "axis {} of {} has nothing to choose from", axis, x)
        return Spec(replaced(x.shape, axis, *[1] * keepdims), DType.I64)

    def numpy(self, x: Array, axis: int, keepdims: bool, last: bool = False) -> Array:
        choose = np.argmax if self.COMBINER == "max" else np.argmin
        found = choose(np.flip(x, axis) if last else x, axis, keepdims=keepdims)
        return np.asarray(x.shape[axis] - 1 - found if last else found, np.int64)

    def decompose(self, x: Tensor, axis: int, keepdims: bool, last: bool = False) -> Tensor:
        b, size = x.builder, x.shape[axis]
        is_extreme = b.eq(x, b.reduce(self.COMBINER, x, [axis], keepdims=True))
        if x.dtype.is_float:
            is_extreme = is_extreme | b.ne(x, x)
        # The others count as the far end, so that every candidate is a valid index.
        far_end = b.sizes([0 if last else size - 1], ())
        candidates = b.select(is_extreme, positions(x, axis), far_end)
        return b.reduce("max" if last else "min", candidates, [axis], keepdims)


@irdl_op_definition
class ArgMaxOp(_ArgExtremeOp):
    """Where the first greatest element is, or the last one if `last`. NaN beats any number.

    %label = graph.argmax %scores, axis = 1, keepdims = false : tensor<16xi64>
    """

    name = "graph.argmax"
    COMBINER: ClassVar[str] = "max"


@irdl_op_definition
class ArgMinOp(_ArgExtremeOp):
    """Where the first least element is, or the last one if `last`. NaN beats any number.

    %nearest = graph.argmin %distances, axis = 1, keepdims = false : tensor<16xi64>
    """

    name = "graph.argmin"
    COMBINER: ClassVar[str] = "min"


def widened(x: Tensor) -> Tensor:
    """A 16-bit float as f32, where a long sum neither overflows nor stalls."""
    return x.builder.cast(x, DType.F32) if x.dtype.is_half else x


def mean(x: Tensor, axes: Sequence[int], keepdims: bool = True) -> Tensor:
    b = x.builder
    count = b.sizes([expr.product(x.shape[axis] for axis in axes)], ())
    return b.reduce("add", x, axes, keepdims) / b.cast(count, x.dtype)


def moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, `x` less the mean, and the variance."""
    center = mean(x, axes)
    centered = x - center
    return center, centered, mean(centered * centered, axes)


def inverse_deviation(variance: Tensor, epsilon: float) -> Tensor:
    """With this, a norm takes one division a row, and a multiplication an element."""
    return 1 / variance.builder.sqrt(variance + epsilon)


def positions(x: Tensor, axis: int) -> Tensor:
    """Each element's index along an axis, in a shape that broadcasts to `x`."""
    size = x.shape[axis]
    return x.builder.reshape(x.builder.iota(size), [size] + [1] * (x.rank - 1 - axis))


def flipped(x: Tensor, axes: Sequence[int]) -> Tensor:
    if not axes or x.spec.size == 0:
        return x
    starts = [size - 1 if axis in axes else 0 for axis, size in enumerate(x.shape)]
    steps = [-1 if axis in axes else 1 for axis in range(x.rank)]
    return x.builder.slice(x, starts, x.shape, steps)


def _below_peak(x: Tensor, axis: int) -> Tensor:
    """`x` less its maximum, so that `exp` cannot overflow."""
    wide = widened(x)
    return wide - x.builder.reduce("max", wide, [axis], keepdims=True)


def _log_softmax(x: Array, axis: int) -> Array:
    wide = x.astype(np.float64)
    shifted = wide - wide.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _check_float(x: Spec) -> None:
    require(x.dtype.is_float, "expected float operands, not {}", x.dtype)
