"""One spelling for each computation, so that later passes have fewer to know."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...rewriting.base import Pass
from ...rewriting.rules import rewrite
from . import arithmetic, control, degenerate, movement, updates, wide, windows


@dataclass(frozen=True)
class Canonicalize(Pass):
    """Simplify arithmetic and data movement, keeping IEEE results.

        %0 = graph.transpose %x, perm = [1, 0] : tensor<8x4xf32>
        %1 = graph.transpose %0, perm = [1, 0] : tensor<4x8xf32>
        %y = graph.div %1, %four : tensor<4x8xf32>

    becomes

        %y = graph.mul %x, %quarter : tensor<4x8xf32>

    `x * 0`, `x - x`, `x + 0.0` and lossy casts stay: NaN, infinity or `-0.0` would tell.
    """

    name = "canonicalize"

    def run(self, module: ModuleOp) -> None:
        families = (control, degenerate, movement, wide, updates, windows, arithmetic)
        rewrite(module, [each for family in families for each in family.RULES])
