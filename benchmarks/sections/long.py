"""Attention over long sequences, and a language model beside llama.cpp and ONNX Runtime."""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from multiprocessing import get_context
from typing import Any

from numpy.typing import NDArray

from .. import readers
from ..markdown import MISSING, cell, quotient, ratio, table
from ..race import REST_SECONDS
from ..results import NOT_INSTALLED, Row, Rows
from ..workloads import catalog
from ..workloads.language import DECODED_TOKENS, LONG_PROMPT, SHORT_PROMPT, Files
from . import peers
from .table import Options, Table, in_new_process

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGINES: dict[str, readers.Load] = {
    "Braze": readers.BrazeReader,
    "llama.cpp": readers.LlamaCppReader,
    "ONNX Runtime": readers.OnnxRuntimeReader,
}
PEERS = [name for name in ENGINES if name != "Braze"]
SPEEDS = {"decode": "Decoding", "prompt": "Prompt", "decode_long": "Decoding after it"}

# By the kind of weights, the divergence beyond which an engine's result is simply wrong.
MAX_DIVERGENCE = {"f32": 1e-3, "int8": 1.0, "int4": 1.0}


def measure_language(options: Options, weights: str, _: object) -> Row:
    files = Files(MODEL, options.language_folder)
    exact = _exact(files, options.threads)
    row: Row = {name: {} for name in ENGINES}
    turns: dict[str, list[readers.Reading]] = {name: [] for name in ENGINES}
    with ExitStack() as stack:
        pools = {
            name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for name in ENGINES
        }

        def ask(name: str, *call: Any) -> Any:
            try:
                return None if "error" in row[name] else pools[name].submit(*call).result()
            except Exception as error:
                row[name] = {"error": f"{type(error).__name__}: {error}".splitlines()[0]}

        if not (find_spec("llama_cpp") and find_spec("gguf")):
            row["llama.cpp"] = {"error": NOT_INSTALLED}
        for name, load in ENGINES.items():
            if size := ask(name, readers.load_here, load, files, weights, options.threads):
                row[name]["weight_bytes"] = size
        for name in list(ENGINES) * options.rounds:
            time.sleep(REST_SECONDS)
            turns[name].append(ask(name, readers.read_here))
    for name in [name for name in ENGINES if "error" not in row[name]]:
        row[name] |= {key: statistics.median(t.speeds[key] for t in turns[name]) for key in SPEEDS}
        row[name]["kl"] = readers.divergence(exact, turns[name][-1].log_probabilities)
        if not row[name]["kl"] <= MAX_DIVERGENCE[weights]:
            row[name] = {"error": "wrong result"}
    empty = files.text()[1]
    token_bytes = empty.itemsize * len(empty) * empty.shape[2] * empty.shape[4]
    bandwidth = in_new_process(_bandwidth, options.threads)
    return row | {"memory": {"bytes_per_second": bandwidth, "cache_bytes_per_token": token_bytes}}


@cache
def _exact(files: Files, threads: int) -> NDArray:
    return in_new_process(_read_floats, files, threads).log_probabilities


def _read_floats(files: Files, threads: int) -> readers.Reading:
    return readers.read_text(readers.OnnxRuntimeReader(files, "f32", threads), files.text()[0])


def _bandwidth(threads: int) -> float:
    from braze.backends.cpu.host import host_target
    from braze.driver.profile.limits import measure_limits

    return measure_limits(host_target(), threads, ()).bytes_per_second


def speed_ratio(row: Row, key: str) -> float | None:
    """Braze's tokens a second over the fastest peer's."""
    ratios = (quotient(row["Braze"], row[peer], key) for peer in PEERS)
    return min((each for each in ratios if each is not None), default=None)


def render_language(rows: Rows) -> str:
    lines: list[list[str]] = []
    for weights, row in _widest_first(rows).items():
        for name in ENGINES:
            speeds = (cell(row[name], key, "{:,.0f}".format) for key in SPEEDS)
            kl = cell(row[name], "kl", lambda kl: f"{kl:.2g}" if kl >= 1e-6 else "under 1e-06")
            lines.append([f"{weights}, {name}", *speeds, kl])
        ratios = (f"**{ratio(speed_ratio(row, key))}**" for key in SPEEDS)
        lines.append([f"**{weights}, ratio**", *ratios, ""])
    if not lines:
        return ""
    speeds = table(["Tokens a second", *SPEEDS.values(), "KL"], lines)
    header = ["Braze", "Weights", "Bandwidth", SPEEDS["decode"], SPEEDS["decode_long"]]
    return f"{speeds}\n\n" + table(header, [_shares(*each) for each in _widest_first(rows).items()])


def _shares(weights: str, row: Row) -> list[str]:
    """The bytes that decoding must read in a second, over those that the memory can give."""
    own, memory = row["Braze"], row["memory"]
    bandwidth = f"{memory['bytes_per_second'] / 1e9:.1f} GB/s"
    if "error" in own:
        return [weights, MISSING, bandwidth, MISSING, MISSING]
    shares = []
    for key, prompt in (("decode", SHORT_PROMPT), ("decode_long", LONG_PROMPT)):
        read = own["weight_bytes"] + memory["cache_bytes_per_token"] * (prompt + DECODED_TOKENS / 2)
        shares.append(f"{read * own[key] / memory['bytes_per_second']:.0%}")
    return [weights, f"{own['weight_bytes'] / 1e6:.0f} MB", bandwidth, *shares]


def _widest_first(rows: Rows) -> Rows:
    return {weights: rows[weights] for weights in MAX_DIVERGENCE if weights in rows}


def language_ratios(rows: Rows) -> dict[str, float | None]:
    phases = {"decode": "decoding", "prompt": "prompt", "decode_long": "decoding after the prompt"}
    return {
        f"SmolLM2's {phase} in {weights}": speed_ratio(row, key)
        for weights, row in _widest_first(rows).items()
        for key, phase in phases.items()
    }


TABLES = (
    Table(
        "long-sequences", lambda _: catalog.LONG, peers.measure, peers.render, peers.speed_ratios
    ),
    Table(
        "language",
        lambda _: dict.fromkeys(MAX_DIVERGENCE),
        measure_language,
        render_language,
        language_ratios,
    ),
)
