"""Telling the user which operators PyTorch runs in Braze's place."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Mapping

from torch.fx import Node

from ...errors import BrazeError
from ...frontends.torch.refusals import Refusals, place_of
from ...frontends.torch.table import name_of

_warned: set[str] = set()


def fall_back(refused: Mapping[Node, str], is_allowed: bool) -> None:
    refusals = Refusals()
    for node, reason in refused.items():
        name = _operator_name(node)
        refusals.add(name, reason, place_of(node))
        if is_allowed:
            warn_once(name, f"Braze leaves {name} to PyTorch: {reason}")
    if not is_allowed:
        try:
            refusals.check()
        except BrazeError as error:
            raise BrazeError(f'{error}\nWith "fallback": True, PyTorch would run these.') from None


def warn_once(subject: str, message: str) -> None:
    """Python's own record of warnings is lost whenever a filter changes, as it does in a trace."""
    if subject not in _warned:
        _warned.add(subject)
        warnings.warn(message, stacklevel=2)


def forget_warnings() -> None:
    _warned.clear()


def _operator_name(node: Node) -> str:
    if node.target is operator.getitem:
        return _operator_name(node.all_input_nodes[0])
    name = name_of(node.target)
    # A custom operator that writes to its arguments comes inside one that does not.
    return name_of(node.args[0]) if name.startswith(_WRAPPERS) else name


_WRAPPERS = "higher_order.auto_functionalized"
