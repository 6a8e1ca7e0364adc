"""Passes, and what they are written with. `docs/writing-passes.md` shows how."""

from ..dialects.graph import Builder, Tensor
from .base import Pass
from .patterns import constant, number, op, producer
from .rewriting import Rule, rewrite, rewrite_pass, rule

__all__ = [
    "Builder",
    "Pass",
    "Rule",
    "Tensor",
    "constant",
    "number",
    "op",
    "producer",
    "rewrite",
    "rewrite_pass",
    "rule",
]
