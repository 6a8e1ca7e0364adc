"""One compilation with open sizes, beside a compilation for each size and ONNX Runtime."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..engines import Braze, Inputs, OnnxRuntime
from ..markdown import duration, quotient, ratio, table
from ..race import REST_SECONDS, TURN_SECONDS, check
from ..results import Row, Rows
from ..worker import Outputs, repeated
from ..workloads import catalog, exports, stateless
from . import peers
from .table import Options, Table, in_new_process

OPEN, EXACT, PEER = "Open sizes", "Exact size", "ONNX Runtime"
MIX = "run_seconds"
"""The figure for a mix of shapes, of which the engine has seen none before."""
MIXED_CALLS = 24

PROMPT = (464, 3139, 286, 4881, 318)  # The capital of France is
GENERATED_TOKENS = 32

Run = Callable[[Inputs], Sequence[NDArray]]


class Case(NamedTuple):
    make: catalog.Maker
    inputs: Callable[[int, int], Inputs]
    """For a batch and a length."""
    sizes: Sequence[tuple[int, int]]


def _tokens(batch: int, length: int) -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}


def _steps(batch: int, length: int) -> Inputs:
    return {"x": np.random.default_rng(0).standard_normal((batch, length, 40), np.float32)}


CASES = {
    "model_minilm": Case(
        exports.minilm,
        _tokens,
        [(1, 1), (1, 7), (1, 16), (1, 33), (1, 128), (1, 512), (8, 64)],
    ),
    "lstm_open": Case(
        partial(exports.open_lstm, features=40, width=256),
        _steps,
        [(1, 5), (1, 160), (2, 40), (8, 40), (32, 40)],
    ),
}


def measure_sizes(options: Options, name: str, case: Case) -> Row:
    return in_new_process(_race_sizes, options.workload(name, case.make), case, options)


def measure_generation(options: Options, name: str, make: catalog.Maker) -> Row:
    return in_new_process(_race_generation, options.workload(name, make), options)


def _race_sizes(path: Path, case: Case, options: Options) -> Row:
    runs = _open_engines(path, options)
    row: Row = {OPEN: {}, EXACT: {}, PEER: {}}
    for batch, length in case.sizes:
        inputs = case.inputs(batch, length)
        exact = Braze().compile(path, inputs, options.threads).run
        assert exact
        calls = {name: partial(run, inputs) for name, run in {**runs, EXACT: exact}.items()}
        for name, seconds in _take_turns([calls] * options.rounds, TURN_SECONDS).items():
            row[name][f"{batch}x{length}"] = seconds

    unseen = [size for size in product(range(1, 5), range(1, 129)) if size not in case.sizes]
    chosen = np.random.default_rng(options.seed).permutation(unseen).tolist()
    mixes = [
        [case.inputs(*size) for size in chosen[turn :: options.rounds][:MIXED_CALLS]]
        for turn in range(options.rounds)
    ]
    rounds = [{name: partial(_run_each, run, mix) for name, run in runs.items()} for mix in mixes]
    for name, seconds in _take_turns(rounds).items():
        row[name][MIX] = seconds / len(mixes[0])
    return row


def _race_generation(path: Path, options: Options) -> Row:
    calls = {
        name: lambda run=run: list(stateless.generate(run, PROMPT, GENERATED_TOKENS))
        for name, run in _open_engines(path, options).items()
    }
    times = _take_turns([calls] * options.rounds)
    return {name: {"run_seconds": seconds} for name, seconds in times.items()}


def _open_engines(path: Path, options: Options) -> dict[str, Run]:
    """Without inputs to take shapes from, Braze leaves the sizes open."""
    engines = {OPEN: Braze(), PEER: OnnxRuntime()}
    runs = {name: each.compile(path, {}, options.threads).run for name, each in engines.items()}
    return {name: run for name, run in runs.items() if run}


def _run_each(run: Run, mix: Sequence[Inputs]) -> Outputs:
    return [run(inputs)[0] for inputs in mix]


def _take_turns(
    rounds: Sequence[Mapping[str, Callable[[], Sequence[NDArray]]]], seconds: float = 0
) -> dict[str, float]:
    """Each engine's median. A turn repeats its call for so many seconds."""
    turns: dict[str, list[float]] = {name: [] for name in rounds[0]}
    for calls in rounds:
        outputs: dict[str, Outputs] = {}
        for name, call in calls.items():
            time.sleep(REST_SECONDS)
            turn, outputs[name] = repeated(call, seconds)
            turns[name].append(turn)
        for results in outputs.values():
            check(results, outputs[PEER])
    return {name: median(times) for name, times in turns.items()}


def render_sizes(rows: Rows) -> str:
    lines = [
        [
            _label(name, size),
            duration(row[OPEN][size]),
            ratio(quotient(row[OPEN], row[EXACT], size)),
            f"**{ratio(quotient(row[PEER], row[OPEN], size))}**",
        ]
        for name, row in rows.items()
        for size in row[OPEN]
    ]
    return table(["Batch by length", OPEN, "Open over exact", "Ratio"], lines)


def size_ratios(rows: Rows) -> dict[str, float | None]:
    return {
        _label(name, size): quotient(row[PEER], row[OPEN], size)
        for name, row in rows.items()
        for size in row[OPEN]
    }


def _label(name: str, size: str) -> str:
    return f"`{name}` at {'new shapes' if size == MIX else size.replace('x', ' by ')}"


def render_generation(rows: Rows) -> str:
    lines = [
        [
            f"`{name}`",
            *(duration(row[engine]["run_seconds"]) for engine in (OPEN, PEER)),
            f"**{ratio(quotient(row[PEER], row[OPEN], 'run_seconds'))}**",
        ]
        for name, row in rows.items()
    ]
    return table(["Workload", "Braze", PEER, "Ratio"], lines)


TABLES = (
    Table("open-models", lambda _: catalog.OPEN, peers.measure, peers.render, peers.speed_ratios),
    Table("open-sizes", lambda _: CASES, measure_sizes, render_sizes, size_ratios),
    Table(
        "generation",
        lambda _: {"distilgpt2": stateless.export},
        measure_generation,
        render_generation,
    ),
)
