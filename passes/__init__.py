"""Passes, and what they are written with. `docs/guide/writing-passes.md` shows how."""

from ..dialects.graph import Builder, Tensor
from .rewriting.base import Pass
from .rewriting.patterns import constant, number, op, producer
from .rewriting.reporting import count, remark, warning
from .rewriting.rules import Rule, rewrite, rewrite_pass, rule

__all__ = [
    "Builder",
    "Pass",
    "Rule",
    "Tensor",
    "constant",
    "count",
    "number",
    "op",
    "producer",
    "remark",
    "rewrite",
    "rewrite_pass",
    "rule",
    "warning",
]
