"""`torch.cond` and `torch.while_loop`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Tensor
from ...dialects.graph.folding import known_value
from ...errors import BrazeError
from ..common.control import Outcome, branch, repeat
from .builder import AtenBuilder

OTHER_CONTROL_FLOW = "the only control flow is torch.cond and torch.while_loop"

Subgraph = Callable[..., Any]
"""Imports a graph, from its arguments."""


def _cond(
    b: AtenBuilder, predicate: Any, then: Subgraph, otherwise: Subgraph, operands: Sequence[Any]
) -> list[Tensor]:
    def run(graph: Subgraph) -> list[Tensor]:
        return [_as_tensor(b, result) for result in graph(*operands)]

    condition = b.operand(predicate, DType.BOOL)
    if (holds := known_value(condition.value)) is not None:
        return run(then if holds.item() else otherwise)
    if (results := branch(b, condition, lambda: run(then), lambda: run(otherwise))) is None:
        raise BrazeError("its branches give tensors of different ranks or types")
    return results


def _while_loop(
    b: AtenBuilder, test: Subgraph, body: Subgraph, carried: Sequence[Any], others: Sequence[Any]
) -> list[Tensor]:
    def step(_: Tensor, states: list[Tensor]) -> Outcome:
        following = [_as_tensor(b, result) for result in body(*states, *others)]
        return Outcome(b.operand(test(*following, *others), DType.BOOL), following)

    initial = [_as_tensor(b, value) for value in carried]
    return repeat(b, None, b.operand(test(*initial, *others), DType.BOOL), initial, step)


def _as_tensor(b: AtenBuilder, value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else b.operand(value, DType.I64)


CONTROL_FLOW: dict[str, Callable[..., list[Tensor]]] = {
    "higher_order.cond": _cond,
    "higher_order.while_loop": _while_loop,
}
