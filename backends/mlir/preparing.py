"""Rewriting the few graph operations that linalg has no form for into others that it has."""

from __future__ import annotations

from xdsl.ir import Operation

from ...dialects import graph
from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import broadcast_shapes
from ...dialects.graph import Builder, Tensor
from ...dialects.graph.base import replaced
from ...dialects.graph.composites import widened
from ...dialects.scalar import running

_SUMS = (graph.MatMulOp, graph.ConvOp, graph.ConvGradientOp, graph.ReduceOp, graph.PoolOp)


def prepare(scope: Operation) -> None:
    pending = list(scope.walk())
    while pending:
        op = pending.pop()
        b = Builder(op)
        if (result := _rewritten(b, op, *map(b.tensor, op.operands))) is not None:
            op.results[0].replace_all_uses_with(result.value)
            op.detach()
            op.erase()
            pending += b.created


def _rewritten(b: Builder, op: Operation, *operands: Tensor) -> Tensor | None:
    if not isinstance(op, graph.GraphOp) or op.spec.size == 0:
        return None
    if isinstance(op, _SUMS) and op.spec.dtype.is_half:  # Braze keeps such sums in f32.
        return b.cast(b.build(type(op), *map(widened, operands), **op.options), op.spec.dtype)
    if isinstance(op, graph.MatMulOp):
        return _with_one_batch_axis(b, op, *operands)
    if isinstance(op, graph.CumulativeOp):
        return _cumulative(b, operands[0], **op.options)
    if isinstance(op, graph.ScatterOp):
        x, indices, updates = operands
        return _scatter(b, x, indices, updates, **op.options)
    return None


def _with_one_batch_axis(b: Builder, op: graph.MatMulOp, x: Tensor, y: Tensor) -> Tensor | None:
    """What `linalg.matmul` or `linalg.batch_matmul` takes."""
    if x.rank == y.rank <= 3 and x.shape[:-2] == y.shape[:-2]:
        return None
    batch = op.spec.shape[:-2]
    if expr.product(y.shape[:-2]) == 1:
        pair = b.reshape(x, (expr.product(x.shape[:-1]), x.shape[-1])), b.reshape(y, y.shape[-2:])
    else:
        whole = [b.broadcast(each, (*batch, *each.shape[-2:])) for each in (x, y)]
        pair = [b.reshape(each, (expr.product(batch), *each.shape[-2:])) for each in whole]
    return b.reshape(b.build(graph.MatMulOp, *pair, **op.options), op.spec.shape)


def _cumulative(
    b: Builder, x: Tensor, combiner: str, axis: int, reverse: bool = False, exclusive: bool = False
) -> Tensor:
    def step(inner: Builder, totals: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
        total = inner.apply(combiner, totals[0], inner.cast(slices[0], dtype))
        return [total, inner.cast(totals[0] if exclusive else total, x.dtype)]

    dtype = DType.F64 if x.dtype.is_float else x.dtype
    order = [axis, *replaced(range(x.rank), axis)]
    start = b.constant(running.identity(combiner, dtype), dtype, replaced(x.shape, axis))
    _, totals = graph.scan(b, x.shape[axis], [start], [b.transpose(x, order)], step, reverse)
    return b.transpose(totals, [order.index(each) for each in range(x.rank)])


def _scatter(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, axis: int, combiner: str | None = None
) -> Tensor:
    """One step for each update, on the flattened tensor."""

    def step(inner: Builder, flat: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
        position, new = slices
        if combiner:
            new = inner.apply(combiner, inner.gather(flat[0], position), new)
        return [inner.update_slice(flat[0], inner.reshape(new, (1,)), [position])]

    shape = broadcast_shapes([indices.shape, updates.shape])
    indices, positions = b.cast(indices, DType.I64), b.constant(0, DType.I64)
    for each, size in enumerate(x.shape):
        extent, along = b.sizes([size], ()), (shape[each], *[1] * (x.rank - 1 - each))
        if each == axis:
            positions = positions * extent + b.select(indices < 0, indices + extent, indices)
        else:
            positions = positions * extent + b.reshape(b.iota(shape[each]), along)
    count = expr.product(shape)
    scanned = [b.reshape(b.broadcast(each, shape), (count,)) for each in (positions, updates)]
    (flat,) = graph.scan(b, count, [b.reshape(x, (x.spec.size,))], scanned, step)
    return b.reshape(flat, x.shape)
