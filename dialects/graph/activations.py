"""Activation functions by name, with their parameters: what a recurrent cell can be given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..core.attributes import Float, Option, with_decimal_point
from ..core.operation import require
from ..core.types.literal import Array
from .builder import Operand, Tensor


def leaky_relu(x: Tensor, alpha: Operand) -> Tensor:
    return x.builder.select(x < 0, x * alpha, x)


def thresholded_relu(x: Tensor, alpha: float) -> Tensor:
    return x.builder.select(x > alpha, x, 0)


def elu(x: Tensor, alpha: float) -> Tensor:
    """`exp(x) - 1` would cancel near 0. It is `2t / (1 - t)`, where `t` is `tanh(x / 2)`."""
    t = x.builder.tanh(x * 0.5)
    return x.builder.select(x < 0, t / (1 - t) * (2 * alpha), x)


def hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return x.builder.min(x.builder.relu(x * alpha + beta), 1)


def softplus(x: Tensor) -> Tensor:
    return x.builder.logaddexp(x, 0)


def softsign(x: Tensor) -> Tensor:
    return x / (x.builder.abs(x) + 1)


class _Definition(NamedTuple):
    parameters: int
    build: Callable[..., Tensor]
    numpy: Callable[..., Any]


_DEFINITIONS = {
    "relu": _Definition(0, lambda x: x.builder.relu(x), lambda x: np.maximum(x, 0)),
    "tanh": _Definition(0, lambda x: x.builder.tanh(x), np.tanh),
    "sigmoid": _Definition(0, lambda x: x.builder.sigmoid(x), lambda x: 1 / (1 + np.exp(-x))),
    "softplus": _Definition(0, softplus, lambda x: np.logaddexp(x, 0)),
    "softsign": _Definition(0, softsign, lambda x: x / (1 + np.abs(x))),
    "leaky_relu": _Definition(1, leaky_relu, lambda x, a: np.where(x >= 0, x, a * x)),
    "thresholded_relu": _Definition(1, thresholded_relu, lambda x, a: np.where(x > a, x, 0)),
    "elu": _Definition(1, elu, lambda x, a: np.where(x >= 0, x, a * np.expm1(x))),
    "affine": _Definition(2, lambda x, a, b: x * a + b, lambda x, a, b: a * x + b),
    "hard_sigmoid": _Definition(2, hard_sigmoid, lambda x, a, b: np.clip(a * x + b, 0, 1)),
    "scaled_tanh": _Definition(
        2, lambda x, a, b: x.builder.tanh(x * b) * a, lambda x, a, b: a * np.tanh(b * x)
    ),
}


class Activation(NamedTuple):
    """Written `tanh` or `hard_sigmoid(0.2, 0.5)`."""

    name: str
    parameters: tuple[float, ...] = ()

    def __call__(self, x: Tensor) -> Tensor:
        return _DEFINITIONS[self.name].build(x, *self.parameters)

    def numpy(self, x: Array) -> Array:
        return _DEFINITIONS[self.name].numpy(x, *self.parameters)

    def verify(self) -> None:
        known = ", ".join(_DEFINITIONS)
        require(self.name in _DEFINITIONS, f"expected one of {known}, not {self.name}")
        count = _DEFINITIONS[self.name].parameters
        require(len(self.parameters) == count, f"{self.name} takes {count} parameters")

    def __str__(self) -> str:
        numbers = ", ".join(with_decimal_point(repr(float(each))) for each in self.parameters)
        return f"{self.name}({numbers})" if numbers else self.name


@irdl_attr_definition
class Activations(Option[tuple[Activation, ...]]):
    name = "graph.activations"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> tuple[Activation, ...]:
        def parse_one() -> Activation:
            name, paren = parser.parse_identifier(), parser.Delimiter.PAREN
            numbers = parser.parse_optional_comma_separated_list(
                paren, lambda: Float.parse_bare(parser)
            )
            return Activation(name, tuple(numbers or ()))

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_one))

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(f"[{', '.join(map(str, self.data))}]")
