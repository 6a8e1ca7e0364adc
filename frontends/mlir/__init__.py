"""Upstream MLIR: StableHLO, and linalg on tensors. Each importer is loaded only when needed."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import extensions

_OWN = ("graph", "te", "loop")
_HLO = ("stablehlo", "chlo")
_LINALG = ("linalg", "arith", "math", "tensor", "scf")

# An operation's name, in custom or generic form. Comments and strings match too, to be passed over.
_DIALECT = "|".join((*_OWN, *_HLO, *_LINALG))
_OPERATION = re.compile(
    rf'//.*|"({_DIALECT})\.[\w.]+"\s*\(|"[^"\n]*"|(?<![\w.$@%#!-])({_DIALECT})\.[a-z]'
)


def find_importer(text: str) -> Callable[[str, str], ModuleOp] | None:
    """What turns this text and its file's name into a graph, or `None` for Braze's own IR."""
    has_linalg = False
    for match in _OPERATION.finditer(text):
        dialect = match[1] or match[2]
        if dialect in _OWN or dialect in extensions.DIALECTS:
            return None
        if dialect in _HLO:
            return import_module(".stablehlo", __name__).import_stablehlo
        has_linalg |= dialect in _LINALG
    return import_module(".linalg", __name__).import_linalg if has_linalg else None
