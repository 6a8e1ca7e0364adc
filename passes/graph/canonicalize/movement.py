"""Data movement that moves nothing, and chains of it that are one step."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.values import spec_of
from ....dialects.graph import (
    BroadcastOp,
    Builder,
    CastOp,
    ConcatOp,
    ConstantOp,
    ElementwiseOp,
    GraphOp,
    SliceOp,
    SplitOp,
    Tensor,
    TransposeOp,
)
from ....dialects.graph.base import replaced
from ...rewriting.patterns import op, producer
from ...rewriting.rules import rule

# A slice looks for its piece among this many, or n slices of n pieces would take quadratic time.
_PIECES_SEARCHED = 64


@rule(op(("reshape", "cast", "pad", "split", "concat")))
def drop_identity(b: Builder, root: GraphOp) -> Tensor | None:
    x = b.tensor(root.operands[0])
    return x if len(root.results) == 1 and x.spec == root.spec else None


@rule(op("reshape", op("reshape", "x"), name="y"))
def merge_reshapes(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.reshape(x, y.shape)


@rule(op("transpose", "x"))
def transpose_unit_axes(b: Builder, root: TransposeOp, x: Tensor) -> Tensor | None:
    order = [axis for axis in root.perm.data if x.shape[axis] != 1]
    return b.reshape(x, root.spec.shape) if order == sorted(order) else None


@rule(op("transpose", op("transpose", "x", name="inner")))
def merge_transposes(b: Builder, root: TransposeOp, inner: Tensor, x: Tensor) -> Tensor:
    first = producer(inner, TransposeOp).perm.data
    return b.transpose(x, [first[axis] for axis in root.perm.data])


@rule(op("transpose", op("reshape", op("transpose", "x", name="inner"), name="y")))
def merge_transposes_across_reshape(
    b: Builder, root: TransposeOp, y: Tensor, inner: Tensor, x: Tensor
) -> Tensor | None:
    """A reshape that only regroups axes which were neighbours already can come first."""
    if 0 in y.shape:
        return None
    moved = [axis for axis in producer(inner, TransposeOp).perm.data if x.shape[axis] != 1]
    strides = expr.strides(x.shape)
    # For each axis of `y`, the axis of `x` where its run of neighbours starts.
    origins: list[int] = []
    taken, origin, unused = 0, 0, 1
    for size in y.shape:
        while unused % size != 0:
            if taken == len(moved):
                return None
            axis = moved[taken]
            if unused == 1:
                origin = axis
            elif strides[moved[taken - 1]] != strides[axis] * x.shape[axis]:
                return None
            taken, unused = taken + 1, unused * x.shape[axis]
        origins.append(origin)
        unused = unused // size
    order = sorted(range(y.rank), key=origins.__getitem__)
    regrouped = b.reshape(x, [y.shape[axis] for axis in order])
    return b.transpose(regrouped, [order.index(axis) for axis in root.perm.data])


@rule(op("broadcast", "x", name="y"))
def broadcast_unit_axes(b: Builder, x: Tensor, y: Tensor) -> Tensor | None:
    return b.reshape(x, y.shape) if x.spec.size == y.spec.size else None


@rule(op("broadcast", op("broadcast", "x"), name="y"))
def merge_broadcasts(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.broadcast(x, y.shape)


@rule(op((ElementwiseOp, CastOp)))
def broadcast_last(b: Builder, root: GraphOp) -> Tensor | None:
    """Compute first and broadcast afterwards, on fewer elements. Often no broadcast is left."""
    if not any([_is_repeated(root, value) for value in root.operands]):
        return None
    operands = [_unrepeated(b, root, value) for value in root.operands]
    return b.broadcast(b.build(type(root), *operands, **root.options), root.spec.shape)


def _is_repeated(user: GraphOp, value: SSAValue) -> bool:
    if isinstance(source := value.owner, ConstantOp):
        return bool(source.spec.shape) and source.is_splat
    return isinstance(source, BroadcastOp) and source.parent is user.parent


def _unrepeated(b: Builder, user: GraphOp, value: SSAValue) -> Tensor:
    if not _is_repeated(user, value):
        return b.tensor(value)
    if isinstance(source := value.owner, ConstantOp):
        return b.constant(source.value.data)
    assert isinstance(source, BroadcastOp)
    return b.tensor(source.input)


@rule(op("slice", "x"))
def slice_everything(b: Builder, root: SliceOp, x: Tensor) -> Tensor | None:
    axes = zip(x.shape, root.starts.data, root.steps.data, strict=True)
    in_order = all(start == 0 and (step == 1 or size == 1) for size, start, step in axes)
    return x if in_order and x.shape == root.spec.shape else None


@rule(op("slice", op("slice", "x", name="inner")))
def merge_slices(b: Builder, root: SliceOp, inner: Tensor, x: Tensor) -> Tensor:
    first = producer(inner, SliceOp)
    axes = zip(first.starts.data, first.steps.data, root.starts.data, strict=True)
    starts = [base + stride * start for base, stride, start in axes]
    steps = [one * other for one, other in zip(first.steps.data, root.steps.data, strict=True)]
    return b.slice(x, starts, root.spec.shape, steps)


@rule(op("slice", op("concat", name="joined")))
def slice_one_piece(b: Builder, root: SliceOp, joined: Tensor) -> Tensor | None:
    """A slice that lies within one operand of a concat reads that operand."""
    concat, starts, steps = producer(joined, ConcatOp), root.starts.data, root.steps.data
    axis = concat.axis.data
    first: Size = starts[axis]
    span = (root.spec.shape[axis] - 1) * steps[axis]
    for piece in map(b.tensor, concat.operands[:_PIECES_SEARCHED]):
        size = piece.shape[axis]
        slacks = [first, first + span, size - 1 - first, size - 1 - first - span]
        if all(map(expr.is_nonnegative, slacks)):
            return b.slice(piece, replaced(starts, axis, first), root.spec.shape, steps)
        first = first - size
    return None


@rule(op("split", op("concat", name="joined")))
def split_concat(b: Builder, root: SplitOp, joined: Tensor) -> list[Tensor] | None:
    concat = producer(joined, ConcatOp)
    if concat.axis != root.axis or concat.operand_types != root.result_types:
        return None
    return [b.tensor(piece) for piece in concat.operands]


@rule(op("concat"))
def concat_split(b: Builder, root: ConcatOp) -> Tensor | None:
    split = root.operands[0].owner
    if not isinstance(split, SplitOp) or split.parent is not root.parent:
        return None
    undoes = split.axis == root.axis and tuple(split.results) == tuple(root.operands)
    return b.tensor(split.input) if undoes else None


@rule(op("concat"))
def flatten_concats(b: Builder, root: ConcatOp) -> Tensor | None:
    """A tree of concats becomes one, without empty pieces.

    Starting at its top keeps this linear.
    """
    if _is_inner_concat(root.result):
        return None
    pieces: list[SSAValue] = []
    pending = list(reversed(root.operands))
    while pending:
        piece = pending.pop()
        if isinstance(piece.owner, ConcatOp) and _is_inner_concat(piece):
            pending += reversed(piece.owner.operands)
        elif spec_of(piece).shape[root.axis.data] != 0:
            pieces.append(piece)
    if pieces in ([], list(root.operands)):
        return None
    return b.concat([b.tensor(piece) for piece in pieces], root.axis.data)


def _is_inner_concat(value: SSAValue) -> bool:
    """Whether a concat is read only by another along the same axis."""
    inner, outer = value.owner, value.get_user_of_unique_use()
    if not isinstance(inner, ConcatOp) or not isinstance(outer, ConcatOp):
        return False
    return inner.axis == outer.axis and inner.parent is outer.parent


RULES = (
    *(drop_identity, merge_reshapes, transpose_unit_axes, merge_transposes),
    merge_transposes_across_reshape,
    *(broadcast_unit_axes, merge_broadcasts, broadcast_last),
    *(slice_everything, merge_slices, slice_one_piece, split_concat, concat_split, flatten_concats),
)
