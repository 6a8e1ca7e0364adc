"""Constants, and operations that move elements to places that are known while compiling."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.graph import Tensor
from .....dialects.graph.base import replaced
from .....dialects.graph.builder import Operand
from .....dialects.graph.composites import flipped
from ....common.movement import along
from ..builder import HloBuilder, converts
from ..program import Op

# They say where a tensor lies, or when it is computed, and change no element.
_ANNOTATIONS = (
    *("optimization_barrier", "sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier"),
    *(
        f"stablehlo.custom_call @{target}"
        for target in ("Sharding", "LayoutConstraint", "annotate_device_placement")
    ),
)


@converts(*_ANNOTATIONS, elementwise=True)
def annotation(b: HloBuilder, op: Op, *operands: Tensor) -> Sequence[Tensor]:
    return operands


@converts("constant", elementwise=True)
def constant(b: HloBuilder, op: Op) -> Tensor:
    if op.spec.size == 0:
        return b.constant(0, op.spec.dtype, op.spec.shape)
    return b.constant(op["value"], shape=op.spec.shape)


@converts("iota")
def iota(b: HloBuilder, op: Op) -> Tensor:
    axis, shape = op["iota_dimension"], op.spec.shape
    return b.broadcast(along(b.cast(b.iota(shape[axis]), op.spec.dtype), axis, len(shape)), shape)


@converts("reshape", elementwise=True)
def reshape(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
    return x if op.spec == op.operands[0].spec else b.reshape(x, op.spec.shape)


@converts("broadcast_in_dim", elementwise=True)
def broadcast_in_dim(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
    axes, shape = op["broadcast_dimensions"], op.spec.shape
    if not shape:
        return x
    sizes = dict(zip(axes, x.shape, strict=True))
    spaced = [sizes.get(axis, 1) for axis in range(min(axes, default=len(shape)), len(shape))]
    return b.broadcast(b.reshape(arranged(x, axes, sorted(axes)), spaced), shape)


@converts("transpose")
def transpose(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
    return arranged(x, range(x.rank), op["permutation"])


@converts("slice")
def slice_(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
    return b.slice(x, op["start_indices"], op.spec.shape, op["strides"])


@converts("reverse")
def reverse(b: HloBuilder, op: Op, x: Tensor) -> Tensor:
    return flipped(x, op["dimensions"])


@converts("concatenate")
def concatenate(b: HloBuilder, op: Op, *pieces: Tensor) -> Tensor:
    return b.concat(pieces, op["dimension"])


@converts("pad")
def pad(b: HloBuilder, op: Op, x: Tensor, fill: Tensor) -> Tensor:
    edges = list(zip(op["edge_padding_low"], op["edge_padding_high"], strict=True))
    return padded(x, fill, edges, [gap + 1 for gap in op["interior_padding"]])


def padded(
    x: Tensor, fill: Operand, edges: Sequence[Sequence[int]], dilations: Sequence[int]
) -> Tensor:
    """With its elements `dilations` apart, and then more before and after. Negative edges cut."""
    b, low, high = x.builder, [each[0] for each in edges], [each[1] for each in edges]
    for axis, (size, dilation) in enumerate(zip(x.shape, dilations, strict=True)):
        if dilation > 1 and size not in (0, 1):
            apart, zeros = b.reshape(x, replaced(x.shape, axis, size, 1)), [0] * (x.rank + 1)
            apart = b.pad(apart, zeros, replaced(zeros, axis + 1, dilation - 1), fill)
            x = b.reshape(apart, replaced(x.shape, axis, size * dilation))
            high[axis] -= dilation - 1
    shape = [expr.maximum(expr.total(each), 0) for each in zip(low, x.shape, high, strict=True)]
    if any(n > 0 for n in low + high):
        x = b.pad(x, [max(n, 0) for n in low], [max(n, 0) for n in high], fill)
    return b.slice(x, [max(-n, 0) for n in low], shape)


def arranged(x: Tensor, labels: Sequence[Hashable], wanted: Sequence[Hashable]) -> Tensor:
    """`x`, whose axes have these labels, with them in the wanted order."""
    order = [list(labels).index(label) for label in wanted]
    return x if order == sorted(order) else x.builder.transpose(x, order)


def other_axes(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in each for each in taken)]


def sizes_of(x: Tensor, axes: Sequence[int]) -> list[Size]:
    return [x.shape[axis] for axis in axes]
