"""Operations with so many pieces that one kernel for all of them would take too long to compile."""

from __future__ import annotations

from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.values import spec_of
from ....dialects.graph import Builder, ConcatOp, SplitOp, Tensor
from ....dialects.graph.base import replaced
from ...rewriting.patterns import op
from ...rewriting.rules import rule

# A kernel has code for each piece of a split, but slices at many places share one kernel.
MAX_SPLIT_PIECES = 64
# Each piece of a concat starts at the sum of all the sizes before it, which is quadratic.
MAX_OPEN_SIZES = 32


@rule(op("split", "x"))
def slice_wide_split(b: Builder, root: SplitOp, x: Tensor) -> list[Tensor] | None:
    if len(root.results) <= MAX_SPLIT_PIECES:
        return None
    user = root.results[0].get_user_of_unique_use()
    is_joined = isinstance(user, ConcatOp) and user.axis == root.axis
    if user and is_joined and tuple(user.operands) == tuple(root.results):
        return None  # The two cancel.
    axis, pieces = root.axis.data, list[Tensor]()
    start: Size = 0
    for shape in [spec_of(result).shape for result in root.results]:
        pieces.append(b.slice(x, replaced([0] * x.rank, axis, start), shape))
        start += shape[axis]
    return pieces


@rule(op("concat"))
def update_wide_concat(b: Builder, root: ConcatOp) -> Tensor | None:
    """Each run of pieces is joined by a kernel of its own, which stores it in its place."""
    axis, pieces = root.axis.data, list(map(b.tensor, root.operands))
    if sum(not isinstance(size, int) for size in {x.shape[axis] for x in pieces}) <= MAX_OPEN_SIZES:
        return None
    whole = b.constant(0, root.spec.dtype, root.spec.shape)
    start: Size = 0
    for first in range(0, len(pieces), MAX_OPEN_SIZES):
        run = b.concat(pieces[first : first + MAX_OPEN_SIZES], axis)
        whole = b.update_slice(whole, run, replaced([0] * run.rank, axis, start))
        start += run.shape[axis]
    return whole


RULES = (slice_wide_split, update_wide_concat)
