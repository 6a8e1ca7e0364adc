"""How a command ends: with one message for a user's mistake, and an exit status.

What needs xDSL is imported only after a mistake, because a saved model runs without it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from .._system import check_system
from ..errors import BrazeError

# What a shell reports for a process that a signal ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def exit_status(command: Callable[[], int]) -> int:
    """Run a command. A user's mistake is one message and the status 1."""
    try:
        check_system()
    except BrazeError as error:  # `report` needs dependencies, which may not load there.
        print(f"error: {error}", file=sys.stderr)
        return 1
    try:
        status = command()
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        report(error)
    except MemoryError as error:
        report(BrazeError(f"out of memory: {error}"))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        from ..driver.pipeline import PassFailure

        if not isinstance(error, BrazeError | PassFailure):
            raise
        report(error)
    return 1


def report(error: Exception) -> None:
    from ..dialects.core.locations import LocatedError, describe

    is_placed = isinstance(error, LocatedError) and describe(error.location)
    message = error if is_placed else f"error: {error}"
    print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
