"""Passes, and what they are written with. `docs/writing-passes.md` shows how."""

from ..dialects.graph import Builder, Tensor
from .base import Pass
from .patterns import constant, op
from .rewriting import Rule, rewrite, rewrite_pass, rule

__all__ = ["Builder", "Pass", "Rule", "Tensor", "constant", "op", "rewrite", "rewrite_pass", "rule"]
