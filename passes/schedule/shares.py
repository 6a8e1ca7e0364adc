"""How a program's work is shared among its kernels, which tells where more code pays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.sizes import expr, likely
from ...dialects.core.sizes.expr import Size
from ..analysis.nests import open_work


def work_shares(module: ModuleOp, sites: Mapping[str, Sequence[graph.CallOp]]) -> dict[str, float]:
    """Each kernel's part of the work of `@main`: the greatest that it has at any likely sizes."""
    main = program.main_function(module)
    works = {
        op.symbol_name: expr.total(map(open_work, op.peek().stages))
        * expr.total(_runs(call) for call in sites[op.symbol_name] if main.is_ancestor(call))
        for op in module.ops
        if isinstance(op, te.KernelOp)
    }
    shares = dict.fromkeys(works, 0.0)
    for sizes in likely.likely_sizes(expr.symbols(*works.values())):
        values = {name: likely.value_at(work, sizes) for name, work in works.items()}
        total = sum(values.values())
        shares = {name: max(share, values[name] / total) for name, share in shares.items()}
    return shares


def _runs(op: Operation) -> Size:
    """How often it runs. A loop that the data ends is taken to be as long as an open size."""
    if (parent := op.parent_op()) is None:
        return 1
    if isinstance(parent, graph.ScanOp):
        return parent.steps.data * _runs(parent)
    return (expr.OPEN_SIZE_HINT if isinstance(parent, graph.WhileOp) else 1) * _runs(parent)
