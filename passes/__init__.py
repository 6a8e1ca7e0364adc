"""Passes, and what they are written with. `docs/guide/writing-passes.md` shows how."""

from typing import TYPE_CHECKING

from ..dialects.graph import Builder, Tensor
from .rewriting.base import Pass
from .rewriting.functions import loop_pass
from .rewriting.patterns import array, constant, number, op, options, producer
from .rewriting.reporting import count, remark, warning
from .rewriting.rules import Rule, rewrite, rewrite_pass, rule

if TYPE_CHECKING:
    from .schedule import kernel_pass

__all__ = [
    "Builder",
    "Pass",
    "Rule",
    "Tensor",
    "array",
    "constant",
    "count",
    "kernel_pass",
    "loop_pass",
    "number",
    "op",
    "options",
    "producer",
    "remark",
    "rewrite",
    "rewrite_pass",
    "rule",
    "warning",
]


def __getattr__(name: str) -> object:
    """The schedule primitives are imported on demand, so that a graph pass starts without them."""
    if name != "kernel_pass":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .schedule import kernel_pass

    return kernel_pass
