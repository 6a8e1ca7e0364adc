"""`braze bench --baseline`: what a change of pipeline, or a tuning log, does to a model."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rich.console import Console

from ...dialects.core.types.literal import Array
from ...driver.building import build_program
from ...driver.checking.comparison import distance
from ...driver.gpu import SimulatedModel
from ...driver.interface import Model, run_of
from ...driver.measuring.ratios import CONFIDENCE, Ratio, compare
from ...driver.measuring.rivals import copies_of, mismatch
from ...driver.model import program_model
from ...driver.request import Request
from ...errors import BrazeError
from ..progress import time_bar
from ..tables import duration, print_table

_SIDES = ("yours", "baseline")


class _Side:
    def __init__(self, request: Request, threads: int) -> None:
        start = time.perf_counter()
        self.program = build_program(request, threads, cache=False)
        self.compile_seconds = time.perf_counter() - start
        self.model = program_model(self.program, threads)

    def figures(self, seconds: float) -> dict[str, float]:
        return {
            "kernels": self.model.stats.kernels,
            "scratch_bytes": self.model.stats.scratch_bytes,
            "compile_seconds": self.compile_seconds,
            "median_seconds": seconds,
        }


def bench_against(
    requests: tuple[Request, Request],
    inputs_for: Callable[[Model], dict[str, Array]],
    threads: int,
    seconds: float,
    as_json: bool,
) -> None:
    """The user's request comes first, and the baseline's second."""
    with Console(stderr=True).status("Compiling"):
        _warm_up(requests, threads)
        yours, baseline = sides = [_Side(request, threads) for request in requests]
    names = [port.name for port in baseline.model.outputs]
    if len(yours.model.outputs) != len(names):
        raise BrazeError(f"the baseline has {len(names)} outputs, not {len(yours.model.outputs)}")
    inputs = inputs_for(baseline.model)
    outputs = list(
        map(_difference, names, *(run_of(each.model)(inputs) for each in (baseline, yours)))
    )
    first, second = [copies_of(side.program, inputs, threads) for side in sides]
    with time_bar("Timing", seconds) as show:
        ratio = compare(first, second, seconds, on_progress=show)
    figures = [yours.figures(ratio.seconds), baseline.figures(ratio.baseline_seconds)]
    (_print_json if as_json else _print_text)(figures, outputs, ratio)


def _warm_up(requests: Sequence[Request], threads: int) -> None:
    """Compile each once, without warnings, so that imports do not count as compile time."""
    logging.disable(logging.WARNING)
    try:
        if any(isinstance(_Side(each, threads).model, SimulatedModel) for each in requests):
            raise BrazeError("--baseline needs times, which the simulator does not give")
    finally:
        logging.disable(logging.NOTSET)


def _difference(name: str, old: Array, new: Array) -> dict[str, Any]:
    """How one output differs. Infinities and NaNs count in `mismatch`, not in the largest gap."""
    largest = None
    if old.shape == new.shape:
        gaps = distance(old, new)
        largest = float(gaps[np.isfinite(gaps)].max(initial=0))
    is_same = (old.dtype, old.shape, old.tobytes()) == (new.dtype, new.shape, new.tobytes())
    return {
        "name": name,
        "identical": is_same,
        "largest_difference": largest,
        "mismatch": mismatch(old, new),
    }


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
    print_table([*(["outputs", line] for line in _describe(outputs)), ["time", str(ratio)]])


def _describe(outputs: Sequence[dict[str, Any]]) -> list[str]:
    if wrong := [each for each in outputs if each["mismatch"]]:
        return [f"DIFFERENT: {each['name']}: {each['mismatch']}" for each in wrong]
    if all(each["identical"] for each in outputs):
        return ["identical"]
    largest = max(each["largest_difference"] for each in outputs)
    return [f"equal but for rounding: the largest difference is {largest:.3g}"]
