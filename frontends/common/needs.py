"""How an importer says that it cannot go on without the values or the shapes of inputs."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import LocationAttr

from ...dialects.core.locations import LocatedError, describe
from ...errors import OpenSizeError


class ValuesNeeded(LocatedError):
    """The values of these inputs decide a shape.

    `braze.compile` and `braze.evaluate` then wait for a call. To anything else it is an error.
    """

    def __init__(self, location: LocationAttr, reason: str, names: Sequence[str]) -> None:
        super().__init__(location, reason)
        self.names = names


class ShapesNeeded(LocatedError, OpenSizeError):
    """An `OpenSizeError` at a node."""

    @property
    def obstacle(self) -> str:
        return ": ".join(filter(None, [describe(self.location), self.reason]))
