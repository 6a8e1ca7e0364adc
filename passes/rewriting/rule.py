"""One rule: a pattern, and the function that builds what replaces a match."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import LocationAttr

from ...dialects.core.locations import LocatedError
from ...errors import BrazeError
from .patterns import OpPattern
from .user_errors import defined_at, is_misuse, misuse
from .views import STAGE_CLASSES

# Rules that make progress need a few rewrites for each operation, and one for each operand where
# they take a wide operation apart. Only rules that undo each other reach this limit.
REWRITES_PER_OPERAND = 32

ENDLESS = "never stops applying: it matches what it, or another rule, builds"


class Rule:
    """A pattern, and a function that builds what replaces a match. `rule` makes one."""

    def __init__(self, pattern: OpPattern, build: Callable[..., object]) -> None:
        self.pattern = pattern
        self.build = build
        self.name = build.__name__
        self.__doc__ = build.__doc__
        self.fits_terms = not STAGE_CLASSES.isdisjoint(pattern.kinds)
        parameters = list(inspect.signature(build).parameters)
        if not parameters or parameters[0] in {"root", *pattern.names()}:
            raise BrazeError(f"the rule {self.name} must take a builder first, then its captures")
        self._parameters = parameters[1:]
        for name in self._parameters:
            if name != "root" and name not in pattern.names():
                raise BrazeError(f"the rule {self.name} takes {name!r}, which its pattern lacks")

    def call(
        self, builder: object, root: object, capture: Callable[[str], Any], location: LocationAttr
    ) -> object:
        """What the function makes of one match."""
        arguments = {}
        for name in self._parameters:
            arguments[name] = root if name == "root" else capture(name)
        try:
            return self.build(builder, **arguments)
        except Exception as error:
            if is_misuse(error, self.build):
                raise misuse(error, location, f"the rule {self.name} failed") from None
            raise

    def fault(self, location: LocationAttr, operation: str, reason: str) -> LocatedError:
        """An error about what the rule gave for an operation."""
        line = defined_at(self.build)
        return LocatedError(location, f"{operation}: the rule {self.name} {reason}{line}")


def rule(pattern: OpPattern) -> Callable[[Callable[..., object]], Rule]:
    """Make a rule of a function that returns the replacement of a match, or None to leave it.

    Its first parameter is a builder. The others are the captures that it wants, and `root`, which
    is what it replaces. A capture is a `Tensor` in a graph, a `Term` in a te stage, and a `Value`
    in a loop kernel.
    """
    if not isinstance(pattern, OpPattern):
        raise BrazeError('a rule starts from an operation, as in @rule(op("neg", "x"))')
    return lambda build: Rule(pattern, build)
