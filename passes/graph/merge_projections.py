"""Queries, keys and values come from one matmul."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.core import program
from ...dialects.core.types.values import spec_of
from ...dialects.graph import (
    Builder,
    CastOp,
    MatMulOp,
    ReshapeOp,
    SliceOp,
    SplitOp,
    StopFusionOp,
    Tensor,
    TransposeOp,
)
from ..rewriting.base import Pass
from ..rewriting.rules import erase_if_unused
from .projections import Projection, projection_of
from .weights import Weights

_VIEWS = (ReshapeOp, TransposeOp, SliceOp, SplitOp)


@dataclass(frozen=True)
class MergeProjections(Pass):
    """Join the projections of one tensor that only attention reads, and store them as they are.

        %q = graph.matmul %x, %wq : tensor<16x8xf32>
        %k = graph.matmul %x, %wk : tensor<16x8xf32>

    becomes

        %w = graph.concat %wq, %wk, axis = 1 : tensor<8x16xf32>
        %both = graph.matmul %x, %w : tensor<16x16xf32>
        %stored = graph.stop_fusion %both : tensor<16x16xf32>
        %q, %k = graph.split %stored, axis = 1 : tensor<16x8xf32>, tensor<16x8xf32>

    Biases are joined too. The transposes of the heads then become indices in attention's loads.
    Other siblings, such as the halves of a gated layer, stay apart to share their epilogue.
    """

    name = "merge-projections"

    def run(self, module: ModuleOp) -> None:
        weights = Weights()
        for function in program.functions(module):
            for siblings in _siblings(program.statements(function), weights):
                is_cut_up = any(isinstance(op, SplitOp) for op in _views(next(iter(siblings))))
                if len(siblings) > 1 or is_cut_up:
                    _merge(siblings)


def _siblings(ops: list[Operation], weights: Weights) -> list[dict[Operation, Projection]]:
    """Groups of projections that have the same input, and that only attention reads.

    Each group maps a projection's last operation to the projection.
    """
    attended: set[Operation] = set()
    for op in reversed(ops):
        users = _users(op)
        if users and all(
            user in attended if isinstance(user, _VIEWS) else _is_attention(user, weights)
            for user in users
        ):
            attended.add(op)
    groups: dict[tuple[SSAValue, Block | None], dict[Operation, Projection]] = defaultdict(dict)
    for op in ops:
        if op in attended and (projection := projection_of(_before_rounding(op), weights)):
            x, w = projection.product.operands
            keeps_type = spec_of(op.results[0]).dtype is spec_of(x).dtype
            if spec_of(w).rank == 2 and x not in weights and keeps_type:
                groups[x, op.parent][op] = projection
    return list(groups.values())


def _before_rounding(op: Operation) -> SSAValue:
    """A projection of 16-bit floats adds its bias in f32, and ends with a cast."""
    return op.input if isinstance(op, CastOp) and op.input.has_one_use() else op.results[0]


def _is_attention(op: Operation, weights: Weights) -> bool:
    """Whether it is a matmul of two activations, as attention's products are."""
    return isinstance(op, MatMulOp) and not any(each in weights for each in op.operands)


def _users(op: Operation) -> list[Operation]:
    return [use.operation for result in op.results for use in result.uses]


def _views(op: Operation) -> list[Operation]:
    """The chain of views that starts after `op`, up to where it forks."""
    chain = [op]
    while len(users := _users(chain[-1])) == 1 and isinstance(users[0], _VIEWS):
        chain += users
    return chain[1:]


def _merge(siblings: dict[Operation, Projection]) -> None:
    b, copies = Builder(next(iter(siblings))), dict[SSAValue, SSAValue]()
    products, biases = zip(*siblings.values(), strict=True)
    matrices = [_copied(b, product.operands[1], copies) for product in products]
    widths = [matrix.shape[1] for matrix in matrices]
    x, widen = (
        b.tensor(products[0].operands[0]),
        any(each.options.get("widen") for each in products),
    )
    y = b.build(MatMulOp, x, b.concat(matrices, 1), widen=widen or None)
    if any(biases):
        nothing = -0.0 if y.dtype.is_float else 0
        given = [
            _copied(b, each, copies) if each else b.constant(nothing, y.dtype) for each in biases
        ]
        rows = [b.reshape(b.cast(bias, y.dtype), bias.shape[-1:]) for bias in given]
        y = y + b.concat([b.broadcast(row, [n]) for row, n in zip(rows, widths, strict=True)], 0)
    pieces = b.split(b.build(StopFusionOp, b.cast(y, x.dtype)), widths, -1)
    for op, piece in zip(siblings, pieces, strict=True):
        op.results[0].replace_all_uses_with(piece.value)
    erase_if_unused(siblings)


def _copied(b: Builder, weight: SSAValue, copies: dict[SSAValue, SSAValue]) -> Tensor:
    """Copy the operations behind a weight to the builder's place. The originals may come later."""
    pending = [weight]
    while pending:
        op = pending[-1].owner
        assert isinstance(op, Operation)
        if pending[-1] in copies:
            pending.pop()
        elif missing := [operand for operand in op.operands if operand not in copies]:
            pending += missing
        else:
            Builder(b.place, op.location).insert(op.clone_without_regions(copies))
    return b.tensor(copies[weight])
