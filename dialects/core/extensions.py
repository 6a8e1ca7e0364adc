"""What plug-ins have added. This imports nothing, so the cache can ask without loading xDSL."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xdsl.ir import Attribute, Dialect, Operation

OWN_DIALECTS = ("braze", "builtin", "func", "graph", "loop", "scalar", "te")

OPERATIONS: dict[str, type[Any]] = {}
"""The classes that `@operation` has made, by their names."""
DIALECTS: dict[str, Dialect] = {}
ONNX_OPERATORS: dict[tuple[str, str], dict[int, Callable[..., Any]]] = {}
"""By domain and name, each operator's converters, by the first opset that they are right for."""
INSTRUCTIONS: dict[str, Any] = {}
TARGETS: dict[str, Any] = {}
VERSIONS: dict[str, str] = {}
"""For each plug-in that was loaded, a digest of its source."""

_LIBRARIES = {"braze", "numpy", "xdsl", *sys.stdlib_module_names}


def is_extended() -> bool:
    return bool(OPERATIONS or DIALECTS or ONNX_OPERATORS or INSTRUCTIONS or TARGETS or VERSIONS)


def is_foreign(part: Operation | Attribute) -> bool:
    """Whether its dialect is a plug-in's or unknown. It means nothing until a pass lowers it."""
    if part.name == "builtin.unregistered":
        return True
    return part.name.partition(".")[0] in DIALECTS and part.name not in OPERATIONS


def describe_crash(error: BaseException) -> str:
    """One line for an exception: its kind, its message, and the user's last line that led to it."""
    return f"{type(error).__name__}: {error}{users_line(traceback.walk_tb(error.__traceback__))}"


def callers_line() -> str:
    """` (file:line)` of the user's call that has led here."""
    # Given no frame, `walk_stack` would skip the nearest few.
    return users_line(reversed(list(traceback.walk_stack(inspect.currentframe()))))


def users_line(stack: Iterable[tuple[FrameType, int]]) -> str:
    """` (file:line)` of the innermost frame that is no library's, or else of the innermost."""
    frames = list(stack)
    users = [each for each in frames if is_users(each[0])]
    return "".join(f" ({at.f_code.co_filename}:{line})" for at, line in (users or frames)[-1:])


def is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
