"""`nn.LSTM`, `nn.GRU`, `nn.RNN` and their cells."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from ....dialects.graph import Tensor
from ....dialects.graph.activations import Activation
from ....dialects.graph.recurrent import (
    Direction,
    GruOp,
    LstmOp,
    RecurrentOp,
    RnnOp,
    Weights,
    recurrent_network,
)
from ..builder import AtenBuilder
from ..table import operator
from .constants import refuse_training


class _Cell(NamedTuple):
    kind: type[RecurrentOp]
    options: dict[str, Any]


_CELLS = {
    "lstm": _Cell(LstmOp, {}),
    "gru": _Cell(GruOp, {}),
    "rnn_tanh": _Cell(RnnOp, {}),
    "rnn_relu": _Cell(RnnOp, {"activations": (Activation("relu"),)}),
}


def _network(
    cell: _Cell,
    b: AtenBuilder,
    x: Tensor,
    states: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    depth: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Tensor]:
    refuse_training(train and dropout > 0 and depth > 1)
    reversals = [False, True] if bidirectional else [False]
    count = len(parameters) // (depth * len(reversals))
    groups = (parameters[start : start + count] for start in range(0, len(parameters), count))
    weights = (_weights(group, has_biases) for group in groups)
    layers = [
        [Direction(next(weights), reverse=reverse, **cell.options) for reverse in reversals]
        for _ in range(depth)
    ]
    return recurrent_network(cell.kind, x, layers, _listed(states), batch_first=batch_first)


def _step(
    cell: _Cell, b: AtenBuilder, x: Tensor, states: Tensor | Sequence[Tensor], *parameters: Any
) -> Tensor | list[Tensor]:
    """A network of one layer, over one step."""
    x, *initial = (b.reshape(each, (1, *each.shape)) for each in (x, *_listed(states)))
    layers = [[Direction(Weights(*parameters), **cell.options)]]
    _outputs, *last = recurrent_network(cell.kind, x, layers, initial)
    last = [b.reshape(state, state.shape[1:]) for state in last]
    return last[0] if isinstance(states, Tensor) else last


@operator("mkldnn_rnn_layer")
def lstm_layer(b: AtenBuilder, x: Tensor, *arguments: Any) -> list[Tensor | None]:
    """One direction of one layer, which is what PyTorch traces an LSTM into on a CPU."""
    parameters, states, (reverse, _sizes, _mode, _width, _depth, has_biases, *_) = (
        arguments[:4],
        arguments[4:6],
        arguments[6:],
    )
    layers = [[Direction(_weights(parameters, has_biases), reverse=reverse)]]
    initial = [b.reshape(state, (1, *state.shape[-2:])) for state in states]
    y, *last = recurrent_network(LstmOp, x, layers, initial)
    last = [b.reshape(new, old.shape) for new, old in zip(last, states, strict=True)]
    return [y, *last, None]  # The last is a workspace, which only oneDNN can fill.


def _weights(group: Sequence[Tensor], has_biases: bool) -> Weights[Tensor]:
    """Two matrices, then two biases if any, and then the projection if any."""
    projection = group[-1] if len(group) % 2 else None
    return Weights(*group[: 4 if has_biases else 2], projection=projection)


def _listed(states: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return [states] if isinstance(states, Tensor) else states


for _name, _cell in _CELLS.items():
    operator(f"{_name}.input")(partial(_network, _cell))
    operator(f"{_name}_cell")(partial(_step, _cell))
