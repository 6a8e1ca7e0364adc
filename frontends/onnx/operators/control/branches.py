"""If and Loop."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

from onnx import ValueInfoProto

from .....dialects.graph import Tensor
from .....dialects.graph.folding import known_value
from .....errors import OpenSizeError
from ....common.control import Outcome, as_condition, branch, repeat
from ....common.failures import Refusal, ShapeError
from ...builder import NodeBuilder
from ...deciding import is_from_data
from ...table import Subgraph, operator
from ...tensors import dtype_of
from ...values import Value
from .unrolling import step_inputs, unrolled


@operator("If")
def choose_branch(
    b: NodeBuilder, condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph
) -> Sequence[Value]:
    """Limits: branches that give sequences, optionals or tensors of different ranks need a
    condition that is known while compiling, or that an input gives."""
    condition = as_condition(condition)
    graphs = (then_branch, else_branch)
    kinds = {info.type.WhichOneof("value") for each in graphs for info in each.proto.output}
    if known_value(condition.value) is None and kinds <= {"tensor_type", None}:
        results = branch(b, condition, partial(then_branch, []), partial(else_branch, []))
        if results is not None:
            return results
        if is_from_data(condition.value, b.block):
            raise OpenSizeError(
                "its branches give tensors of different ranks or types, and the condition is not"
                " known while compiling"
            )
    return (then_branch if b.number(condition) else else_branch).inline([])


@operator("Loop")
def loop(
    b: NodeBuilder, limit: Tensor | None, condition: Tensor | None, *states: Value, body: Subgraph
) -> Sequence[Value]:
    """The body's condition counts even if the node gives no first one, as in ONNX Runtime.

    Limits: a carried tensor keeps its rank.
    """
    tensors = [x for x in states if isinstance(x, Tensor)]
    if len(tensors) < len(states):
        return unrolled(b, limit, condition, states, body)
    if b.output_count > (outputs := len(body.proto.output) - 1) or outputs < len(states):
        raise Refusal(f"its body cannot have {outputs + 1} outputs")

    def step(number: Tensor, carried: list[Tensor]) -> Outcome:
        first = step_inputs(b, body, number, b.constant(True, shape=shape))
        goes_on, *results = body([*first, *carried])
        return Outcome(goes_on, results[: len(carried)], results[len(carried) :])

    starts = b.constant(True) if condition is None else condition
    shape = (1,) * starts.rank
    try:
        return repeat(b, limit, starts, tensors, step)
    except ShapeError as error:  # Only a run that takes no step can succeed.
        stacked = body.proto.output[1 + len(states) :]
        if not all(info.type.tensor_type.elem_type for info in stacked):
            raise
        runs = as_condition(starts)
        if limit is not None:
            runs &= b.reshape(limit, ()) > 0
        empty = [_empty_stack(b, info) for info in stacked]
        results = branch(b, runs, partial(_fail, error), lambda: [*tensors, *empty])
        assert results is not None
        return results


def _fail(error: ShapeError) -> NoReturn:
    raise error


def _empty_stack(b: NodeBuilder, output: ValueInfoProto) -> Tensor:
    """The stack of a loop that takes no step. Open sizes in it are 0, as in ONNX Runtime."""
    declared = output.type.tensor_type
    shape = (0, *[max(dim.dim_value, 0) for dim in declared.shape.dim])
    return b.constant(0, dtype_of(declared.elem_type), shape)
