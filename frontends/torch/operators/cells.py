"""What `nn.LSTMCell` becomes on CUDA: all of its step but the two products, and the gradient."""

from __future__ import annotations

from ....dialects.graph import Tensor
from ..builder import AtenBuilder
from ..table import operator


@operator("_thnn_fused_lstm_cell")
def lstm_cell(
    b: AtenBuilder, of_input: Tensor, of_hidden: Tensor, cell: Tensor, *biases: Tensor | None
) -> list[Tensor]:
    """The last result has the gates, for the gradient."""
    cell, *terms = b.promoted(cell, of_input, of_hidden, *[x for x in biases if x is not None])
    i, f, new, o = b.split(sum(terms[1:], terms[0]), [cell.shape[1]] * 4, 1)
    i, f, new, o = b.sigmoid(i), b.sigmoid(f), b.tanh(new), b.sigmoid(o)
    cell = f * cell + i * new
    return [o * b.tanh(cell), cell, b.concat([i, f, new, o], 1)]


@operator("_thnn_fused_lstm_cell_backward_impl")
def lstm_cell_backward(
    b: AtenBuilder,
    of_hidden: Tensor | None,
    of_cell: Tensor | None,
    before: Tensor,
    after: Tensor,
    gates: Tensor,
    has_bias: bool,
) -> list[Tensor]:
    """The gradients of the gates' sums, of the cell before the step, and of each bias."""
    given = [0 if each is None else each for each in (of_hidden, of_cell)]
    of_hidden, of_cell, before, after, gates = b.promoted(*given, before, after, gates)
    i, f, new, o = b.split(gates, [before.shape[1]] * 4, 1)
    squashed = b.tanh(after)
    g = of_cell + of_hidden * o * (1 - squashed * squashed)
    parts = [g * new * i * (1 - i), g * before * f * (1 - f), g * i * (1 - new * new)]
    of_gates = b.concat([*parts, of_hidden * squashed * o * (1 - o)], 1)
    return [of_gates, g * f, b.reduce("add", of_gates, [0])]
