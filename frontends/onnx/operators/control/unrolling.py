"""A Loop that carries a sequence. The sequence may grow, so each step is imported by itself."""

from __future__ import annotations

from collections.abc import Sequence

from .....dialects.graph import Tensor
from ....common.failures import Refusal
from ....common.movement import stacked
from ...builder import NodeBuilder
from ...limits import MAX_SEQUENCE_LENGTH, MAX_UNROLLED
from ...table import Subgraph
from ...values import Value


def step_inputs(b: NodeBuilder, body: Subgraph, number: Tensor, condition: Tensor) -> list[Tensor]:
    """A body's step number and condition, as it declares them: scalars, or of the shape [1]."""
    inputs = [number, condition]
    for position, info in enumerate(body.proto.input[:2]):
        if (declared := info.type.tensor_type).HasField("shape"):
            inputs[position] = b.reshape(inputs[position], [1] if declared.shape.dim else [])
    return inputs


def unrolled(
    b: NodeBuilder,
    limit: Tensor | None,
    condition: Tensor | None,
    states: Sequence[Value],
    body: Subgraph,
) -> list[Value]:
    most = MAX_SEQUENCE_LENGTH + 1 if limit is None else b.int_list(b.reshape(limit, ()))[0]
    goes_on = b.constant(True) if condition is None else condition
    carries, before, rows = len(states), len(b.created), []
    while len(rows) < most and b.number(goes_on):
        number, goes_on = step_inputs(b, body, b.sizes([len(rows)], ()), goes_on)
        results = body.inline([number, goes_on, *states])
        tensors = [x for x in (*results[:1], *results[carries + 1 :]) if isinstance(x, Tensor)]
        if len(results) <= b.output_count or len(tensors) != max(len(results) - carries, 1):
            raise Refusal("its body must give a condition, the states, and a tensor for each stack")
        rows.append(tensors[1:])
        # If the body never changes its condition, all steps will run, so refuse too many at once.
        steps = most if tensors[0].value is goes_on.value else len(rows)
        goes_on, states = tensors[0], results[1 : carries + 1]
        if steps > MAX_SEQUENCE_LENGTH or len(b.created) - before > MAX_UNROLLED:
            raise Refusal(
                f"a loop that carries a sequence takes at most {MAX_SEQUENCE_LENGTH:,} steps"
                f" and {MAX_UNROLLED:,} operations"
            )
    if not rows and b.output_count > carries:
        raise Refusal("a loop that carries a sequence and stacks tensors must take a step")
    return [*states, *[stacked(b, column) for column in zip(*rows, strict=True)]]
