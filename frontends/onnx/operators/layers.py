"""Matrix products, normalisation and dropout."""

from __future__ import annotations

from functools import partial

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import LayerNormOp, Tensor
from ....dialects.graph.composites import mean, widened
from ....errors import BrazeError
from ...common.builder import checked_axis
from ...common.failures import Refusal
from ..builder import NodeBuilder
from ..table import operator
from ..tensors import dtype_of


@operator("MatMul")
def matmul(b: NodeBuilder, left: Tensor, right: Tensor) -> Tensor:
    return left @ right


@operator("Gemm")
def gemm(
    b: NodeBuilder,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Tensor:
    if right.rank != 2:
        raise BrazeError(f"B must be a matrix, not {right.spec}")
    product = (left.mT if transA and left.rank > 1 else left) @ (right.mT if transB else right)
    product = product if alpha == 1 else product * alpha
    if bias is None or beta == 0:
        return product
    result = product + (bias if beta == 1 else bias * beta)
    if result.shape != product.shape:
        raise BrazeError(f"cannot broadcast {bias.spec} to {product.spec}")
    return result


@operator("LayerNormalization")
def layer_normalization(
    b: NodeBuilder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> list[Tensor]:
    axis, stash = checked_axis(axis, x.rank), dtype_of(stash_type)
    bias = b.constant(-0.0, x.dtype) if bias is None else bias  # adding it changes no bit
    scale, bias = (b.conform_broadcast(each, x.shape) for each in (scale, bias))
    y = b.build(LayerNormOp, x, scale, bias, axis=axis, epsilon=epsilon)
    if b.output_count == 1:
        return [y]
    wide = widened(x)
    average = mean(wide, range(axis, x.rank))
    return [y, b.cast(average, stash), b.cast(_inverse_rms(wide - average, axis, epsilon), stash)]


# The statistics are computed in f32 or better, whatever `stash_type` allows.
@operator("RMSNormalization")
def rms_normalization(
    b: NodeBuilder, x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: int
) -> Tensor:
    wide = b.cast(x, DType.F64) if dtype_of(stash_type) is DType.F64 else widened(x)
    normalized = wide * _inverse_rms(wide, checked_axis(axis, x.rank), epsilon)
    return b.cast(normalized, scale.dtype) * scale


@operator("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    b: NodeBuilder, x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: int
) -> list[Tensor]:
    y = rms_normalization(b, x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)
    inverse_rms = _inverse_rms(widened(x), checked_axis(axis, x.rank), epsilon)
    return [y, b.cast(inverse_rms, dtype_of(stash_type))]


def _inverse_rms(x: Tensor, axis: int, epsilon: float) -> Tensor:
    return 1 / x.builder.sqrt(mean(x * x, range(axis, x.rank)) + epsilon)


def _dropout(
    mask_dtype: DType | None,
    b: NodeBuilder,
    x: Tensor,
    ratio: Tensor | float | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int = 0,
) -> list[Tensor]:
    """Outside training nothing is dropped, whatever the ratio and the seed."""
    is_training = training_mode is not None and b.number(training_mode)
    if is_training and (not isinstance(ratio, Tensor) or b.number(ratio)):
        raise Refusal("training is not supported; training_mode must be false, or the ratio 0")
    return [x, b.constant(1, mask_dtype or x.dtype, x.shape)]


operator("Dropout")(partial(_dropout, None))
operator("Dropout", since=10)(partial(_dropout, DType.BOOL))
