"""`braze bench`: time a model, on given or random inputs."""

from __future__ import annotations

import json
import logging
import statistics
import time
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ...dialects.core.types.literal import Array
from ...driver.arguments import Shapes, choose_threads
from ...driver.gpu import GpuModel, SimulatedModel
from ...driver.interface import run_of
from ...driver.measuring.timing import measure
from ...driver.profile.limits import measure_limits
from ...driver.profile.profiler import Profiler
from ...driver.profile.report import kernel_rows
from ...driver.samples import random_inputs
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

if TYPE_CHECKING:
    from ...driver.profile.estimates import Estimate


def add_flags(parser: ArgumentParser) -> None:
    add_running_flags(parser)
    parser.add_shape_flag()
    add = parser.add_argument
    add("--seconds", type=float, default=2.0, help="how long to measure (2)")
    add("--json", action="store_true", help="print the report as one JSON object")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--profile", action="store_true", help="show where the time goes, by kernel")
    add("--baseline", action="store_true", help="compare with the default pipeline")
    add("--baseline-model", metavar="FILE", help="compare with the default pipeline on this source")


def execute(settings: Namespace) -> None:
    seconds = check_seconds(settings)
    inputs, shapes = given_inputs(settings)
    if settings.baseline or settings.baseline_model:
        return _compare(settings, inputs, shapes)
    start = time.perf_counter()
    profiler = _profiler(settings, shapes) if settings.profile else None
    model = profiler.model if profiler else open_model(settings, shapes)
    compile_seconds = time.perf_counter() - start
    inputs = inputs or random_inputs(model, shapes)
    report: dict[str, Any] = {"compile_seconds": compile_seconds}
    if isinstance(model, SimulatedModel):  # The interpreter's time says nothing of a GPU's.
        estimates, counts = _estimates(settings, shapes), model.count(inputs)
        if not settings.json:
            _print_estimates(estimates)
            return print_counts(counts)
        report["estimates"] = [{**x._asdict(), "tiling": x.tiling._asdict()} for x in estimates]
        report["counts"] = [{"kernel": name, **asdict(each)} for name, each in counts.items()]
        return print(json.dumps(report, indent=2))
    with time_bar("Timing", seconds) as show:
        times = measure(partial(profiler.run if profiler else run_of(model), inputs), seconds, show)
    low, median, high = statistics.quantiles(times, n=4)
    report |= asdict((profiler or model).stats)
    report |= {"median_seconds": median, "quartile_seconds": [low, high]}
    report |= {"fastest_seconds": min(times), "samples": len(times)}
    if isinstance(model, GpuModel) and not model.state:
        report["device_seconds"] = statistics.median(model.time(inputs) for _ in times)
    if not settings.json:
        _print_times(report)
    if profiler:
        kernels = profiler.kernels()
        kinds = sorted({"f32", *operations_of(kernels)})
        limits = measure_limits(profiler.target, choose_threads(settings.threads), kinds)
        report |= {"profile": kernel_rows(kernels), "peak": limits._asdict()}
        if not settings.json:
            print_profile(kernels, limits)
    if settings.json:
        print(json.dumps(report, indent=2))


def _print_times(report: Mapping[str, Any]) -> None:
    rows = {
        "compile time": duration(report["compile_seconds"]),
        "kernels": str(report["kernels"]),
        "scratch": f"{report['scratch_bytes']:,} bytes",
        "median": duration(report["median_seconds"]),
        "quartiles": " to ".join(map(duration, report["quartile_seconds"])),
        "fastest": duration(report["fastest_seconds"]),
        "samples": str(report["samples"]),
    }
    if "device_seconds" in report:
        rows["without transfers"] = duration(report["device_seconds"])
    print_table(rows.items())


def _estimates(settings: Namespace, shapes: Shapes) -> list[Estimate]:
    """They are read off the schedules, so they need a source that compiles before its call."""
    from ...driver.profile.estimates import estimates
    from ...frontends.common.needs import ValuesNeeded

    if not is_saved(settings):
        with suppress(ValuesNeeded):
            return estimates(native_request(settings, shapes, "an estimate"))
    return []


def _print_estimates(found: Sequence[Estimate]) -> None:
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
