"""The warnings that a compilation logs. They hold for its result, so a hit gives them again."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_LOGGER = logging.getLogger("braze")


@contextmanager
def collecting_notices() -> Iterator[list[str]]:
    """Collect the warnings that this thread logs. They are still logged as usual."""
    notices: list[str] = []
    thread = threading.get_ident()

    def collect(record: logging.LogRecord) -> bool:
        if threading.get_ident() == thread and record.levelno == logging.WARNING:
            notices.append(record.getMessage())
        return True

    _LOGGER.addFilter(collect)
    try:
        yield notices
    finally:
        _LOGGER.removeFilter(collect)


def repeat_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        _LOGGER.warning("%s", notice)
