"""Several engines on one workload. They take turns, so a noisy machine slows all alike."""

import statistics
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .engines import Engine, OnnxRuntime
from .results import Row
from .worker import Failure, Outputs, Worker

TURN_SECONDS = 0.1

# Before each turn, so that the last engine's threads have stopped spinning.
REST_SECONDS = 0.1

# The share of integers that may differ: a class label flips where two scores tie.
TIES = 0.03


def race(
    path: Path,
    engines: dict[str, Engine],
    threads: int,
    rounds: int,
    allowed: dict[str, float] | None = None,
    reference: Engine | None = None,
) -> Row:
    """The figures of each engine, or its error. With no rounds, those of compiling only.

    An engine in `allowed` may have so large a `difference`. The others must agree elementwise.
    The `reference` is ONNX Runtime, unless another is given.
    """
    row: Row = {}
    allowed = allowed or {}
    running: dict[str, Worker] = {}
    with ExitStack() as workers:
        expected = _reference(reference or OnnxRuntime(), path, threads)
        for name, engine in engines.items():
            time.sleep(REST_SECONDS)
            worker = workers.enter_context(closing(Worker(engine, path, threads)))
            try:
                row[name], samples = worker.compiled()
                for outputs, wanted in zip(samples, expected, strict=False):
                    check(outputs, wanted, allowed.get(name))
                if name in allowed:
                    row[name]["difference"] = max(map(difference, samples[0], expected[0]))
                running[name] = worker
            except Failure as failure:
                row[name] = {"error": str(failure)}
                worker.close()

        times: dict[str, list[float]] = {name: [] for name in running}
        for name in list(running) * rounds:
            if name in times:
                time.sleep(REST_SECONDS)
                try:
                    seconds, outputs = running[name].time(TURN_SECONDS)
                    check(outputs, expected[0], allowed.get(name))
                    times[name].append(seconds)
                except Failure as failure:
                    row[name] = {"error": str(failure)}
                    running[name].close()
                    del times[name]

    for name, turns in times.items():
        if turns:
            row[name]["run_seconds"] = statistics.median(turns)
    return row


def check(outputs: Outputs, expected: Outputs, allowed: float | None = None) -> None:
    agrees = partial(_agrees, allowed=allowed)
    if len(outputs) != len(expected) or not all(map(agrees, outputs, expected)):
        raise Failure("wrong result")


def difference(result: NDArray, wanted: NDArray) -> float:
    """The norm of the difference, over the norm of what is wanted."""
    result, wanted = result.astype(np.float64), wanted.astype(np.float64)
    return float(np.linalg.norm(result - wanted) / np.linalg.norm(wanted))


def _agrees(result: NDArray, wanted: NDArray, allowed: float | None) -> bool:
    if (result.shape, result.dtype) != (wanted.shape, wanted.dtype):
        return False
    if wanted.dtype.kind != "f":
        return bool(np.mean(result != wanted) <= TIES)
    if allowed is not None:
        return difference(result, wanted) <= allowed
    return np.allclose(result, wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max())


def _reference(engine: Engine, path: Path, threads: int) -> list[Outputs]:
    with closing(Worker(engine, path, threads)) as worker:
        try:
            return worker.compiled()[1]
        except Failure as failure:
            raise SystemExit(f"{path}: there is no reference: {failure}") from None
