"""Which values are weights: those that `--hoist-constants` can compute once."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from ...dialects.core.sizes import expr
from ...dialects.core.types.values import spec_of
from ...dialects.graph import GraphOp, StopFusionOp
from ...dialects.graph.folding import has_open_option


class Weights:
    """The values that depend on constants alone. Answers are worked out on demand, and kept."""

    def __init__(self) -> None:
        self._verdicts: dict[object, bool] = {}

    def __contains__(self, value: SSAValue) -> bool:
        if (verdict := self._verdicts.get(value.owner)) is not None:
            return verdict
        verdicts, pending = self._verdicts, [value.owner]
        while pending:
            op = pending[-1]
            if op in verdicts:
                pending.pop()
            elif not isinstance(op, GraphOp):
                verdicts[op] = False
            elif unknown := [each.owner for each in op.operands if each.owner not in verdicts]:
                pending += unknown
            else:
                verdicts[op] = all([verdicts[each.owner] for each in op.operands]) and is_fixed(op)
        return verdicts[value.owner]


def is_fixed(op: Operation) -> bool:
    """Whether it gives the same results for the same operands, whatever the open sizes are."""
    if not isinstance(op, GraphOp) or isinstance(op, StopFusionOp):
        return False
    sizes = [size for result in op.results for size in spec_of(result).shape]
    return not expr.symbols(*sizes) and not has_open_option(op)
