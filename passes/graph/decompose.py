"""Composites become primitives, in one place for all front ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...dialects.graph import Builder, Composite, ControlFlow, Tensor
from ..rewriting.base import Pass
from ..rewriting.patterns import op
from ..rewriting.rules import rewrite, rule
from .ungroup import ungroup


@dataclass(frozen=True)
class Decompose(Pass):
    """Rewrite each composite into the primitives that it stands for.

        %y = graph.softmax %x, axis = 1

    becomes

        %peak = graph.reduce %x, combiner = max, axes = [1], keepdims = true
        %0 = graph.sub %x, %peak
        %1 = graph.exp %0
        ...

    A group cannot hold control flow, so one whose composite needs a scan is taken apart.
    """

    name = "decompose"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, [decompose])
        ungroup(module, lambda inner: isinstance(inner, ControlFlow))


@rule(op(Composite))
def decompose(b: Builder, root: Composite) -> Tensor | Sequence[Tensor]:
    return root.decompose(*map(b.tensor, root.operands), **root.options)
