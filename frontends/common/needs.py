"""How an importer says that it cannot go on without the values of some inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import LocationAttr

from ...dialects.core.locations import LocatedError


class ValuesNeeded(LocatedError):
    """The values of these inputs decide a shape.

    `braze.compile` and `braze.evaluate` then wait for a call. To anything else it is an error.
    """

    model: Any
    """The front end's model, to import again once they are known."""

    def __init__(self, location: LocationAttr, reason: str, names: Sequence[str]) -> None:
        super().__init__(location, reason)
        self.names = names
