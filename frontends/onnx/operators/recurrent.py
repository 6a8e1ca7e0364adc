"""LSTM, GRU and RNN: their weights are rearranged for the graph dialect's one cell of each kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....dialects.core.sizes.expr import Size
from ....dialects.graph import ConstantOp, GruOp, LstmOp, RnnOp, Tensor
from ....dialects.graph.activations import Activation
from ....dialects.graph.recurrent import Direction, RecurrentOp, Weights, recurrent_network
from ....errors import BrazeError
from ...common.failures import Refusal
from ..builder import NodeBuilder
from ..table import operator
from .checks import shaped

# Whether each direction is reversed.
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}

# Where ONNX keeps each of our gates: it has i, o, f, c for an LSTM and z, r, h for a GRU.
_GATE_ORDERS = {LstmOp: (0, 2, 3, 1), GruOp: (1, 0, 2), RnnOp: (0,)}
_PEEPHOLE_ORDER = (0, 2, 1)

# Our name, and the defaults of alpha and beta, which are those of the operator of that name.
_ACTIVATIONS: dict[str, tuple[str, tuple[float | None, ...]]] = {
    "relu": ("relu", ()),
    "tanh": ("tanh", ()),
    "sigmoid": ("sigmoid", ()),
    "softsign": ("softsign", ()),
    "softplus": ("softplus", ()),
    "leakyrelu": ("leaky_relu", (0.01,)),
    "thresholdedrelu": ("thresholded_relu", (1.0,)),
    "elu": ("elu", (1.0,)),
    "affine": ("affine", (1.0, 0.0)),
    "hardsigmoid": ("hard_sigmoid", (0.2, 0.5)),
    "scaledtanh": ("scaled_tanh", (None, None)),
}


@operator("LSTM")
def lstm(b: NodeBuilder, *inputs: Any, input_forget: int, **attributes: Any) -> list[Tensor]:
    return _layer(b, LstmOp, {"coupled": bool(input_forget)}, *inputs, **attributes)


@operator("GRU")
def gru(b: NodeBuilder, *inputs: Any, linear_before_reset: int, **attributes: Any) -> list[Tensor]:
    return _layer(b, GruOp, {"reset_first": not linear_before_reset}, *inputs, **attributes)


@operator("RNN")
def rnn(b: NodeBuilder, *inputs: Any, activations: list[bytes], **attributes: Any) -> list[Tensor]:
    if attributes["direction"] != "bidirectional" and len(activations) == 2:
        activations = activations[:1]  # the default has two, whatever the direction
    return _layer(b, RnnOp, {}, *inputs, activations=activations, **attributes)


def _layer(
    b: NodeBuilder,
    kind: type[RecurrentOp],
    options: dict[str, Any],
    x: Tensor,
    w: Tensor,
    r: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    h0: Tensor | None = None,
    c0: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    direction: str,
    hidden_size: int | None = None,
    layout: int = 0,
    clip: float | None = None,
    activations: Sequence[bytes] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
) -> list[Tensor]:
    _check(x, r, direction, layout, clip)
    count, order = len(_DIRECTIONS[direction]), _GATE_ORDERS[kind]
    hidden = r.shape[2] if hidden_size is None else hidden_size
    rows, batch = kind.GATES * hidden, x.shape[1 - layout]

    def laid_out(state: Tensor) -> Tensor:
        return b.transpose(state, [1, 0, 2]) if layout else state

    def by_direction(
        name: str, given: Tensor | None, shape: Sequence[Size], gates: Sequence[int]
    ) -> list[Any]:
        if given is None:
            return [None] * count
        pieces = b.split(shaped(b, name, given, (count, *shape)), [1] * count, 0)
        return [_reordered(b.reshape(piece, shape), gates) for piece in pieces]

    both_orders = [*order, *[kind.GATES + gate for gate in order]]
    weights = zip(
        by_direction("W", w, (rows, x.shape[2]), order),
        by_direction("R", r, (rows, hidden), order),
        by_direction("B", biases, (2 * rows,), both_orders),
        by_direction("P", peepholes, (3 * hidden,), _PEEPHOLE_ORDER),
        strict=True,
    )
    functions = _activations(kind, count, activations, activation_alpha, activation_beta)
    layer: list[Direction] = []
    for (w, r, both, p), reverse, used in zip(
        weights, _DIRECTIONS[direction], functions, strict=True
    ):
        bias, recurrent_bias = b.split(both, [rows, rows], 0) if both is not None else (None, None)
        own = Weights(w, r, bias, recurrent_bias, p)
        layer.append(Direction(own, reverse=reverse, activations=used, clip=clip, **options))
    shape = (batch, count, hidden) if layout else (count, batch, hidden)
    initial = [
        None if state is None else laid_out(_compact(b, shaped(b, name, state, shape)))
        for name, state in (("initial_h", h0), ("initial_c", c0))
    ]
    lengths = None if lengths is None else shaped(b, "sequence_lens", lengths, (batch,))
    y, *last = recurrent_network(kind, x, [layer], initial, lengths, batch_first=bool(layout))
    if lengths is not None:  # for an empty sequence ONNX Runtime gives zeros, not the first state
        last = [b.select(b.reshape(lengths, (batch, 1)) > 0, state, 0) for state in last]
    y = b.reshape(y, (*y.shape[:2], count, hidden))
    return [y if layout else b.transpose(y, [0, 2, 1, 3]), *map(laid_out, last)]


def _check(x: Tensor, r: Tensor, direction: str, layout: int, clip: float | None) -> None:
    if direction not in _DIRECTIONS:
        raise BrazeError(f"direction is forward, reverse or bidirectional, not {direction!r}")
    if layout not in (0, 1):
        raise BrazeError(f"layout is 0 or 1, not {layout}")
    if clip is not None and not clip > 0:
        raise BrazeError(f"clip must be positive, not {clip}")
    if x.rank != 3 or r.rank != 3:
        raise BrazeError(f"X and R must have three axes, not be {x.spec} and {r.spec}")


def _compact(b: NodeBuilder, state: Tensor) -> Tensor:
    """Exporters write out the default state of zeros in full. As a splat it is not stored."""
    op = state.value.owner
    is_zero = isinstance(op, ConstantOp) and not any(op.value.data.array.tobytes())
    return b.constant(0, state.dtype, state.shape) if is_zero else state


def _reordered(x: Tensor, order: Sequence[int]) -> Tensor:
    gates = x.builder.split(x, [x.shape[0] // len(order)] * len(order), 0)
    return x.builder.concat([gates[position] for position in order], 0)


def _activations(
    kind: type[RecurrentOp],
    directions: int,
    names: Sequence[bytes],
    alphas: Sequence[float],
    betas: Sequence[float],
) -> list[tuple[Activation, ...]]:
    """The activations of each direction. Only one that has an alpha or a beta uses one up."""
    each = len(kind.ACTIVATIONS)
    if not names:
        return [kind.ACTIVATIONS] * directions
    if len(names) != each * directions:
        raise BrazeError(f"expected {each * directions} activations, not {len(names)}")
    supplies, functions = (iter(alphas), iter(betas)), list[Activation]()
    for written in [name.decode(errors="replace") for name in names]:
        if written.lower() not in _ACTIVATIONS:
            raise Refusal(f"the activation {written!r} is not supported")
        name, defaults = _ACTIVATIONS[written.lower()]
        taken = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        parameters = tuple(number for number in taken if number is not None)
        if len(parameters) < len(taken):
            raise BrazeError(f"{written} needs an activation_alpha and an activation_beta")
        functions.append(Activation(name, parameters))
    return [tuple(functions[start : start + each]) for start in range(0, len(functions), each)]
