"""Stacked, bidirectional and batch-first networks, composed from single directions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....errors import BrazeError
from ..builder import Tensor
from .base import RecurrentOp, Weights


class Direction:
    """One direction of one layer: its weights, and its operation's options, such as `reverse`."""

    def __init__(self, weights: Weights[Tensor], **options: Any) -> None:
        self.weights = weights
        self.options = options


def recurrent_network(
    kind: type[RecurrentOp],
    x: Tensor,
    layers: Sequence[Sequence[Direction]],
    initial: Sequence[Tensor | None] = (),
    lengths: Tensor | None = None,
    batch_first: bool = False,
) -> list[Tensor]:
    """The outputs and the last states, with the shapes of `torch.nn.LSTM`.

    `x` is [steps, batch, features] and the outputs are [steps, batch, directions * out], or with
    the first two axes swapped if `batch_first`. Each state, initial or last, is
    [layers * directions, batch, size] either way.
    """
    b, count = x.builder, sum(map(len, layers))
    if x.rank != 3:
        raise BrazeError(f"expected an input with three axes, not {x.spec}")
    starts = {
        name: _unstacked(state, count)
        for name, state in zip(kind.STATES, initial, strict=False)
        if state is not None
    }
    x = b.transpose(x, [1, 0, 2]) if batch_first else x
    last: list[list[Tensor]] = []
    for layer in layers:
        outputs: list[Tensor] = []
        for direction in layer:
            others = {name: states[len(last)] for name, states in starts.items()}
            output, *states = _one_direction(kind, x, direction, {**others, "lengths": lengths})
            outputs.append(output)
            last.append(states)
        x = x.builder.concat(outputs, 2)
    x = b.transpose(x, [1, 0, 2]) if batch_first else x
    rows = [[b.reshape(state, (1, *state.shape)) for state in states] for states in last]
    return [x, *[x.builder.concat(column, 0) for column in zip(*rows, strict=True)]]


def _one_direction(
    kind: type[RecurrentOp], x: Tensor, direction: Direction, others: dict[str, Tensor | None]
) -> list[Tensor]:
    named = {**vars(direction.weights), **others}
    operands = {name: tensor for name, tensor in named.items() if tensor is not None}
    options = {"given": tuple(operands)[2:], **direction.options}
    if options.get("activations") == kind.ACTIVATIONS:
        del options["activations"]
    on = {name: value for name, value in options.items() if value}  # one spelling for "off"
    return x.builder.build_many(kind, x, *operands.values(), **on)


def _unstacked(state: Tensor, count: int) -> list[Tensor]:
    if state.rank != 3 or state.shape[0] != count:
        raise BrazeError(f"an initial state must be [{count}, batch, size], not {state.spec}")
    b, shape = state.builder, state.shape[1:]
    return [b.reshape(b.slice(state, [row, 0, 0], (1, *shape)), shape) for row in range(count)]
