"""Naming the line of a user's function in a message about what it did."""

from __future__ import annotations

import traceback
from collections.abc import Callable

from xdsl.dialects.builtin import LocationAttr
from xdsl.utils.exceptions import VerifyException

from ...dialects.core.extensions import users_line
from ...dialects.core.locations import LocatedError
from ...errors import BrazeError


def defined_at(function: object) -> str:
    """` (file:line)` of a user's function, and nothing for one of Braze's."""
    code = getattr(function, "__code__", None)
    if code is None or (function.__module__ or "").partition(".")[0] == "braze":
        return ""
    return f" ({code.co_filename}:{code.co_firstlineno})"


def is_misuse(error: Exception, function: Callable[..., object]) -> bool:
    """Whether Braze refused what a user's function asked of it, as it does f32 plus i32."""
    is_refusal = type(error) in (VerifyException, BrazeError, LocatedError)
    return is_refusal and bool(defined_at(function))


def misuse(error: Exception, location: LocationAttr, who: str) -> LocatedError:
    """The refusal, at its place in the IR and with the user's line that led to it."""
    reason = error.reason if isinstance(error, LocatedError) else str(error)
    line = users_line(traceback.walk_tb(error.__traceback__))
    return LocatedError(location, f"{who}: {reason}{'' if line in reason else line}")
