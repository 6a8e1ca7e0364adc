"""`braze.compare`: what each of several pipelines does to each of several models."""

from __future__ import annotations

import logging
import os
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...dialects.core.types.literal import Array
from ...errors import BrazeError
from ...runtime.float_environment import default_float_environment
from ..arguments import check_amount, check_inputs, choose_threads
from ..building import build_program
from ..checking.comparison import largest_gap
from ..gpu import SimulatedModel
from ..interface import run_of
from ..model import program_model
from ..pipeline import Pipeline
from ..request import Request
from ..rows import Rows
from ..samples import random_inputs
from . import ratios
from .rivals import copies_of, mismatch
from .timing import measure


def compare(
    models: Any,
    pipelines: Mapping[str, Any] | Sequence[Any],
    *,
    seconds: float = 1.0,
    threads: int | None = None,
    **options: Any,
) -> Rows:
    """Time each model under each pipeline against the first. There is a row for each pair.

    models: a source that `compile` takes, a list of them, or a mapping from names to them. A
        model may also be a dictionary of its `source` and its own options.
    pipelines: a mapping from names to pipelines, or a list. Each is a `Pipeline`, `None` for the
        default one, or a dictionary of options, such as `{"fuse": False}`.
    seconds: how long to time each row.
    options: keywords of `compile`, such as `shapes`, and `inputs`, which are random by default.
    """
    seconds, threads = check_amount("seconds", seconds), choose_threads(threads)
    if not isinstance(pipelines, Mapping | list | tuple) or not pipelines:
        raise BrazeError('pipelines must map names to pipelines: {"default": None, "mine": mine}')
    variants = {name: _options_of(each) for name, each in _named(pipelines, "pipeline")}
    cases: dict[str, tuple[dict[str, Array], dict[str, Request]]] = {}
    for name, model in _named(models, "model"):
        own = options | (dict(model) if isinstance(model, Mapping) else {"source": model})
        source, inputs = own.pop("source", None), check_inputs(own.pop("inputs", None))
        if source is None:
            raise BrazeError(f'the model {name!r} is a dictionary, so it needs a "source"')
        requests = {key: Request.native(source, own | x, inputs) for key, x in variants.items()}
        cases[name] = inputs, requests
    rows = Rows()
    for name, (inputs, requests) in cases.items():
        if not rows:
            warm_up(requests.values(), threads)
        rows += [{"model": name, **row} for row in _rows(requests, inputs, threads, seconds)]
    return rows


def _named(given: Any, kind: str) -> list[tuple[str, Any]]:
    """What has no name goes by its file's, or by its position."""
    if isinstance(given, Mapping) and not (kind == "model" and "source" in given):
        return list(given.items())
    items = list(given) if isinstance(given, list | tuple) else [given]
    names = [
        os.path.basename(each)
        if isinstance(each, str | os.PathLike) and os.path.isfile(each)
        else getattr(each, "__name__", f"{kind}{number}")
        for number, each in enumerate(items)
    ]
    if len({*names}) < len(names):
        names = [f"{kind}{number}" for number in range(len(items))]
    return list(zip(names, items, strict=True))


def _options_of(variant: object) -> dict[str, Any]:
    if not isinstance(variant, Mapping | Pipeline | None):
        kind = type(variant).__name__
        raise BrazeError(f"expected a Pipeline, None or a dictionary of options, not a {kind}")
    return {"pipeline": variant} if isinstance(variant, Pipeline) else dict(variant or {})


def _rows(
    requests: Mapping[str, Request], inputs: dict[str, Array], threads: int, seconds: float
) -> list[dict[str, Any]]:
    (first, request), *others = requests.items()
    baseline = Side(request, threads)
    inputs = inputs or random_inputs(baseline.model, request.shapes)
    rows, medians = [], list[float]()
    for name, request in others:
        side = Side(request, threads)
        outputs = describe_outputs(side.differences(baseline, inputs))
        ratio = ratios.compare(side.copies(inputs), baseline.copies(inputs), seconds)
        medians.append(ratio.baseline_seconds)
        timing = {"ratio": ratio.estimate, "low": ratio.low, "high": ratio.high}
        words = {"verdict": ratio.verdict, "outputs": "; ".join(outputs)}
        rows.append({"pipeline": name, **side.figures(ratio.seconds), **timing, **words})
    median = statistics.median(medians or measure(baseline.copies(inputs)(), seconds))
    timing = {"ratio": 1.0, "low": 1.0, "high": 1.0, "verdict": "baseline", "outputs": "identical"}
    return [{"pipeline": first, **baseline.figures(median), **timing}, *rows]


class Side:
    """One way to compile a model, without the cache."""

    @default_float_environment()
    def __init__(self, request: Request, threads: int) -> None:
        start = time.perf_counter()
        self._program, self._threads = build_program(request, threads, cache=False), threads
        self._compile_seconds = time.perf_counter() - start
        self.model = program_model(self._program, threads)
        if isinstance(self.model, SimulatedModel):
            raise BrazeError("a comparison needs times, which the simulator does not give")

    def copies(self, inputs: Mapping[str, Array]) -> ratios.Maker:
        return copies_of(self._program, inputs, self._threads)

    def figures(self, seconds: float) -> dict[str, float]:
        return {
            "kernels": self.model.stats.kernels,
            "scratch_bytes": self.model.stats.scratch_bytes,
            "compile_seconds": self._compile_seconds,
            "median_seconds": seconds,
        }

    def differences(self, baseline: Side, inputs: Mapping[str, Array]) -> list[dict[str, Any]]:
        """How each output differs from the baseline's."""
        names = [port.name for port in baseline.model.outputs]
        if len(self.model.outputs) != len(names):
            raise BrazeError(
                f"the baseline has {len(names)} outputs, not {len(self.model.outputs)}"
            )
        return list(map(_difference, names, *(run_of(x.model)(inputs) for x in (baseline, self))))


def warm_up(requests: Iterable[Request], threads: int) -> None:
    """Compile each once, without warnings, so that imports do not count as compile time."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        for request in requests:
            Side(request, threads)
    finally:
        logging.disable(level)


def _difference(name: str, old: Array, new: Array) -> dict[str, Any]:
    """How one output differs. Infinities and NaNs count in `mismatch`, not in the largest gap."""
    is_same = (old.dtype, old.shape, old.tobytes()) == (new.dtype, new.shape, new.tobytes())
    return {
        "name": name,
        "identical": is_same,
        "largest_difference": largest_gap(old, new),
        "mismatch": mismatch(old, new),
    }


def describe_outputs(outputs: Sequence[dict[str, Any]]) -> list[str]:
    if wrong := [each for each in outputs if each["mismatch"]]:
        return [f"DIFFERENT: {each['name']}: {each['mismatch']}" for each in wrong]
    if all(each["identical"] for each in outputs):
        return ["identical"]
    largest = max(each["largest_difference"] for each in outputs)
    return [f"equal but for rounding: the largest difference is {largest:.3g}"]
