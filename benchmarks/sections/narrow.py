"""Quantised and half models, and float ones that Braze narrows, beside peers at their defaults."""

from typing import Any

from ..engines import Braze, Engine, OnnxRuntime, OpenVino
from ..markdown import MISSING, cell, duration, megabytes, ratio, table
from ..memory import memory_figures
from ..race import race
from ..results import Results, Row, Rows
from ..workloads import catalog
from .peers import speed_ratio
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

TITLES = {
    "int8_bert_base": "int8 BERT-base",
    "int8_minilm": "int8 MiniLM",
    "int8_resnet50": "int8 ResNet-50",
    "int4_minilm": "int4 MiniLM",
    "half_minilm": "f16 MiniLM",
    "fused_minilm": "Fused MiniLM",
}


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
    return _render({f"`{name}`": row for name, row in rows.items()})


def render_options(rows: Rows) -> str:
    return _render(
        {
            f"`{name}`" if label == DEFAULT else f"`{name}`, `{label}`": {**row, "Braze": figures}
            for name, row in rows.items()
            for label, figures in row.items()
            if label not in PEERS
        }
    )


def _render(rows: Rows) -> str:
    lines = [
        [
            title,
            *(cell(row[engine], "run_seconds", duration) for engine in ("Braze", *PEERS)),
            f"**{ratio(speed_ratio(row))}**",
            _percentage(row["Braze"].get("difference")),
            cell(row["Braze"], "compile_seconds", duration),
        ]
        for title, row in rows.items()
    ]
    header = ["Workload", "Braze", *PEERS, "Ratio", "Difference", "Braze compiles in"]
    return table(header, lines) if lines else ""


def _percentage(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def render_memory(rows: Rows) -> str:
    def cells(size: dict[str, Any]) -> list[str]:
        shares = (size[key] / size["file"] for key in ("weights", "resident", "peak"))
        return [megabytes(size["file"]), *map(ratio, shares)]

    lines = [[f"`{name}`", *cells(row["bytes"])] for name, row in rows.items()]
    return table(["Workload", "File", "Weights", "Resident", "Peak"], lines) if lines else ""


def summary(results: Results) -> str:
    """For the README."""
    rows = results.rows("narrow-files")
    ratios = {TITLES[name]: ratio(speed_ratio(rows[name])) for name in TITLES if name in rows}
    if not ratios:
        return ""
    setup = results.setup
    return (
        "On [quantised, half and fused models](docs/guide/performance.md#narrow-types), with both "
        f"peers at their defaults,\nand {setup['threads']} threads on {setup['processor']}:\n\n"
        + table(list(ratios), [list(ratios.values())]).replace("---:", "---")
    )


TABLES = (
    Table("narrow-files", lambda _: catalog.NARROW, measure_file, render_files),
    Table("narrow-options", lambda _: catalog.MODELS, measure_options, render_options),
    Table(
        "narrow-memory",
        lambda _: catalog.starting_with(catalog.NARROW, "int", "half"),
        measure_memory,
        render_memory,
    ),
)
