"""Operations that their sizes or indices turn into something simpler."""

from __future__ import annotations

from itertools import pairwise

from ....dialects.core.sizes import expr
from ....dialects.core.types.values import spec_of
from ....dialects.graph import (
    Builder,
    ConstantOp,
    GatherOp,
    GraphOp,
    IotaOp,
    MatMulOp,
    ReduceOp,
    ReshapeOp,
    Tensor,
)
from ....dialects.graph.base import replaced
from ....dialects.graph.folding import known_value, splat_value
from ....dialects.scalar.functions import identity
from ...rewriting.patterns import op
from ...rewriting.rules import rule


@rule(op(GraphOp))
def empty_results(b: Builder, root: GraphOp) -> list[Tensor] | None:
    if isinstance(root, ConstantOp) or 0 not in root.spec.shape:
        return None
    specs = [spec_of(result) for result in root.results]
    if not all(0 in spec.shape for spec in specs):
        return None
    return [b.constant(0, spec.dtype, spec.shape) for spec in specs]


@rule(op("reduce", "x"))
def reduce_at_most_one(b: Builder, root: ReduceOp, x: Tensor) -> Tensor | None:
    combiner, extents = root.combiner.data, root.reduction().extents
    if 0 in extents:
        return b.constant(identity(combiner, x.dtype), x.dtype, root.spec.shape)
    return b.reshape(x, root.spec.shape) if all(extent == 1 for extent in extents) else None


@rule(op("matmul", "left", "right"))
def matmul_of_at_most_one(b: Builder, root: MatMulOp, left: Tensor, right: Tensor) -> Tensor | None:
    """A column times a row is a product that broadcasts."""
    dtype = root.spec.dtype
    if left.shape[-1] == 0:
        return b.constant(0, dtype, root.spec.shape)
    return b.cast(left, dtype) * b.cast(right, dtype) if left.shape[-1] == 1 else None


@rule(op("pad", "x", "fill", name="padded"))
def pad_nothing(b: Builder, x: Tensor, fill: Tensor, padded: Tensor) -> Tensor | None:
    return b.broadcast(fill, padded.shape) if 0 in x.shape else None


@rule(op("gather", "x", "indices"))
def gather_evenly(b: Builder, root: GatherOp, x: Tensor, indices: Tensor) -> Tensor | None:
    """Evenly spaced indices are a slice. Those that may be out of range keep their check."""
    axis = root.axis.data
    size = x.shape[axis]
    if not isinstance(size, int) or (progression := _progression(indices, size)) is None:
        return None
    first, step, count = progression
    if not all(0 <= index < size for index in (first, first + step * (count - 1))):
        return None
    starts, steps = replaced([0] * x.rank, axis, first), replaced([1] * x.rank, axis, step)
    picked = b.slice(x, starts, replaced(x.shape, axis, count), steps)
    index_shape = [1] * indices.rank if count == 1 else indices.shape
    return b.broadcast(b.reshape(picked, replaced(x.shape, axis, *index_shape)), root.spec.shape)


def _progression(indices: Tensor, size: int) -> tuple[int, int, int] | None:
    """The first index, the step and the count, which is 1 if the indices are all the same."""
    value = indices.value
    source = value.owner.input if isinstance(value.owner, ReshapeOp) else value
    if isinstance(source.owner, IotaOp) and not expr.symbols(indices.spec.size):
        return 0, 1, expr.fixed(indices.spec.size)
    if (known := splat_value(source)) is None:
        known = known_value(source)
    if known is None or known.dtype == object or not known.size:
        return None
    positions = [index + size * (index < 0) for index in known.reshape(-1).tolist()]
    steps = {after - before for before, after in pairwise(positions)}
    if steps <= {0}:
        return positions[0], 1, 1
    return (positions[0], steps.pop(), len(positions)) if len(steps) == 1 else None


RULES = (empty_results, reduce_at_most_one, matmul_of_at_most_one, pad_nothing, gather_evenly)
