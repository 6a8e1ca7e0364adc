"""How an importer says that it cannot go on without the values of some inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import LocationAttr

from ...dialects.core.locations import LocatedError


class ValuesNeeded(LocatedError):
    """These inputs decide a shape. Only `braze.compile` and `braze.evaluate` can wait for them."""

    model: Any
    """The front end's model, to import again once they are known."""

    def __init__(self, location: LocationAttr, reason: str, names: Sequence[str]) -> None:
        super().__init__(location, reason)
        self.names = names
