"""Making transposes cancel. Braze has no layout type, so that is all that choosing a layout means.

Operations such as a relu or a pad work in any order of axes. `regions.py` finds connected sets of
them, and the order in which each set needs the fewest transposed elements. `permuting.py` then
rewrites each operation as: transpose, work in that order, transpose back. Between neighbours in the
set those transposes cancel, and at its border they merge with the model's own.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ....dialects.core import program
from ....dialects.graph import Builder, FusionOp, GraphOp, TransposeOp
from ...rewriting.base import Pass
from ...rewriting.rules import erase_if_unused, replace
from ..weights import Weights
from .permuting import Perm, restate, transposed
from .regions import better_order, find_regions


@dataclass(frozen=True)
class ChooseLayouts(Pass):
    """Do the work between transposes in the order of axes that transposes the fewest elements.

        %t = graph.transpose %conv, perm = [0, 3, 1, 2] : tensor<1x8x4x4xf32>
        %r = graph.relu %t : tensor<1x8x4x4xf32>
        %y = graph.transpose %r, perm = [0, 2, 3, 1] : tensor<1x4x4x8xf32>

    becomes

        %y = graph.relu %conv : tensor<1x4x4x8xf32>

    Connected operations change together, so a residual connection is no obstacle. Transposes of
    weights, and those that move only axes of size 1, count as free.
    """

    name = "choose-layouts"

    def run(self, module: ModuleOp) -> None:
        weights = Weights()
        for function in program.functions(module):
            for region in find_regions(program.statements(function), weights):
                if order := better_order(region, weights):
                    _reorder(region, order)


def _reorder(region: list[GraphOp], order: Perm) -> None:
    for op in region:
        b, sources = Builder(op), [value.owner for value in op.operands]
        users = [use.operation for result in op.results for use in result.uses]
        replace(op, [result.value for result in restate(b, op, order)])
        for user in users:
            if isinstance(user, TransposeOp) and not isinstance(user.parent_op(), FusionOp):
                merged = transposed(Builder(user).tensor(user.input), user.perm.data)
                replace(user, [merged.value])
        erase_if_unused(each for each in (*sources, *b.created) if isinstance(each, TransposeOp))
