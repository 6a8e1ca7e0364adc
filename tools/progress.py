"""A progress bar for work that is being timed."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

# Each redraw takes a core from the model, so the bar is drawn by hand, and seldom.
_REDRAW_SECONDS = 0.25


@contextmanager
def time_bar(title: str, seconds: float) -> Iterator[Callable[..., None]]:
    """It fills in so many seconds. Call what this gives now and then, perhaps with a remark."""
    console, start = Console(stderr=True), time.perf_counter()
    is_hidden = not console.is_terminal
    with Progress(console=console, auto_refresh=False, transient=True, disable=is_hidden) as bar:
        task = bar.add_task(title, total=seconds)

        def show(remark: str = "") -> None:
            elapsed = time.perf_counter() - start
            if elapsed - bar.tasks[0].completed >= _REDRAW_SECONDS:
                text = f"{title}: {remark}" if remark else title
                bar.update(task, description=text, completed=elapsed, refresh=True)

        yield show
