"""Fits the constants of passes/analysis/cost/gpu_tiles.py: `python -m benchmarks.fit_gpu_tiles`.

`gpu_tiles.csv` has times of matmuls written in CUDA C++, with the structure that Braze generates.
They were taken on an NVIDIA H200 (driver 580.178, nvcc 13.0), as microseconds for each launch in a
CUDA graph, on random data, while 128 MB of copies of B took turns so that it was not in the cache.
A time includes the launch that adds the parts, and a result has the type of its operands.

The sweep had 261 configurations. The file keeps those that the model may choose, and each family's
fastest at each shape, whatever that was. A `variant` marks a loop that Braze does not generate.
"""

import argparse
import csv
import math
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from braze.dialects.targets.target import GPU_TARGETS
from braze.passes.analysis.cost.gpu_tiles import (
    Family,
    Fit,
    Loop,
    Operand,
    Tiling,
    choose_tiling,
    estimate,
    families,
)

from .markdown import table

TARGET = GPU_TARGETS["sm_90a"]
OPERANDS: tuple[Operand, ...] = ("f32", "tf32x3", "tf32", "bf16")
Shape = tuple[int, int, int]

# The search starts from round numbers. A weak pull to them settles what the timings leave open.
GUESS = Fit(0.5, 6e4, 1.0, 4e6, *[Loop(0.6, 0.07, 0.5, 1.0, 0.3, 2.0)] * 3)
PULL = 0.1
# A tiling that is this much slower than its family's best says little about the choice.
MAX_SLOWDOWN = 2
ROUNDS = 8


class Timing(NamedTuple):
    shape: Shape
    operand: Operand
    tiling: Tiling
    variant: str
    resident: int
    microseconds: float

    def estimate(self, fit: Fit) -> float:
        return estimate(TARGET, self.tiling.family, self.operand, *self.shape, 1, self.tiling, fit)


class Timings:
    def __init__(self, name: str = "gpu_tiles.csv") -> None:
        with Path(__file__).with_name(name).open() as file:
            self.rows = [self._parse(row) for row in csv.DictReader(file)]
        self.shapes = list(dict.fromkeys(row.shape for row in self.rows))
        self._times = {row[:3]: row.microseconds for row in self.rows if not row.variant}
        self._best: dict[tuple[Shape, Operand, Family | None], float] = {}
        for row in self.rows:
            for family in row.tiling.family, None:
                key = row.shape, row.operand, family
                self._best[key] = min(self._best.get(key, math.inf), row.microseconds)

    @staticmethod
    def _parse(row: dict[str, Any]) -> Timing:
        sizes: Any = [int(row[field]) for field in Tiling._fields[:-1]]
        shape = int(row["m"]), int(row["k"]), int(row["n"])
        tiling, time = Tiling(*sizes, family=row["family"]), float(row["microseconds"])
        return Timing(shape, row["operand"], tiling, row["variant"], int(row["resident"]), time)

    def best(self, shape: Shape, operand: Operand, family: Family | None = None) -> float:
        return self._best[shape, operand, family]

    def time(self, shape: Shape, operand: Operand, tiling: Tiling) -> float:
        """It is infinite for a tiling that was not timed."""
        return self._times.get((shape, operand, tiling), math.inf)


def _flatten(fit: Fit) -> np.ndarray:
    return np.log([*fit[:4], *fit.fma, *fit.mma, *fit.wgmma])


def _unflatten(logarithms: np.ndarray) -> Fit:
    values = np.exp(logarithms)
    loops = [Loop(*each) for each in values[4:].reshape(3, -1).tolist()]
    return Fit(*values[:4].tolist(), *loops)


def fit_to(timings: Timings, without: Shape | None = None) -> Fit:
    """Least squares of the logarithms by Gauss-Newton, with most weight on the fastest tilings."""
    rows, weights = [], []
    for row in timings.rows:
        speed = timings.best(row.shape, row.operand, row.tiling.family) / row.microseconds
        if not row.variant and row.shape != without and speed > 1 / MAX_SLOWDOWN:
            rows.append(row)
            weights.append(speed**2)
    guess = _flatten(GUESS)

    def residuals(x: np.ndarray) -> np.ndarray:
        fit = _unflatten(x)
        errors = np.log([row.estimate(fit) / row.microseconds for row in rows])
        return np.concatenate([errors * weights, PULL * (x - guess)])

    x, nudge = guess, 1e-4
    for _ in range(ROUNDS):
        here = residuals(x)
        slopes = np.array([residuals(x + nudge * unit) - here for unit in np.eye(len(x))]) / nudge
        step = np.linalg.lstsq(slopes.T, -here)[0]
        x = x + step / max(np.abs(step).max(), 1)  # No constant changes over e-fold at once.
    return _unflatten(np.log([float(f"{value:.3g}") for value in np.exp(x)]))


def choices(shape: Shape, operand: Operand, fit: Fit) -> list[Tiling]:
    """One for each family, with the least estimate first."""
    each = [choose_tiling(TARGET, f, operand, *shape, fit=fit) for f in families(TARGET, operand)]
    return sorted(each, key=lambda t: estimate(TARGET, t.family, operand, *shape, 1, t, fit))


def losses(timings: Timings, fits: dict[Shape, Fit]) -> str:
    """The time of each shape's choice, over the best time of any family."""
    columns = [
        [
            timings.time(shape, operand, choices(shape, operand, fit)[0])
            / timings.best(shape, operand)
            for shape, fit in fits.items()
        ]
        for operand in OPERANDS
    ]
    names = ["x".join(map(str, shape)) for shape in fits] + ["mean", "worst"]
    cells = [[f"{x:.2f}" for x in (*each, statistics.mean(each), max(each))] for each in columns]
    return table(["M x K x N", *OPERANDS], zip(names, *cells, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leave-out", action="store_true", help="also fit without each shape")
    leaves_out = parser.parse_args().leave_out
    timings = Timings()
    fit = fit_to(timings)
    for name, value in fit._asdict().items():
        if isinstance(value, Loop):
            print(f"{name}=Loop({', '.join(f'{k}={v:.3g}' for k, v in value._asdict().items())}),")
        else:
            print(f"{name}={value:.3g},")
    errors = [abs(r.estimate(fit) / r.microseconds - 1) for r in timings.rows if not r.variant]
    median, most = np.quantile(errors, [0.5, 0.95])
    print(f"\nOf {len(errors)} estimates, half are within {median:.0%} and 95% within {most:.0%}.")
    print("\n" + losses(timings, dict.fromkeys(timings.shapes, fit)))
    if leaves_out:
        print("\nEach by a fit to the other shapes:\n")
        print(losses(timings, {shape: fit_to(timings, shape) for shape in timings.shapes}))


if __name__ == "__main__":
    main()
