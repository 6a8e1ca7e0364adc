"""Work on small constants and on sizes is done while compiling."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...dialects.graph import Builder, GraphOp, Tensor
from ...dialects.graph.folding import fold
from ..rewriting.base import Pass
from ..rewriting.patterns import op
from ..rewriting.rules import rewrite, rule


@dataclass(frozen=True)
class FoldConstants(Pass):
    """Replace operations on small constants, splats and sizes by their results.

        %shape = graph.sizes [@batch, 12] : tensor<2xi64>
        %two = graph.constant i64 2 : tensor<i64>
        %doubled = graph.mul %shape, %two : tensor<2xi64>

    becomes

        %doubled = graph.sizes [@batch * 2, 24] : tensor<2xi64>

    Weights are never read. Work on them is for `--hoist-constants`.
    """

    name = "fold-constants"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, [_fold])


@rule(op(GraphOp))
def _fold(b: Builder, root: GraphOp) -> list[Tensor] | None:
    return fold(root, b)
