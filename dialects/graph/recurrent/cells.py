"""The three cells, each as graph operations and, independently, in numpy."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from xdsl.irdl import irdl_op_definition, opt_prop_def

from ...core.attributes import Flag
from ...core.types.literal import Array
from ..activations import Activation
from ..builder import Tensor
from .base import RecurrentOp, Weights

_SIGMOID, _TANH = Activation("sigmoid"), Activation("tanh")


@irdl_op_definition
class RnnOp(RecurrentOp):
    """`h = f(x @ input.T + h @ recurrent.T + biases)`, with tanh by default. See `RecurrentOp`.

    %y, %h = graph.rnn %x, %w, %r, activations = [relu] : tensor<9x1x8xf32>, tensor<1x8xf32>
    """

    name = "graph.rnn"
    GATES: ClassVar[int] = 1
    ACTIVATIONS: ClassVar[tuple[Activation, ...]] = (_TANH,)

    def step(self, x: Tensor, w: Weights[Tensor], *states: Tensor) -> list[Tensor]:
        (f,), (h,) = self.functions, states
        return [f(_clipped(_gates(x, h, w), self.limit))]

    def numpy_step(self, x: Array, w: Weights[Array], *states: Array) -> list[Array]:
        (f,), (h,) = _numpy_functions(self), states
        return [f(x @ w.input.T + h @ w.recurrent.T + _or_0(w.bias) + _or_0(w.recurrent_bias))]


@irdl_op_definition
class GruOp(RecurrentOp):
    """A gated recurrent unit, with its gates in the order reset, update, new. See `RecurrentOp`.

    The reset gate scales the state's product, as in PyTorch and cuDNN, or with `reset_first` the
    state itself. The activations are for the first two gates, and for the new state.

    %y, %h = graph.gru %x, %w, %r, %h0, given = [h0] : tensor<9x1x8xf32>, tensor<1x8xf32>
    """

    name = "graph.gru"
    GATES: ClassVar[int] = 3
    ACTIVATIONS: ClassVar[tuple[Activation, ...]] = (_SIGMOID, _TANH)
    reset_first = opt_prop_def(Flag)

    def step(self, x: Tensor, w: Weights[Tensor], *states: Tensor) -> list[Tensor]:
        (f, g), (h,) = self.functions, states
        x_reset, x_update, x_new = _pieces(_linear(x, w.input, w.bias), 3)
        if self.options.get("reset_first"):
            sizes = [2 * h.shape[1], h.shape[1]]
            early, late = h.builder.split(w.recurrent, sizes, 0)
            biases = w.recurrent_bias
            early_bias, late_bias = (
                [None] * 2 if biases is None else h.builder.split(biases, sizes, 0)
            )
            h_reset, h_update = _pieces(_linear(h, early, early_bias), 2)
            h_new = _linear(f(_clipped(x_reset + h_reset, self.limit)) * h, late, late_bias)
        else:
            h_reset, h_update, h_new = _pieces(_linear(h, w.recurrent, w.recurrent_bias), 3)
            h_new = f(_clipped(x_reset + h_reset, self.limit)) * h_new
        update = f(_clipped(x_update + h_update, self.limit))
        new = g(_clipped(x_new + h_new, self.limit))
        return [(1 - update) * new + update * h]

    def numpy_step(self, x: Array, w: Weights[Array], *states: Array) -> list[Array]:
        (f, g), (h,) = _numpy_functions(self), states

        def recurrence(state: Array) -> list[Array]:
            return np.split(state @ w.recurrent.T + _or_0(w.recurrent_bias), 3, 1)

        seen, recalled = np.split(x @ w.input.T + _or_0(w.bias), 3, 1), recurrence(h)
        reset, update = f(seen[0] + recalled[0]), f(seen[1] + recalled[1])
        past = recurrence(reset * h)[2] if self.options.get("reset_first") else reset * recalled[2]
        return [update * h + (1 - update) * g(seen[2] + past)]


@irdl_op_definition
class LstmOp(RecurrentOp):
    """Long short-term memory, with its gates in the order input, forget, cell, output.

    If `coupled`, the forget gate is one less the input gate. The activations are for the gates,
    for what enters the cell state, and for what leaves it. See `RecurrentOp`.

    %y, %h, %c = graph.lstm %x, %w, %r, %b, given = [bias], reverse = true
        : tensor<9x1x8xf32>, tensor<1x8xf32>, tensor<1x8xf32>
    """

    name = "graph.lstm"
    GATES: ClassVar[int] = 4
    STATES: ClassVar[tuple[str, ...]] = ("h0", "c0")
    EXTRA_WEIGHTS: ClassVar[tuple[str, ...]] = ("bias", "recurrent_bias", "peepholes", "projection")
    ACTIVATIONS: ClassVar[tuple[Activation, ...]] = (_SIGMOID, _TANH, _TANH)
    coupled = opt_prop_def(Flag)

    def step(self, x: Tensor, w: Weights[Tensor], *states: Tensor) -> list[Tensor]:
        (f, entering, leaving), (h, c) = self.functions, states
        peepholes = None if w.peepholes is None else _pieces(w.peepholes, 3)

        def gate(total: Tensor, which: int, seen: Tensor) -> Tensor:
            return f(_clipped(total + peepholes[which] * seen if peepholes else total, self.limit))

        write, keep, new, show = _pieces(_gates(x, h, w), 4)
        write = gate(write, 0, c)
        keep = 1 - write if self.options.get("coupled") else gate(keep, 1, c)
        c = keep * c + write * entering(_clipped(new, self.limit))
        h = gate(show, 2, c) * leaving(c)
        return [h if w.projection is None else _linear(h, w.projection, None), c]

    def numpy_step(self, x: Array, w: Weights[Array], *states: Array) -> list[Array]:
        (f, g, _), (h, c) = _numpy_functions(self), states
        total = x @ w.input.T + h @ w.recurrent.T + _or_0(w.bias) + _or_0(w.recurrent_bias)
        sums = np.split(total, 4, 1)

        def peeping(which: int, state: Array) -> Any:
            return 0 if w.peepholes is None else np.split(w.peepholes, 3)[which] * state

        write = f(sums[0] + peeping(0, c))
        keep = 1 - write if self.options.get("coupled") else f(sums[1] + peeping(1, c))
        c = write * g(sums[2]) + keep * c
        h = f(sums[3] + peeping(2, c)) * self.functions[2].numpy(c)
        return [h if w.projection is None else h @ w.projection.T, c]


def _linear(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    product = x @ x.builder.transpose(weights, [1, 0])
    return product if bias is None else product + bias


def _gates(x: Tensor, h: Tensor, w: Weights[Tensor]) -> Tensor:
    return _linear(x, w.input, w.bias) + _linear(h, w.recurrent, w.recurrent_bias)


def _pieces(x: Tensor, count: int) -> list[Tensor]:
    return x.builder.split(x, [x.shape[-1] // count] * count, -1)


def _clipped(x: Tensor, limit: float) -> Tensor:
    return x if math.isinf(limit) else x.builder.min(x.builder.max(x, -limit), limit)


def _numpy_functions(op: RecurrentOp) -> list[Any]:
    """The activations, each clipping its argument."""
    return [lambda x, f=f: f.numpy(np.clip(x, -op.limit, op.limit)) for f in op.functions]


def _or_0(bias: Array | None) -> Any:
    return 0 if bias is None else bias
