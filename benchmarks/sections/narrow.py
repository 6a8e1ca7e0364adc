"""Quantised and half models, and float ones that Braze narrows, beside peers at their defaults."""

from typing import Any

from ..engines import Braze, Engine, OnnxRuntime, OpenVino
from ..markdown import MISSING, cell, duration, megabytes, quotient, ratio, table
from ..memory import memory_figures
from ..race import race
from ..results import Row, Rows
from ..workloads import catalog
from .peers import speed_ratio, speed_ratios
from .table import Options, Table, in_new_process

PEERS: dict[str, Engine] = {"ONNX Runtime": OnnxRuntime(), "OpenVINO": OpenVino(held_to_f32=False)}

# The greatest difference from ONNX Runtime's result, by the first word of a workload's name.
ALLOWED = {"int8": 0.2, "int4": 0.1, "half": 0.01, "fused": 0.001, "model": 0.001}
ALLOWED_IN_BF16 = 0.05

# Keywords of `braze.compile`, with the greatest difference from the float model's result.
OPTIONS = {
    ("precision", "bf16"): ALLOWED_IN_BF16,
    ("weights", "bf16"): ALLOWED_IN_BF16,
    ("weights", "int8"): 0.2,
    ("weights", "int4"): 0.8,  # ONNX Runtime's own 4-bit MiniLM is 0.7 off on the changed inputs
}
DEFAULT = "default"
_COSTS = ("Difference", "Braze compiles in")


def measure_file(options: Options, name: str, make: catalog.Maker) -> Row:
    return _race(options, name, make, {"Braze": Braze()}, {})


def measure_options(options: Options, name: str, make: catalog.Maker) -> Row:
    """A convolution uses each weight many times, so narrow weights are not meant for ResNet."""
    engines, allowed = {DEFAULT: Braze()}, {}
    for (keyword, value), limit in OPTIONS.items():
        if keyword != "weights" or "resnet" not in name:
            label = f'{keyword}="{value}"'
            engines[label], allowed[label] = Braze(options={keyword: value}), limit
    return _race(options, name, make, engines, allowed)


def _race(
    options: Options,
    name: str,
    make: catalog.Maker,
    own: dict[str, Braze],
    allowed: dict[str, float],
) -> Row:
    engines, usual = {**own, **PEERS}, ALLOWED[name.split("_")[0]]
    allowed = {**dict.fromkeys(engines, usual), "OpenVINO": max(usual, ALLOWED_IN_BF16), **allowed}
    return race(options.workload(name, make), engines, options.threads, options.rounds, allowed)


def measure_memory(options: Options, name: str, make: catalog.Maker) -> Row:
    return {"bytes": in_new_process(memory_figures, options.workload(name, make), options.threads)}


def render_files(rows: Rows) -> str:
    lines = [
        [
            f"`{name}`",
            *(cell(row[engine], "run_seconds", duration) for engine in ("Braze", *PEERS)),
            f"**{ratio(speed_ratio(row))}**",
            *_costs(row["Braze"]),
        ]
        for name, row in rows.items()
    ]
    return table(["Workload", "Braze", *PEERS, "Ratio", *_COSTS], lines)


def render_options(rows: Rows) -> str:
    lines = [
        [
            label,
            ratio(quotient(row[DEFAULT], row["Braze"], "run_seconds")),
            f"**{ratio(speed_ratio(row))}**",
            *_costs(row["Braze"]),
        ]
        for label, row in _by_option(rows).items()
    ]
    return table(["Workload", "Over Braze in f32", "Ratio", *_COSTS], lines)


def option_ratios(rows: Rows) -> dict[str, float | None]:
    return {label: speed_ratio(row) for label, row in _by_option(rows).items()}


def _by_option(rows: Rows) -> Rows:
    return {
        f"`{name}` with `{option}`": {**row, "Braze": figures}
        for name, row in rows.items()
        for option, figures in row.items()
        if option not in (DEFAULT, *PEERS)
    }


def _costs(figures: dict[str, Any]) -> list[str]:
    return [_percentage(figures.get("difference")), cell(figures, "compile_seconds", duration)]


def _percentage(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def render_memory(rows: Rows) -> str:
    def cells(size: dict[str, Any]) -> list[str]:
        shares = (size[key] / size["file"] for key in ("weights", "resident", "peak"))
        return [megabytes(size["file"]), *map(ratio, shares)]

    lines = [[f"`{name}`", *cells(row["bytes"])] for name, row in rows.items()]
    return table(["Workload", "File", "Weights", "Resident", "Peak"], lines)


TABLES = (
    Table("narrow-files", lambda _: catalog.NARROW, measure_file, render_files, speed_ratios),
    Table(
        "narrow-options", lambda _: catalog.MODELS, measure_options, render_options, option_ratios
    ),
    Table(
        "narrow-memory",
        lambda _: catalog.starting_with(catalog.NARROW, "int", "half"),
        measure_memory,
        render_memory,
    ),
)
