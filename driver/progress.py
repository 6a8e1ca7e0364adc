"""Showing on a terminal how far a long compilation has come."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A shorter wait needs no explanation, and a display would only flicker.
_PATIENCE_SECONDS = 2.0
_REDRAW_SECONDS = 0.25

# Of compilations that run at once, only the first is shown.
_terminal = threading.Lock()


class Progress:
    """The compiler writes its step here, and another thread may draw it."""

    step: tuple[str, int, int] = "reading", 0, 1
    """What is being done, how many parts of it are done, and how many there are."""

    def count_kernels(self, done: int, total: int) -> None:
        self.step = "machine code", done, total


@contextmanager
def showing_progress(filename: str | None) -> Iterator[Progress]:
    progress, finished = Progress(), threading.Event()
    if not (_is_terminal(sys.stderr) and _terminal.acquire(blocking=False)):
        yield progress
        return
    title = f"Compiling {os.path.basename(filename or '')}".strip()
    drawer = threading.Thread(target=_draw, args=(title, progress, finished), daemon=True)
    try:
        drawer.start()
        yield progress
    finally:
        finished.set()
        _terminal.release()
        if drawer.is_alive():
            drawer.join()


def _is_terminal(stream: object) -> bool:
    """A standard stream may be missing, or any object that can be written to."""
    return not getattr(stream, "closed", False) and getattr(stream, "isatty", bool)()


def _draw(title: str, progress: Progress, finished: threading.Event) -> None:
    start = time.monotonic()
    if finished.wait(_PATIENCE_SECONDS):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    # What a pass prints to the terminal goes above the line. What it prints to a pipe stays there.
    console, shares = Console(stderr=True), _is_terminal(sys.stdout)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=shares) as live:
        while not finished.is_set():
            name, done, total = progress.step
            count = f" ({done} of {total})" if total > 1 else ""
            line = f"{title}, {time.monotonic() - start:.0f} s: {name}{count}"
            live.update(Text(line, no_wrap=True, overflow="ellipsis"), refresh=True)
            finished.wait(_REDRAW_SECONDS)
