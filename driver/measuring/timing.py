"""Timing a call."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

# Calls are timed in batches at least this long, which dwarfs the cost of reading the clock.
_BATCH_SECONDS = 1e-3

# The fewest batches whose quartiles mean anything.
_FEWEST_BATCHES = 5
# A coarse clock may not move during a batch, and a ratio of times needs both above 0.
_LEAST_BATCH_SECONDS = 1e-9
# No call from Python is shorter, whatever such a clock says.
_LEAST_CALL_SECONDS = 1e-7


def measure(
    call: Callable[[], object],
    seconds: float,
    on_progress: Callable[[], None] = lambda: None,
) -> list[float]:
    """The seconds that one call takes, for each of the batches that fit in `seconds`."""
    call()  # the first call pays for page faults and for waking the threads
    calls = calls_in(_BATCH_SECONDS, time_batch(call, 1))
    times: list[float] = []
    start = time.perf_counter()
    while time.perf_counter() - start < seconds or len(times) < _FEWEST_BATCHES:
        on_progress()
        times.append(time_batch(call, calls))
    return times


def time_batch(
    call: Callable[[], object], calls: int, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The mean seconds of so many calls in a row."""
    start = clock()
    for _ in range(calls):
        call()
    return max(clock() - start, _LEAST_BATCH_SECONDS) / calls


def calls_in(batch_seconds: float, call_seconds: float) -> int:
    return math.ceil(batch_seconds / max(call_seconds, _LEAST_CALL_SECONDS))
