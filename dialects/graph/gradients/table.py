"""The tables, by the names of the operations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ..builder import Tensor

F = TypeVar("F", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}
EXPANSIONS: dict[str, Callable[..., Tensor]] = {}
"""For a primitive without a rule: `expand(b, *operands, **options)`, the same in simpler ones."""

NO_GRADIENT = {
    "graph.bitcast": "the bits of a number do not change smoothly with it",
    **dict.fromkeys(("graph.constant", "graph.iota", "graph.sizes"), "it has no operand"),
    **dict.fromkeys(
        ("graph.winograd_spread", "graph.winograd_collect"), "differentiate before --winograd"
    ),
    **{
        f"graph.{name}": "its result is not a float"
        for name in ("and", "or", "xor", "not", "shl", "shr", "eq", "ne", "lt", "le", "gt", "ge")
    },
}


def rule_of(name: str, table: dict[str, Callable[..., Any]] = RULES) -> Callable[[F], F]:
    def enter(rule: F) -> F:
        table[f"graph.{name}"] = rule
        return rule

    return enter


def zeros_like(x: Tensor) -> Tensor:
    return x.builder.constant(0, x.dtype, x.shape)
