"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ...dialects.core.linking import operations
from ...dialects.core.operation import is_pure
from ...dialects.core.structural import operation_key
from ...dialects.graph import ElementwiseOp
from ..rewriting.base import Pass
from ..rewriting.provenance import merge_locations
from ..rewriting.rules import replace


@dataclass(frozen=True)
class Cse(Pass):
    """Keep the first of equal operations in a block.

        %0 = graph.add %x, %y : tensor<8xf32>
        %1 = graph.add %y, %x : tensor<8xf32>
        %2 = graph.mul %0, %1 : tensor<8xf32>

    becomes

        %0 = graph.add %x, %y : tensor<8xf32>
        %2 = graph.mul %0, %0 : tensor<8xf32>

    Equal fusions merge as wholes, but a group keeps its own copy of what is also computed outside.
    """

    name = "cse"

    def run(self, module: ModuleOp) -> None:
        merge_equal_operations(module)


def merge_equal_operations(scope: Operation) -> None:
    for region in scope.regions:
        for block in region.blocks:
            _merge_in_block(block)


def _merge_in_block(block: Block) -> None:
    seen: dict[Hashable, Operation] = {}
    for op in operations(block):
        if op.regions:
            merge_equal_operations(op)
        if is_pure(type(op)) and (first := seen.setdefault(_key(op), op)) is not op:
            if op.regions:
                merge_locations(first, op)
            replace(op, first.results)


def _key(op: Operation) -> Hashable:
    if isinstance(op, ElementwiseOp) and op.FUNCTION.commutative and not op.attributes:
        return op.name, frozenset(op.operands)
    return operation_key(op)
