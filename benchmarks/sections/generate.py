"""Hugging Face's `generate` with a compiled `forward`, beside eager mode."""

import statistics
import time
from itertools import pairwise
from typing import Any

from ..markdown import cell, duration, quotient, ratio, table
from ..race import REST_SECONDS
from ..results import Row, Rows
from .long import MODEL
from .table import Options, Table, in_new_process

PROMPT = "The history of the printing press begins in the fifteenth century, when"
TOKENS = 48
# The kind of key-value cache, and Braze's options.
CASES = {
    "default_cache": (None, {}),
    "static_cache": ("static", {}),
    "frozen": (None, {"frozen": True}),
    "frozen_bf16": (None, {"frozen": True, "weights": "bf16"}),
}


class _Clock(list[float]):
    """A streamer that notes when the prompt and each token come."""

    def put(self, _: object) -> None:
        self.append(time.perf_counter())

    def end(self) -> None:
        pass


def measure(options: Options, _: str, case: Any) -> Row:
    return in_new_process(_race, options, *case)


def _race(options: Options, cache: str | None, chosen: dict[str, Any]) -> Row:
    import torch
    import transformers
    from torch._dynamo.utils import counters

    torch.set_num_threads(options.threads)
    net = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt")
    settings = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "cache_implementation": cache}
    chosen = {"fallback": False, "cache": False, **chosen}
    engines = {"Braze": torch.compile(net.forward, backend="braze", options=chosen)}
    engines["Eager"] = net.forward
    clocks, texts = {name: list[_Clock]() for name in engines}, set()
    for name in list(engines) * (options.rounds + 1):
        time.sleep(REST_SECONDS)
        net.forward = engines[name]
        clocks[name].append(clock := _Clock())
        tokens = net.generate(**prompt, do_sample=False, streamer=clock, **settings)
        texts.add(tuple(tokens[0].tolist()))
    row: Row = {}
    for name, (first, *later) in clocks.items():
        steps = [after - before for clock in later for before, after in pairwise(clock[1:])]
        row[name] = {"decode": 1 / statistics.median(steps), "first_seconds": first[-1] - first[0]}
    row["Braze"]["graphs"] = counters["stats"]["unique_graphs"]
    return row if len(texts) == 1 else row | {"Braze": {"error": "wrong result"}}


def render(rows: Rows) -> str:
    lines = [
        [
            f"`{name}`",
            *(cell(row[engine], "decode", "{:.1f}".format) for engine in ("Braze", "Eager")),
            f"**{ratio(quotient(row['Braze'], row['Eager'], 'decode'))}**",
            cell(row["Braze"], "graphs", str),
            cell(row["Braze"], "first_seconds", duration),
        ]
        for name, row in rows.items()
    ]
    return table(["Tokens a second", "Braze", "Eager", "Ratio", "Graphs", "First text"], lines)


def ratios(rows: Rows) -> dict[str, float | None]:
    return {
        f"`generate` with `{name}`": quotient(row["Braze"], row["Eager"], "decode")
        for name, row in rows.items()
    }


TABLES = (Table("generate", lambda _: CASES, measure, render, ratios),)
