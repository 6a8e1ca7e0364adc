"""A transformer's embeddings, norms and activations, each with the additions before it."""

from __future__ import annotations

from onnx import TensorProto

from .....dialects.core.types.dtypes import DType
from .....dialects.graph import GeluOp, Tensor
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ...builder import NodeBuilder
from ...contrib import DOMAIN
from ...table import operator
from ..activations import swish
from ..checks import shaped
from ..layers import layer_normalization, simplified_layer_normalization

operator("QuickGelu", domain=DOMAIN)(swish)


@operator("Gelu", domain=DOMAIN)
@operator("BiasGelu", domain=DOMAIN)
def gelu(b: NodeBuilder, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return b.build(GeluOp, _biased(b, x, bias))


@operator("FastGelu", domain=DOMAIN)
def fast_gelu(b: NodeBuilder, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return b.build(GeluOp, _biased(b, x, bias), approximate=True)


@operator("SkipLayerNormalization", domain=DOMAIN)
def skip_layer_normalization(
    b: NodeBuilder,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float,
) -> list[Tensor]:
    total = _with_skip(b, x, skip, bias)
    results = _normalized(b, total, gamma, beta, epsilon)
    return results if b.output_count == 1 else [*results, total]


@operator("SkipSimplifiedLayerNormalization", domain=DOMAIN)
def skip_simplified_layer_normalization(
    b: NodeBuilder,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float,
) -> list[Tensor]:
    total, gamma = _with_skip(b, x, skip, bias), shaped(b, "gamma", gamma, x.shape[-1:])
    y, inverse_rms = simplified_layer_normalization(
        b, total, gamma, axis=-1, epsilon=epsilon, stash_type=TensorProto.FLOAT
    )
    return [y, b.constant(0, DType.F32, inverse_rms.shape), inverse_rms, total]


@operator("EmbedLayerNormalization", domain=DOMAIN)
def embed_layer_normalization(
    b: NodeBuilder,
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float,
    mask_index_type: int,
) -> list[Tensor]:
    """The second output has the length of each sequence, for Attention's mask."""
    if ids.rank != 2 or words.rank != 2 or positions.rank != 2:
        raise BrazeError("input_ids, word_embedding and position_embedding must be matrices")
    if (segment_ids is None) != (segments is None):
        raise BrazeError("segment_ids and segment_embedding go together")
    batch, length = ids.shape
    total = b.gather(words, ids)
    if position_ids is not None:
        total += b.broadcast(b.gather(positions, position_ids), total.shape)
    elif isinstance(spare := positions.shape[0] - length, int) and spare < 0:
        raise BrazeError(f"position_embedding has {positions.shape[0]} rows, for {length} tokens")
    else:
        b.assumptions.require(spare)
        total += b.slice(positions, [0, 0], [length, positions.shape[1]])
    if segments is not None and segment_ids is not None:
        total += b.gather(segments, shaped(b, "segment_ids", segment_ids, ids.shape))
    lengths = b.constant(0, DType.I32, (batch,))
    if mask is not None:
        is_token = b.eq(shaped(b, "mask", mask, ids.shape), 1)
        lengths = b.reduce("add", b.cast(is_token, DType.I32), [1])
    return [_normalized(b, total, gamma, beta, epsilon)[0], lengths, total]


def _biased(b: NodeBuilder, x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + shaped(b, "bias", bias, x.shape[-1:])


def _with_skip(b: NodeBuilder, x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    """The bias comes first, where the passes look for that of the matmul before."""
    return _biased(b, x, bias) + b.broadcast(skip, x.shape)


def _normalized(
    b: NodeBuilder, x: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float
) -> list[Tensor]:
    """The layer norm, and its mean and inverse deviation if the node has further outputs."""
    gamma = widened(shaped(b, "gamma", gamma, x.shape[-1:]))
    beta = None if beta is None else widened(shaped(b, "beta", beta, x.shape[-1:]))
    y, *statistics = layer_normalization(
        b, widened(x), gamma, beta, axis=-1, epsilon=epsilon, stash_type=TensorProto.FLOAT
    )
    return [b.cast(y, x.dtype), *statistics]
