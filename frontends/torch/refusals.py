"""Gathering all that a program has and Braze lacks, to report it at once."""

from __future__ import annotations

from collections import defaultdict

from torch.fx import Node

from ...dialects.core.locations import LocatedError
from ...errors import BrazeError, OpenSizeError


class Refusals:
    """What is not supported, and where."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = defaultdict(list)
        self._shapes_suffice = True

    def add(self, what: str, error: BrazeError | str, place: str) -> None:
        self._shapes_suffice &= isinstance(error, OpenSizeError)
        reason = error.args[0] if isinstance(error, BrazeError) else error
        reason = error.reason if isinstance(error, LocatedError) else reason
        self._places[f"{what}: {reason}"].append(place)

    def check(self) -> None:
        lines = [
            f"{reason} (at {first}{f' and {len(others)} more' if others else ''})"
            for reason, (first, *others) in self._places.items()
        ]
        if lines and self._shapes_suffice:
            raise OpenSizeError("; ".join(lines))
        if lines:
            raise BrazeError("\n  ".join(["cannot import the PyTorch program:", *lines]))


def place_of(node: Node) -> str:
    """The path of the node's module, and its own name: `encoder.layer.0/linear_3`."""
    paths = [path for path, _kind in (node.meta.get("nn_module_stack") or {}).values()]
    return f"{paths[-1]}/{node.name}" if paths and paths[-1] else node.name
