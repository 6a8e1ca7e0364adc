"""Profit: a policy chooses among the legal groups."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

from ....errors import BrazeError
from .partition import Partition

_POLICIES: dict[str, type[Policy]] = {}


class Policy(ABC):
    """Subclass it with a `name`, and `--fuse-ops --policy=NAME` finds it."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _POLICIES[cls.name] = cls

    @abstractmethod
    def decide(self, partition: Partition) -> None:
        """Call `partition.merge` for what should be compiled together. Leave the IR alone."""


def policy_named(name: str) -> Policy:
    if name not in _POLICIES:
        known = ", ".join(sorted(_POLICIES))
        raise BrazeError(f"there is no fusion policy called {name!r}; the policies are {known}")
    return _POLICIES[name]()
