"""Two reasons why a node cannot be imported. They differ in a region that a run may skip."""

from __future__ import annotations

from ...dialects.core.locations import LocatedError
from ...errors import BrazeError


class ShapeError(LocatedError):
    """A node does not fit its inputs. That is an error only in a run that gets to it."""


class Refusal(BrazeError):
    """A fault of the file, or a limit of Braze. It is reported while compiling, wherever it is."""
