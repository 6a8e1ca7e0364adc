"""How a program's work is shared among its kernels, which tells where more code pays.

A call is weighed against the work that is sure to run with it. So the other branch of its condition
does not count, and any other condition counts as its lighter branch.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.sizes import expr, likely
from ...dialects.core.sizes.expr import Size
from ..analysis.nests import open_work


def work_shares(module: ModuleOp) -> dict[str, float]:
    """Each kernel's part of the work of `@main`: the greatest that it has at any likely sizes."""
    works = {
        op.symbol_name: expr.total(map(open_work, op.peek().stages))
        for op in module.ops
        if isinstance(op, te.KernelOp)
    }
    shares = dict.fromkeys(works, 0.0)
    for sizes in likely.likely_sizes(expr.symbols(*works.values())):
        run = _Run(works, sizes)
        run.share(program.main_function(module).body.block)
        shares = {name: max(share, min(run.shares[name], 1)) for name, share in shares.items()}
    return shares


class _Run:
    """One call of the program, at some sizes."""

    def __init__(self, works: Mapping[str, Size], sizes: Mapping[str, int]) -> None:
        self.works = {name: likely.value_at(work, sizes) for name, work in works.items()}
        self.sizes, self.shares = sizes, defaultdict[str, float](float)

    def share(self, block: Block, times: int = 1, outside: int = 0) -> None:
        """Add the calls of a block that runs so many times."""
        works = {op: times * self._least(op) for op in block.ops}
        total = outside + sum(works.values())
        for op, work in works.items():
            if isinstance(op, graph.CallOp) and work:
                self.shares[op.callee] += work / total
            # A loop that the data ends may be as long as an open size.
            steps = expr.OPEN_SIZE_HINT if isinstance(op, graph.WhileOp) else self._steps(op)
            for inner in _blocks(op):
                self.share(inner, times * steps, total - work)

    def _least(self, op: Operation) -> int:
        if isinstance(op, graph.CallOp):
            return self.works.get(op.callee, 0)
        bodies = [sum(map(self._least, block.ops)) for block in _blocks(op)]
        return self._steps(op) * min(bodies, default=0)

    def _steps(self, op: Operation) -> int:
        return likely.value_at(op.steps.data, self.sizes) if isinstance(op, graph.ScanOp) else 1


def _blocks(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]
