"""A model with timers in it, which say how long each call site takes."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.types.literal import Array
from ...passes.loop.time_calls import TimeCalls, call_sites
from ..interface import Stats, run_of
from ..model import native_model

# Enough for a steady median, and to compare the clock's rate with Python's.
_RUNS_KEPT = 2000


class Stopwatch:
    """Puts the timers into a module at the loop level, and compiles it."""

    def __init__(self, module: ModuleOp, threads: int) -> None:
        self.sites = call_sites(module)
        TimeCalls().run(module)
        self.model = native_model(module, threads)
        self._run = run_of(self.model)
        self._records: deque[tuple[float, Array]] = deque(maxlen=_RUNS_KEPT)

    @property
    def stats(self) -> Stats:
        """The model's, without the timers."""
        return Stats(len(self.sites), self.model.stats.scratch_bytes)

    def run(self, inputs: Mapping[str, Any]) -> None:
        times = self._run(inputs)[-1]
        self._records.append((time.perf_counter(), times))

    def forget(self) -> None:
        self._records.clear()

    def medians(self, site_sets: Iterable[list[int]]) -> list[tuple[float, int]]:
        """For each set of sites, the seconds and the calls in a run, from two runs or more."""
        times = np.stack([times for _, times in self._records])
        seconds_per_tick = _rate(np.array([now for now, _ in self._records]), times[:, -1, 0])
        found = (np.median(times[:, numbers].sum(axis=1), axis=0) for numbers in site_sets)
        return [(float(ticks * seconds_per_tick), int(calls)) for ticks, calls in found]


def _rate(seconds: Array, ticks: Array) -> float:
    """The seconds in a tick. It is a median, as a thread may be interrupted between the clocks."""
    apart = max(len(ticks) // 4, 1)
    return float(np.median((seconds[apart:] - seconds[:-apart]) / (ticks[apart:] - ticks[:-apart])))
