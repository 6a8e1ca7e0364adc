"""Simpler forms of updates, and of what reads them back."""

from __future__ import annotations

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.values import broadcast_shapes, spec_of
from ....dialects.graph import Builder, ScatterOp, SliceOp, Tensor, UpdateSliceOp
from ....dialects.graph.base import replaced
from ....dialects.graph.folding import splat_value
from ....dialects.graph.movement import slice_slacks
from ....dialects.graph.updates import update_slacks
from ...rewriting.patterns import op, producer
from ...rewriting.rules import rule


@rule(op(UpdateSliceOp))
def update_all_or_nothing(b: Builder, root: UpdateSliceOp) -> Tensor | None:
    box = spec_of(root.update).shape
    slacks = update_slacks(root.spec.shape, box, root.starts.data)
    if root.positions or not all(map(expr.is_nonnegative, slacks)):
        return None
    if box == root.spec.shape:
        return b.tensor(root.update)
    return b.tensor(root.input) if 0 in box else None


@rule(op(UpdateSliceOp))
def fix_positions(b: Builder, root: UpdateSliceOp) -> Tensor | None:
    """Constant positions join the starts, unless that is an error, which is left for the run."""
    starts = list(root.starts.data)
    for axis, position in zip(root.options.get("axes", ()), root.positions, strict=True):
        if (number := splat_value(position)) is None:
            return None
        starts[axis] += int(number.item())
    slacks = update_slacks(root.spec.shape, spec_of(root.update).shape, starts)
    if not root.positions or not all(map(expr.is_nonnegative, slacks)):
        return None
    return b.update_slice(b.tensor(root.input), b.tensor(root.update), starts)


@rule(op("slice", op(UpdateSliceOp, name="updated")))
def slice_of_update(b: Builder, root: SliceOp, updated: Tensor) -> Tensor | None:
    """A slice within the box reads the update, so `y[t] = f(y[t - 1])` never reads `y`."""
    update = producer(updated, UpdateSliceOp)
    box, steps = spec_of(update.update).shape, root.steps.data
    starts = tuple(a - at for a, at in zip(root.starts.data, update.starts.data, strict=True))
    slacks = slice_slacks(box, starts, steps, root.spec.shape)
    slacks += [*starts, *update_slacks(updated.shape, box, update.starts.data)]
    if update.positions or not all(map(expr.is_nonnegative, slacks)):
        return None
    return b.slice(b.tensor(update.update), starts, root.spec.shape, steps)


@rule(op(UpdateSliceOp))
def drop_replaced_update(b: Builder, root: UpdateSliceOp) -> Tensor | None:
    """Of two updates of one box the second wins. PyTorch makes two of `y[t] += x`."""
    first = root.input.owner
    if not isinstance(first, UpdateSliceOp) or not root.input.has_one_use():
        return None
    is_same = first.options == root.options and first.update.type == root.update.type
    if not is_same or tuple(first.positions) != tuple(root.positions):
        return None
    operands = map(b.tensor, (first.input, *root.operands[1:]))
    return b.build(UpdateSliceOp, *operands, **root.options)


@rule(op(ScatterOp))
def scatter_at_one_index(b: Builder, root: ScatterOp) -> Tensor | None:
    """That is an update, which its producer can store, and whose place is no part of a kernel."""
    x, indices, new = map(b.tensor, root.operands)
    axis, shape = root.axis.data, broadcast_shapes([indices.shape, new.shape])
    if (index := splat_value(root.indices)) is None or shape[axis] != 1:
        return None
    start: Size = int(index.item())
    starts = replaced([0] * x.rank, axis, start if index >= 0 else x.shape[axis] + start)
    if not all(map(expr.is_nonnegative, update_slacks(x.shape, shape, starts))):
        return None
    if root.combiner:
        new = b.apply(root.combiner.data, b.slice(x, starts, shape), new)
    return b.update_slice(x, b.broadcast(new, shape), starts)


RULES = (
    *(update_all_or_nothing, fix_positions, slice_of_update),
    *(drop_replaced_update, scatter_at_one_index),
)
