"""Rewrites of a scan's body that separate work on its slices from work on its carried values."""

from __future__ import annotations

import operator
from functools import reduce
from itertools import groupby

from xdsl.ir import Operation, SSAValue

from ....dialects.core.sizes import expr
from ....dialects.core.types.values import spec_of
from ....dialects.graph import ELEMENTWISE_OPS, Builder, ConcatOp, MatMulOp, ReshapeOp, Tensor
from ....dialects.graph.base import replaced
from ...rewriting.rules import erase_if_unused
from .analysis import Body, Dependence

_ADD = ELEMENTWISE_OPS["add"]


def split_joined_products(body: Body) -> None:
    """`concat(x, h) @ w` becomes `x @ w[:n] + h @ w[n:]`, and likewise with `w` on the left."""
    for op in [op for op in body.scan.block.ops if isinstance(op, MatMulOp)]:
        varying = body.varying_operands(op)
        if varying.count(True) != 1:
            continue
        side = varying.index(True)
        joined, weights = op.operands[side], op.operands[1 - side]
        axis = spec_of(joined).rank - 1 - side
        concat = _concat_along(joined, axis)
        if not concat or not {Dependence.SLICED, Dependence.CARRIED} <= {
            body.dependence(piece) for piece in concat.operands
        }:
            continue
        # If a reshape follows, reshape each part instead, so that a bias can join their sum.
        user = op.result.get_user_of_unique_use()
        last, b = user if isinstance(user, ReshapeOp) else op, Builder(op)
        runs = groupby(concat.operands, lambda piece: body.dependence(piece) is Dependence.CARRIED)
        pieces = [b.concat([*map(b.tensor, run)], concat.axis.data) for _, run in runs]
        sizes = [piece.shape[concat.axis.data] for piece in pieces]
        parts = b.split(b.tensor(weights), sizes, -1 if side else -2)
        products: list[Tensor] = []
        # The parts of a 16-bit sum are widened, so that it is still rounded once.
        widen = op.options.get("widen") or op.spec.dtype.is_half or None
        for piece, size, part in zip(pieces, sizes, parts, strict=True):
            shaped = b.reshape(piece, replaced(spec_of(joined).shape, axis, size))
            factors = (part, shaped) if side else (shaped, part)
            products.append(b.reshape(b.build(MatMulOp, *factors, widen=widen), last.spec.shape))
        _replace(last, b.cast(_total(products), op.spec.dtype))


def _concat_along(value: SSAValue, axis: int) -> ConcatOp | None:
    """The concat that makes an axis of `value`, perhaps by way of a reshape."""
    shape, op = spec_of(value).shape, value.owner
    op = op.input.owner if isinstance(op, ReshapeOp) else op
    if not isinstance(op, ConcatOp):
        return None
    size, *inner = op.spec.shape[op.axis.data :]
    is_same = size == shape[axis] and expr.product(inner) == expr.product(shape[axis + 1 :])
    return op if is_same else None


def regroup_sums(body: Body) -> None:
    """`(x @ w + h @ r) + b` becomes `h @ r + (x @ w + b)`."""
    for op in [op for op in body.scan.block.ops if isinstance(op, _ADD)]:
        if body.dependence(op.result) is not Dependence.CARRIED or _is_partial_sum(op.result):
            continue
        terms = _terms(op)
        groups = [[term for term in terms if body.dependence(term) is each] for each in Dependence]
        fixed, sliced, _ = groups
        if len(fixed + sliced) > 1 and any(term in body.worth_hoisting for term in sliced):
            b = Builder(op)
            sums = [_total([*map(b.tensor, group)]) for group in groups if group]
            _replace(op, reduce(lambda inner, outer: outer + inner, sums))


def _terms(root: Operation) -> list[SSAValue]:
    terms, pending = list[SSAValue](), list(reversed(root.operands))
    while pending:
        value = pending.pop()
        if isinstance(value.owner, _ADD) and _is_partial_sum(value):
            pending += reversed(value.owner.operands)
        else:
            terms.append(value)
    return terms


def _is_partial_sum(value: SSAValue) -> bool:
    """Whether a sum is read only by another, in the same block."""
    user = value.get_user_of_unique_use()
    return isinstance(user, _ADD) and user.parent is value.owner.parent


def _total(terms: list[Tensor]) -> Tensor:
    return reduce(operator.add, terms)


def _replace(op: Operation, new: Tensor) -> None:
    op.results[0].replace_all_uses_with(new.value)
    erase_if_unused([op], new.builder.created)
