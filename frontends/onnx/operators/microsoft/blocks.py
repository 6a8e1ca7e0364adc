"""Weights of 2, 4 or 8 bits, with a scale and a zero point for each block."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from onnx import TensorProto

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Shape, Size
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import GatherOp, Tensor
from .....dialects.graph.base import replaced
from .....dialects.graph.blocks import quantized_in_blocks
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ....common.builder import checked_axis
from ....common.failures import Refusal
from ...builder import NodeBuilder
from ...contrib import DOMAIN
from ...table import operator
from ...tensors import NARROW_TYPES
from ...values import NarrowTensor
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


@operator("GatherBlockQuantized", domain=DOMAIN)
def gather_block_quantized(
    b: NodeBuilder,
    table: Tensor | NarrowTensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | NarrowTensor | None = None,
    *,
    bits: int,
    block_size: int,
    gather_axis: int,
    quantize_axis: int,
) -> Tensor:
    """Only the gathered rows are decoded. An index that is out of range gives zeros.

    Limits: Only integers. A table of int4 or uint4 takes a byte an element if it is gathered
    along its last axis, or if that has an odd size.
    """
    _check_format(bits, block_size)
    data = _Fields.of("data", table, bits)
    rank = len(data.shape)
    along, blocked = checked_axis(gather_axis, rank), checked_axis(quantize_axis, rank)
    shape = replaced(data.shape, blocked, expr.ceildiv(data.shape[blocked], block_size))
    if scales.shape != shape:
        raise _misfit("scales", scales.shape, shape, block_size)
    if not indices.dtype.is_integer or not scales.dtype.is_float:
        raise BrazeError("indices must be integers, and scales floats")

    indices, size = b.cast(indices, DType.I64), b.sizes([data.shape[along]], ())
    is_inside = (indices >= -size) & (indices < size)
    rows = b.select(is_inside, b.select(indices < 0, indices + size, indices), 0)
    blocks = rows / block_size if along == blocked else rows
    steps, scales = data.gathered(rows, along), b.gather(scales, blocks, along)
    if zeros is None:
        middle = 0 if isinstance(table, NarrowTensor) else 2 ** (bits - 1)
        zero = b.constant(middle, steps.dtype, scales.shape)
    else:
        fields = _Fields.of("zero_points", zeros, bits)
        padded = -(-shape[-1] * fields.bits // 8) * (8 // fields.bits) if fields.bits < 8 else None
        if fields.shape not in (shape, (*shape[:-1], padded)):
            raise _misfit("zero_points", fields.shape, shape, block_size)
        zero = b.slice(fields.gathered(blocks, along), [0] * scales.rank, scales.shape)

    if along == blocked:  # each gathered element has a scale of its own
        y = (b.cast(steps, DType.F32) - b.cast(zero, DType.F32)) * b.cast(scales, DType.F32)
    else:
        axis = blocked if blocked < along else blocked + indices.rank - 1
        y = dequantize_linear(b, steps, scales, zero, axis=axis, block_size=block_size)
    is_inside = b.reshape(is_inside, [*indices.shape, *[1] * (rank - 1 - along)])
    return b.select(is_inside, b.cast(y, scales.dtype), 0)


class _Fields(NamedTuple):
    """Integers of `bits` bits, in bytes that are packed along the last axis."""

    stored: Tensor
    bits: int
    dtype: DType

    @classmethod
    def of(cls, name: str, x: Tensor | NarrowTensor, bits: int) -> _Fields:
        if isinstance(x, Tensor):
            if x.dtype is not DType.U8 or not x.rank:
                raise BrazeError(f"{name} must be an array of u8, int4 or uint4, not {x.spec}")
            return cls(x, bits, x.dtype)
        bits, shape, b = NARROW_TYPES[x.code][0], x.widened.shape, x.widened.builder
        if x.packed is None or not shape or shape[-1] % (8 // bits) != 0:
            return cls(x.widened, 8, x.widened.dtype)
        stored = b.reshape(x.packed, [*shape[:-1], shape[-1] * bits // 8])
        return cls(stored, bits, x.widened.dtype)

    @property
    def shape(self) -> Shape:
        return (*self.stored.shape[:-1], self.stored.shape[-1] * (8 // self.bits))

    def gathered(self, indices: Tensor, axis: int) -> Tensor:
        """Unpacked. The indices must be in range."""
        b = self.stored.builder
        gather = partial(b.build, GatherOp, axis=axis, in_bounds=True)
        if axis == self.stored.rank - 1:
            return gather(_fields(b.cast(self.stored, self.dtype), self.bits), indices)
        return _fields(b.cast(gather(self.stored, indices), self.dtype), self.bits)


def _check_format(bits: int, block_size: int) -> None:
    if bits not in (2, 4, 8):
        raise Refusal(f"bits must be 2, 4 or 8, not {bits}")
    if block_size < 1:
        raise BrazeError(f"block_size must be positive, not {block_size}")


def _laid_out(name: str, x: Tensor, shape: Sequence[Size], block_size: int) -> Tensor:
    """An input in the shape that it must have. It may come with its last axes joined."""
    joined = [(*shape[:axis], expr.product(shape[axis:])) for axis in range(len(shape))]
    if x.shape not in (*joined, (*shape, 1)):
        raise _misfit(name, x.shape, shape, block_size)
    return x.builder.reshape(x, shape)


def _misfit(name: str, shape: Shape, wanted: Sequence[Size], block_size: int) -> BrazeError:
    return BrazeError(
        f"with a block_size of {block_size}, {name} must have the shape {list(wanted)}, "
        f"not {list(shape)}"
    )


def _unpacked(name: str, packed: Tensor, bits: int, count: Size) -> Tensor:
    """The first `count` fields along the last axis."""
    if packed.dtype is not DType.U8:
        raise BrazeError(f"{name} must be packed in u8, not {packed.dtype}")
    shape = replaced(packed.shape, packed.rank - 1, count)
    return packed.builder.slice(_fields(packed, bits), [0] * packed.rank, shape)


def _fields(packed: Tensor, bits: int) -> Tensor:
    """A byte for each field along the last axis. The first field is in the lowest bits."""
    if bits == 8:
        return packed
    b, (*rows, length) = packed.builder, packed.shape
    shifts = b.constant(list(range(0, 8, bits)), packed.dtype)
    fields = b.shr(b.reshape(packed, [*packed.shape, 1]), shifts) & (2**bits - 1)
    if packed.dtype is DType.I8:  # the top bit of a field counts as negative
        fields = (fields ^ 2 ** (bits - 1)) - 2 ** (bits - 1)
    return b.reshape(fields, [*rows, length * (8 // bits)])
