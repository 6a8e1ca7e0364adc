"""`braze tune`: search for faster schedules, and write them to a log."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections import Counter
from contextlib import suppress

from rich.console import Console

from ...driver.arguments import check_path, choose_threads
from ...driver.measuring.ratios import Ratio
from ...driver.samples import random_inputs
from ...driver.tuning.tuner import SEARCH_SHARE, Tuner
from ...driver.tuning.whole import WholeModel
from ...driver.tuning.workers import Workers, dask_workers, local_workers
from ...errors import BrazeError
from ..arguments import ArgumentParser
from ..progress import time_bar
from ..tables import duration, print_table
from .options import add_model_flags, check_seconds, given_inputs, native_request


def add_flags(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_shape_flag()
    add = parser.add_argument
    add("-o", dest="log", metavar="LOG.json", required=True, help="if it exists, go on from it")
    add("--inputs", metavar="IN.npz", help="arrays by input name; by default random ones")
    add("--seconds", type=float, default=60.0, help="the time budget (60)")
    add("--dask", metavar="ADDRESS", help="run the trials on the workers of this Dask scheduler")


def execute(settings: Namespace) -> None:
    seconds = check_seconds(settings)
    if settings.tuning is not None:
        raise BrazeError("braze tune takes no --tuning: it goes on from the log that -o names")
    inputs, shapes = given_inputs(settings)
    request, log = native_request(settings, shapes, "braze tune"), check_path(settings.log)
    with Console(stderr=True).status("Profiling"):
        threads = choose_threads(settings.threads)
        model = WholeModel(request, threads, lambda each: inputs or random_inputs(each, shapes))
        tuner = Tuner(model, log)
    where = dask_workers(settings.dask, tuner.machine) if settings.dask else local_workers()
    try:
        with where as workers:
            _search(tuner, workers, seconds * SEARCH_SHARE)
        print("Timing the whole model", file=sys.stderr)
        ratio = tuner.confirm(seconds * (1 - SEARCH_SHARE))
    except KeyboardInterrupt:
        with suppress(OSError):
            print(f"\nInterrupted. The same command goes on from {log}.", file=sys.stderr)
        raise
    _report(tuner, ratio)


def _search(tuner: Tuner, workers: Workers, seconds: float) -> None:
    if workers.left_out:
        count = f"{workers.left_out} of {workers.left_out + workers.slots}"
        print(f"warning: left out {count} workers, as unlike this machine", file=sys.stderr)
    trials, troubles = 0, Counter[str]()
    with time_bar("Searching", seconds) as show:
        for outcomes in tuner.search(workers, seconds):
            trials += len(outcomes)
            troubles.update(each.reason for each in outcomes if each.reason)
            gain = sum(each.share * (1 - each.to_beat) for each in tuner.kernels.values())
            show(f"{trials} trials, about {gain:.0%} saved")
    for reason, count in troubles.most_common():
        print(f"warning: {count} of {trials} candidates {reason}", file=sys.stderr)


def _report(tuner: Tuner, ratio: Ratio | None) -> None:
    rows = [
        [
            kernel.subject.op.symbol_name,
            f"{kernel.share:.0%}",
            str(len(kernel.record.tried)),
            f"{kernel.record.kept.ratio:.2f}" if kernel.record.kept else "-",
            kernel.record.about,
        ]
        for kernel in sorted(tuner.kernels.values(), key=lambda kernel: -kernel.share)
    ]
    print_table(rows, ["kernel", "share", "tried", "tuned / default", "about"])
    if ratio is None:
        print("\nNothing made the whole model measurably faster, so the default schedules stay.")
    else:
        times = f"{duration(ratio.seconds)} against {duration(ratio.baseline_seconds)}"
        print(f"\nThe whole model: {times}, {ratio}")
