"""Checking a whole module."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp


def verify_module(module: ModuleOp) -> None:
    module.verify()
