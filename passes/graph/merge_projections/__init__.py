"""Queries, keys and values come from one matmul."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ....dialects.core import program
from ....dialects.core.types.values import spec_of
from ....dialects.graph import (
    Builder,
    CastOp,
    MatMulOp,
    ReduceOp,
    ReshapeOp,
    SliceOp,
    SplitOp,
    StopFusionOp,
    TransposeOp,
)
from ...rewriting.base import Pass
from ...rewriting.rules import erase_if_unused
from ..weights import Weights
from .chains import Chain, Joiner, find_chains

_VIEWS = (ReshapeOp, TransposeOp, SliceOp, SplitOp)


@dataclass(frozen=True)
class MergeProjections(Pass):
    """Join the projections of one tensor that are cut into heads, and store them as they are.

        %q = graph.matmul %x, %wq : tensor<16x8xf32>
        %k = graph.matmul %x, %wk : tensor<16x8xf32>

    becomes

        %w = graph.concat %wq, %wk, axis = 1 : tensor<8x16xf32>
        %both = graph.matmul %x, %w : tensor<16x16xf32>
        %stored = graph.stop_fusion %both, by = "merge-projections" : tensor<16x16xf32>
        %q, %k = graph.split %stored, axis = 1 : tensor<16x8xf32>, tensor<16x8xf32>

    So are the elementwise steps after them, such as a bias or a quantised model's scales. The
    transposes of the heads then become indices in the loads of attention, or of a rotary embedding.
    A projection that attention reads whole counts as one head. Other siblings, such as the halves
    of a gated layer, stay apart to share their epilogue.
    """

    name = "merge-projections"

    def run(self, module: ModuleOp) -> None:
        weights = Weights()
        for function in program.functions(module):
            for siblings in _siblings(program.statements(function), weights):
                is_cut_up = any(isinstance(op, SplitOp) for op in _views(next(iter(siblings))))
                if len(siblings) > 1 or is_cut_up:
                    _merge(siblings, weights)


def _siblings(ops: list[Operation], weights: Weights) -> list[dict[Operation, Chain]]:
    """Groups of projections that have the same outline, and that are read only as heads.

    Each group maps a projection's last operation to its chain.
    """
    attended: set[Operation] = set()
    for op in reversed(ops):
        users = _users(op)
        if users and all(
            user in attended or _makes_heads(user)
            if isinstance(user, _VIEWS)
            else _is_attention(user, weights)
            for user in users
        ):
            attended.add(op)
    chains = find_chains(ops, weights)
    groups: dict[Hashable, dict[Operation, Chain]] = defaultdict(dict)
    for op in ops:
        if op in attended and (chain := chains.get(op.results[0])):
            groups[chain.outline, op.parent][op] = chain
    return list(groups.values())


def _makes_heads(op: Operation) -> bool:
    """Whether it is a reshape that only cuts the last axis in two."""
    if not isinstance(op, ReshapeOp):
        return False
    before, after = spec_of(op.input).shape, op.spec.shape
    return len(after) == len(before) + 1 and after[:-2] == before[:-1] and after[-1] != 1


def _is_attention(op: Operation, weights: Weights) -> bool:
    """Whether it is a matmul of two activations, or the sum that a zero point of one needs."""
    if isinstance(op, CastOp) and op.spec.dtype.is_integer:
        return all(isinstance(user, ReduceOp) for user in _users(op))
    return isinstance(op, MatMulOp) and not any(each in weights for each in op.operands)


def _users(op: Operation) -> list[Operation]:
    return [use.operation for result in op.results for use in result.uses]


def _views(op: Operation) -> list[Operation]:
    """The chain of views that starts after `op`, up to where it forks."""
    chain = [op]
    while len(users := _users(chain[-1])) == 1 and isinstance(users[0], _VIEWS):
        chain += users
    return chain[1:]


def _merge(siblings: dict[Operation, Chain], weights: Weights) -> None:
    first, chain = next(iter(siblings.items()))
    b = Builder(first, chain.product.location)
    joiner = Joiner(b, list(siblings.values()), weights)
    stored = b.build(StopFusionOp, joiner.build(), by=MergeProjections.name)
    pieces = b.split(stored, joiner.widths, -1)
    for op, piece in zip(siblings, pieces, strict=True):
        op.results[0].replace_all_uses_with(piece.value)
    erase_if_unused([*siblings, *b.created], b.created)
