"""Weights of 2, 4 or 8 bits, with a scale and a zero point for each block."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import TensorProto

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....dialects.graph.blocks import quantized_in_blocks
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ....common.failures import Refusal
from ...builder import NodeBuilder
from ...contrib import DOMAIN
from ...table import operator
from ..checks import shaped
from ..quantized.linear import dequantize_linear

# The `accuracy_level` that lets the activations be rounded to 8 bits.
_INT8_ACCURACY = 4

# ONNX Runtime's smallest block. In a smaller one, rounding the activations would gain no time.
_LEAST_BLOCK = 16


@operator("MatMulNBits", domain=DOMAIN)
def matmul_nbits(
    b: NodeBuilder,
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    bits: int,
    block_size: int,
    accuracy_level: int,
    weight_prepacked: int,
) -> Tensor:
    """Limits: 2, 4 or 8 bits. No `weight_prepacked`, and no empty `B`. With `g_idx`, the weights
    are kept as floats.
    """
    if weight_prepacked:
        raise Refusal("weight_prepacked is not supported")
    _check_format(bits, block_size)
    if min(K, N) < 1:
        raise BrazeError(f"K and N must be positive, not {K} and {N}")
    if not x.rank or not x.dtype.is_float or scales.dtype is not x.dtype:
        raise BrazeError(f"A and scales must be floats of one type, not {x.spec} and {scales.spec}")
    wide, blocks = widened(shaped(b, "A", x, [*x.shape[:-1], K])), -(-K // block_size)
    depth = blocks * block_size

    def by_block(name: str, each: Tensor, count: int, bits: int) -> Tensor:
        """Unpacked, as `[count, N]`. Older files have these flat."""
        stored = _laid_out(name, each, [N, -(-count * bits // 8)], block_size)
        return b.transpose(_unpacked(name, stored, bits, count), [1, 0])

    blobs = _laid_out("B", packed, [N, blocks, -(-block_size * bits // 8)], block_size)
    weights = b.transpose(b.reshape(_unpacked("B", blobs, bits, block_size), [N, depth]), [1, 0])
    scales = b.transpose(_laid_out("scales", scales, [N, blocks], block_size), [1, 0])
    if zeros is None:
        zeros = b.constant(2 ** (bits - 1), DType.U8, (blocks, N))
    elif zeros.dtype.is_float:
        zeros = b.transpose(_laid_out("zero_points", zeros, [N, blocks], block_size), [1, 0])
    else:
        zeros = by_block("zero_points", zeros, blocks, bits)

    if groups is not None:  # each row of the weights names its block
        groups = groups if groups.shape == (depth,) else shaped(b, "g_idx", groups, [K])
        groups = b.slice(groups, [0], [K])
        scales, zeros = (b.cast(b.gather(each, groups), wide.dtype) for each in (scales, zeros))
        y = wide @ ((b.cast(b.slice(weights, [0, 0], [K, N]), wide.dtype) - zeros) * scales)
    else:
        none = [0] * x.rank
        wide = b.pad(wide, none, [*none[1:], depth - K]) if depth > K else wide
        rounds = accuracy_level == _INT8_ACCURACY and block_size % _LEAST_BLOCK == 0
        y = _block_product(b, wide, weights, scales, zeros, block_size, rounds)
    return b.cast(y if bias is None else y + widened(shaped(b, "bias", bias, [N])), x.dtype)


def _block_product(
    b: NodeBuilder,
    x: Tensor,
    weights: Tensor,
    scales: Tensor,
    zeros: Tensor,
    block: int,
    rounds: bool,
) -> Tensor:
    """`x @ ((weights - zeros) * scales)`, over whole blocks. If `rounds`, `x` may lose bits."""
    options = {"block_size": block, "output_dtype": TensorProto.FLOAT}
    if zeros.dtype.is_float:  # Their share is taken off afterwards, so the weights stay integers.
        sums = b.reduce("add", b.reshape(x, [*x.shape[:-1], zeros.shape[0], block]), [-1])
        product = x @ dequantize_linear(b, weights, scales, axis=0, **options)
        return product - sums @ (widened(zeros) * widened(scales))
    if rounds:
        x = dequantize_linear(b, *quantized_in_blocks(x, block), axis=-1, **options)
    return x @ dequantize_linear(b, weights, scales, zeros, axis=0, **options)


def _check_format(bits: int, block_size: int) -> None:
    if bits not in (2, 4, 8):
        raise Refusal(f"bits must be 2, 4 or 8, not {bits}")
    if block_size < 1:
        raise BrazeError(f"block_size must be positive, not {block_size}")


def _laid_out(name: str, x: Tensor, shape: Sequence[Size], block_size: int) -> Tensor:
    """An input in the shape that it must have. It may come with its last axes joined."""
    joined = [(*shape[:axis], expr.product(shape[axis:])) for axis in range(len(shape))]
    if x.shape not in (*joined, (*shape, 1)):
        raise BrazeError(
            f"with a block_size of {block_size}, {name} must have the shape {list(shape)}, "
            f"not {list(x.shape)}"
        )
    return x.builder.reshape(x, shape)


def _unpacked(name: str, packed: Tensor, bits: int, count: Size) -> Tensor:
    """The first `count` fields along the last axis. A byte has its first in its lowest bits."""
    b, (*rows, length) = packed.builder, packed.shape
    if packed.dtype is not DType.U8:
        raise BrazeError(f"{name} must be packed in u8, not {packed.dtype}")
    if bits == 8:
        return packed
    shifts = b.constant(list(range(0, 8, bits)), DType.U8)
    fields = b.shr(b.reshape(packed, [*packed.shape, 1]), shifts) & (2**bits - 1)
    whole = b.reshape(fields, [*rows, length * (8 // bits)])
    return b.slice(whole, [0] * whole.rank, [*rows, count])
