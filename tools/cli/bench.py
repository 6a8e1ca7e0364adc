"""`braze bench`: time a model, on given or random inputs."""

from __future__ import annotations

import logging
import statistics
import time
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...dialects.core.types.literal import Array
from ...driver.arguments import Shapes, choose_threads
from ...driver.gpu import GpuModel, SimulatedModel
from ...driver.interface import run_of
from ...driver.measuring.timing import measure
from ...driver.profile.limits import measure_limits
from ...driver.profile.profiler import Profiler
from ...driver.samples import random_inputs
from ...errors import BrazeError
from ..arguments import ArgumentParser
from ..progress import time_bar
from ..tables import duration, print_counts, print_table
from .options import (
    add_running_flags,
    check_seconds,
    given_inputs,
    is_saved,
    native_request,
    open_model,
)
from .profile import operations_of, print_profile


def add_flags(parser: ArgumentParser) -> None:
    add_running_flags(parser)
    parser.add_shape_flag()
    add = parser.add_argument
    add("--seconds", type=float, default=2.0, help="how long to measure (2)")
    add("--json", action="store_true", help="print a comparison as JSON")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--profile", action="store_true", help="show where the time goes, by kernel")
    add("--baseline", action="store_true", help="compare with the default pipeline")
    add("--baseline-model", metavar="FILE", help="compare with the default pipeline on this source")


def execute(settings: Namespace) -> None:
    seconds = check_seconds(settings)
    inputs, shapes = given_inputs(settings)
    if settings.baseline or settings.baseline_model:
        return _compare(settings, inputs, shapes)
    if settings.json:
        raise BrazeError("--json needs --baseline or --baseline-model")
    start = time.perf_counter()
    profiler = _profiler(settings, shapes) if settings.profile else None
    model = profiler.model if profiler else open_model(settings, shapes)
    compile_seconds = time.perf_counter() - start
    inputs = inputs or random_inputs(model, shapes)
    if isinstance(model, SimulatedModel):  # The interpreter's time says nothing of a GPU's.
        _print_estimates(settings, shapes)
        return print_counts(model.count(inputs))
    with time_bar("Timing", seconds) as show:
        times = measure(partial(profiler.run if profiler else run_of(model), inputs), seconds, show)
    low, median, high = statistics.quantiles(times, n=4)
    rows = {
        "compile time": duration(compile_seconds),
        "kernels": str((profiler or model).stats.kernels),
        "scratch": f"{model.stats.scratch_bytes:,} bytes",
        "median": duration(median),
        "quartiles": f"{duration(low)} to {duration(high)}",
        "fastest": duration(min(times)),
        "samples": str(len(times)),
    }
    if isinstance(model, GpuModel) and not model.state:
        on_device = statistics.median(model.time(inputs) for _ in times)
        rows["without transfers"] = duration(on_device)
    print_table(rows.items())
    if profiler:
        kernels = profiler.kernels()
        kinds = sorted({"f32", *operations_of(kernels)})
        limits = measure_limits(profiler.target, choose_threads(settings.threads), kinds)
        print_profile(kernels, limits)


def _print_estimates(settings: Namespace, shapes: Shapes) -> None:
    """They are read off the schedules, so they need a source that compiles before its call."""
    from ...driver.profile.estimates import estimates
    from ...frontends.common.needs import ValuesNeeded

    found = []
    if not is_saved(settings):
        with suppress(ValuesNeeded):
            found = estimates(native_request(settings, shapes, "an estimate"))
    rows = [
        [
            kernel,
            f"{tiling.family} {operand}",
            "x".join(map(str, extents)),
            f"{tiling.rows}x{tiling.columns}x{tiling.depth}",
            str(tiling.stages),
            str(tiling.parts),
            f"{seconds * 1e6:,.1f} us",
        ]
        for kernel, operand, extents, tiling, seconds in found
    ]
    if rows:
        headers = ["contraction", "by", "batch x M x K x N", "tile", "stages", "parts"]
        print_table(rows, [*headers, "estimated time"])
        print("These are the cost model's estimates for one call. Nothing was timed.\n")


def _profiler(settings: Namespace, shapes: Shapes) -> Profiler:
    request = native_request(settings, shapes, "--profile")
    return Profiler(request, choose_threads(settings.threads))


def _compare(settings: Namespace, inputs: dict[str, Array], shapes: Shapes) -> None:
    from .baseline import bench_against

    yours = native_request(settings, shapes, "--baseline")
    source = settings.baseline_model or yours.source
    baseline = replace(yours.with_pipeline(None), source=source, tuning=None)
    if settings.load_plugin and yours == baseline:
        advice = "a plug-in's pass runs only where --insert-before or its kin put it"
        logging.getLogger("braze").warning("warning: both pipelines are the default: %s", advice)
    bench_against(
        (yours, baseline),
        lambda model: inputs or random_inputs(model, shapes),
        choose_threads(settings.threads),
        settings.seconds,
        settings.json,
    )
