"""The gradients of the scalar functions and of casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ..builder import Builder, Tensor
from .table import RULES


def _pow(b: Builder, g: Tensor, y: Tensor, x: Tensor, n: Tensor) -> list[Tensor]:
    """The selects keep `0 * inf` out of the slopes of `x ** 0` and `0 ** n`, which are 0."""
    by_base = n * x ** b.select(b.eq(n, 0), 1, n - 1)
    return [g * by_base, g * (y * b.log(b.select(b.eq(x, 0), 1, x)))]


def _extreme(b: Builder, g: Tensor, y: Tensor, *operands: Tensor) -> list[Tensor]:
    """Equal operands get half each."""
    share = b.select(b.eq(*operands), g * 0.5, g)
    return [b.select(b.eq(x, y), share, 0) for x in operands]


SLOPES: dict[str, Callable[..., Any]] = {
    "add": lambda b, g, y, u, v: [g, g],
    "sub": lambda b, g, y, u, v: [g, -g],
    "mul": lambda b, g, y, u, v: [g * v, g * u],
    "div": lambda b, g, y, u, v: [g / v, -(g * y) / v],
    "rem": lambda b, g, y, u, v: [g, g * b.round((y - u) / v)],
    "pow": _pow,
    "fma": lambda b, g, y, u, v, w: [g * v, g * u, g],
    "min": _extreme,
    "max": _extreme,
    "neg": lambda b, g, y, x: -g,
    "abs": lambda b, g, y, x: b.select(x > 0, g, b.select(x < 0, -g, 0)),
    "relu": lambda b, g, y, x: b.select(y > 0, g, 0),
    "sqrt": lambda b, g, y, x: g * 0.5 / y,
    "exp": lambda b, g, y, x: g * y,
    "log": lambda b, g, y, x: g / x,
    "tanh": lambda b, g, y, x: g * (1 - y * y),
    "sigmoid": lambda b, g, y, x: g * (y * (1 - y)),
    "erf": lambda b, g, y, x: g * (b.exp(-(x * x)) * (2 / math.sqrt(math.pi))),
    "sin": lambda b, g, y, x: g * b.cos(x),
    "cos": lambda b, g, y, x: -(g * b.sin(x)),
    "atan": lambda b, g, y, x: g / (1 + x * x),
    "logaddexp": lambda b, g, y, u, v: [g * b.sigmoid(u - v), g * b.sigmoid(v - u)],
    "select": lambda b, g, y, c, u, v: [None, g, g],  # The sweep masks each side, further back.
    # Steps are flat wherever they have a slope, but a narrower float stands for the same number.
    **dict.fromkeys(("floor", "ceil", "round"), lambda b, g, y, x: None),
    **dict.fromkeys(("cast", "round_tf32", "stop_fusion"), lambda b, g, y, x, **_: g),
}
RULES.update({f"graph.{name}": rule for name, rule in SLOPES.items()})
