"""Programs from JAX: Braze on their StableHLO, beside `jax.jit`."""

from pathlib import Path

from ..engines import Braze, JaxJit
from ..markdown import cell, duration, quotient, ratio, table
from ..race import race
from ..results import Row, Rows
from .table import Options, Table, in_new_process

ENGINES = {"Braze": Braze(), "jax.jit": JaxJit()}

WORKLOADS = dict.fromkeys(
    f"{model}_{weights}"
    for model in ("block_1x128x768", "block_4x512x256", "lstm_1x128x256", "lstm_32x64x512")
    for weights in ("arguments", "constants")
)


def measure(options: Options, name: str, _: None) -> Row:
    in_new_process(_write, path := options.folder / "jax" / f"{name}.mlir")
    return race(path, ENGINES, options.threads, options.rounds, reference=JaxJit())


def _write(path: Path) -> None:
    from ..workloads import jax_models

    jax_models.write(path)


def render(rows: Rows) -> str:
    lines = [
        [
            f"`{name}`",
            *(cell(row[engine], "run_seconds", duration) for engine in ENGINES),
            f"**{ratio(quotient(row['jax.jit'], row['Braze'], 'run_seconds'))}**",
            " / ".join(cell(row[engine], "compile_seconds", duration) for engine in ENGINES),
        ]
        for name, row in rows.items()
    ]
    return table(["Workload", *ENGINES, "Ratio", f"Compile: {' / '.join(ENGINES)}"], lines)


def ratios(rows: Rows) -> dict[str, float | None]:
    return {
        f"JAX's `{name}`": quotient(row["jax.jit"], row["Braze"], "run_seconds")
        for name, row in rows.items()
    }


TABLES = (Table("jax-jit", lambda _: WORKLOADS, measure, render, ratios),)
