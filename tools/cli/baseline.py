"""`braze bench --baseline`: what a change of pipeline, or a tuning log, does to a model."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ...dialects.core.types.literal import Array
from ...driver.interface import Model
from ...driver.measuring.compare import Side, describe_outputs, warm_up
from ...driver.measuring.ratios import CONFIDENCE, Ratio, compare
from ...driver.request import Request
from ..progress import time_bar
from ..tables import duration, print_table

_SIDES = ("yours", "baseline")


def bench_against(
    requests: tuple[Request, Request],
    inputs_for: Callable[[Model], dict[str, Array]],
    threads: int,
    seconds: float,
    as_json: bool,
) -> None:
    """The user's request comes first, and the baseline's second."""
    warm_up(requests, threads)
    yours, baseline = [Side(request, threads) for request in requests]
    inputs = inputs_for(baseline.model)
    outputs = yours.differences(baseline, inputs)
    with time_bar("Timing", seconds) as show:
        ratio = compare(yours.copies(inputs), baseline.copies(inputs), seconds, on_progress=show)
    figures = [yours.figures(ratio.seconds), baseline.figures(ratio.baseline_seconds)]
    (_print_json if as_json else _print_text)(figures, outputs, ratio)


def _print_json(figures: list[dict[str, float]], outputs: list[Any], ratio: Ratio) -> None:
    timing = {
        "verdict": ratio.verdict,
        "ratio": ratio.estimate,
        "interval": [ratio.low, ratio.high],
        "confidence": CONFIDENCE,
        "rounds": ratio.rounds,
    }
    sides = dict(zip(_SIDES, figures, strict=True))
    print(json.dumps({**sides, "outputs": outputs, "time": timing}, indent=2))


def _print_text(figures: list[dict[str, float]], outputs: list[Any], ratio: Ratio) -> None:
    rows = [
        ["kernels", *(str(each["kernels"]) for each in figures)],
        ["scratch", *(f"{each['scratch_bytes']:,} bytes" for each in figures)],
        ["compile time", *(duration(each["compile_seconds"]) for each in figures)],
        ["median", *(duration(each["median_seconds"]) for each in figures)],
    ]
    print_table(rows, ["", *_SIDES])
    print()
    print_table([*(["outputs", line] for line in describe_outputs(outputs)), ["time", str(ratio)]])
