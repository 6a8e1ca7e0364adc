"""Writing machine instructions out as their meaning."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...dialects import loop
from ...dialects.loop import Builder, Value
from ...dialects.scalar import terms
from ..rewriting.base import Pass
from ..rewriting.reporting import count
from ..rewriting.rules import replace


@dataclass(frozen=True)
class ExpandInstructions(Pass):
    """Replace each `loop.contract` with its instruction's meaning, which any processor can run.

        %y = loop.contract %acc, %a, %b, using = fma.f32      =>      %y = scalar.fma %a, %b, %acc

    With a depth of 2, the terms of the even lanes are combined first, and then those of the odd.
    It is no default pass. Put it after `--lower-to-loop`, and before `--expand-math`. A GPU's
    `loop.mma` and `loop.mma_async` stay, as no thread holds all the terms of its own results.
    """

    name = "expand-instructions"

    def run(self, module: ModuleOp) -> None:
        for op in [op for op in module.walk() if isinstance(op, loop.ContractOp)]:
            b = Builder(op, checked=False)
            replace(op, [_meaning(b, op).ssa])
            count("instructions expanded")


def _meaning(b: Builder, op: loop.ContractOp) -> Value:
    row = op.instruction
    accumulators, *operands = map(b.value, op.operands)

    def every_nth(tile: Value, first: int) -> Value:
        lanes = tile.shape[1]
        return tile if 1 in (lanes, row.depth) else b.shuffle(tile, range(first, lanes, row.depth))

    parts = [every_nth(tile, first) for first in range(row.depth) for tile in operands]
    given = {terms.parameter(n, each.dtype): each for n, each in enumerate([accumulators, *parts])}
    return b.compute([row.step], given)[0]
