"""`braze.tune` and `braze.read_trials`."""

from __future__ import annotations

import logging
import os
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ...errors import BrazeError
from ...passes.schedule.search.log import read_log
from ...runtime.float_environment import default_float_environment
from ..arguments import check_amount, check_count, check_inputs, check_path, choose_threads
from ..request import Request
from ..rows import Rows
from ..samples import random_inputs
from ..sources import Source
from .strategy import CostModel, Search, Strategy, trial_rows
from .tuner import SEARCH_SHARE, Tuner
from .whole import WholeModel
from .workers import dask_workers, local_workers


@default_float_environment()
def tune(
    source: Source,
    log: str | os.PathLike[str] | None = None,
    *,
    search: Search | None = None,
    cost_model: CostModel | None = None,
    candidates: int = 16,
    seconds: float = 60.0,
    trials: int | None = None,
    inputs: Mapping[str, Any] | None = None,
    threads: int | None = None,
    dask: str | None = None,
    **options: Any,
) -> Rows:
    """Search for faster schedules. There is a row for each trial, those from the log included.

    log: the file that `compile(tuning=...)` takes. If it exists, the search goes on from it.
    search: `search(s, random, trials)` applies primitives to a kernel in plain loops, and may
        return a dictionary of what it chose. By default, the fastest schedules are varied.
    cost_model: `cost_model(candidates, trials)` gives a number for each candidate's row. Of so
        many `candidates`, only the one with the least number is timed.
    seconds, trials: the search ends when either is used up.
    inputs: arrays by name. By default, random ones.
    dask: the address of a Dask scheduler, whose workers run the trials.
    options: keywords of `compile`, such as `shapes`.
    """
    for name, function in (("search", search), ("cost_model", cost_model)):
        if function is not None and not callable(function):
            raise BrazeError(f"{name} must be a function, not {function!r}")
    if "tuning" in options:
        raise BrazeError("tune takes no tuning: it goes on from its log")
    strategy = Strategy(search, cost_model, check_count("candidates", candidates))
    seconds, arrays = check_amount("seconds", seconds), check_inputs(inputs)
    most = None if trials is None else check_count("trials", trials)
    filename = None if log is None else check_path(log)
    request, threads = Request.native(source, options, arrays), choose_threads(threads)
    model = WholeModel(request, threads, lambda x: arrays or random_inputs(x, request.shapes))
    tuner, start = Tuner(model, filename, strategy), time.perf_counter()
    with dask_workers(dask, tuner.machine) if dask else local_workers() as workers:
        batches = tuner.search(workers, seconds * SEARCH_SHARE, most)
        reasons = [outcome.reason for outcomes in batches for outcome in outcomes]
    warn = logging.getLogger("braze").warning
    for reason, count in Counter(filter(None, reasons)).most_common():
        warn("warning: %d of %d candidates %s", count, len(reasons), reason)
    if not reasons and (refusals := [k.refusal for k in tuner.kernels.values() if k.refusal]):
        warn("warning: the search made no schedule that could be tried: %s", refusals[0])
    tuner.confirm((time.perf_counter() - start) * (1 - SEARCH_SHARE) / SEARCH_SHARE)
    return Rows(row for key, each in tuner.kernels.items() for row in trial_rows(key, each.record))


def read_trials(log: str | os.PathLike[str]) -> Rows:
    """A row for each trial in a tuning log, with its schedule and its time."""
    return Rows(
        {**row, "target": key.target, "threads": record.threads}
        for key, record in read_log(check_path(log)).items()
        for row in trial_rows(key.kernel, record)
    )
