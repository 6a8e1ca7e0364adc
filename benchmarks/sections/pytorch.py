"""`torch.compile` with Braze, beside eager mode and Inductor: inference and a step of training."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ..engines import PyTorch
from ..markdown import cell, duration, quotient, ratio, table
from ..race import race
from ..results import Row, Rows, over_fastest
from .table import Options, Table, in_new_process

ENGINES = {"Braze": PyTorch("braze"), "Eager": PyTorch(None), "Inductor": PyTorch("inductor")}
PEERS = ("Eager", "Inductor")

WORKLOADS = dict.fromkeys(
    f"{model}_{mode}"
    for model in ("mlp", "resnet", "transformer")
    for mode in ("inference", "frozen", "training")
)

# Rounding flips a few relus, and so changes a deep network's gradient by about a hundredth.
GRADIENT_DIFFERENCE = 0.05


def measure(options: Options, name: str, _: None) -> Row:
    allowed = dict.fromkeys(ENGINES, GRADIENT_DIFFERENCE) if name.endswith("training") else None
    with TemporaryDirectory() as folder:  # Inductor's cache goes there too, so it starts empty.
        in_new_process(_write, path := Path(folder, name))
        return race(path, ENGINES, options.threads, options.rounds, allowed, ENGINES["Eager"])


def _write(path: Path) -> None:
    from ..workloads import networks

    networks.write(path)


def render(rows: Rows) -> str:
    compilers = ("Braze", "Inductor")
    lines = [
        [
            f"`{name}`",
            *(cell(row[engine], "run_seconds", duration) for engine in ENGINES),
            *(f"**{ratio(quotient(row[peer], row['Braze'], 'run_seconds'))}**" for peer in PEERS),
            " / ".join(cell(row[engine], "compile_seconds", duration) for engine in compilers),
        ]
        for name, row in rows.items()
    ]
    overs = [f"Over {peer}" for peer in PEERS]
    return table(["Workload", *ENGINES, *overs, f"First call: {' / '.join(compilers)}"], lines)


def ratios(rows: Rows) -> dict[str, float | None]:
    return {f"PyTorch's `{name}`": over_fastest(row, PEERS) for name, row in rows.items()}


TABLES = (Table("torch-compile", lambda _: WORKLOADS, measure, render, ratios),)
