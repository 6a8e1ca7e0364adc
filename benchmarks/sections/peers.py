"""Braze beside ONNX Runtime and OpenVINO."""

from dataclasses import replace
from statistics import geometric_mean

from ..chart import Group
from ..engines import Braze, OnnxRuntime, OpenVino
from ..markdown import MISSING, cell, duration, ratio, table
from ..race import race
from ..results import UNSUPPORTED, Results, Row, Rows, over_fastest
from ..workloads import catalog
from .table import Options, Table

PEERS = {"ONNX Runtime": OnnxRuntime(), "OpenVINO": OpenVino()}
ENGINES = {"Braze": Braze(), **PEERS}


def measure(options: Options, name: str, make: catalog.Maker) -> Row:
    absent = ["OpenVINO"] if name.startswith("trees") else []  # it has no tree ensembles
    engines = {each: engine for each, engine in ENGINES.items() if each not in absent}
    row = race(options.workload(name, make), engines, options.threads, options.rounds)
    return row | {each: {"error": UNSUPPORTED} for each in absent}


def measure_one_thread(options: Options, name: str, make: catalog.Maker) -> Row:
    return measure(replace(options, threads=1), name, make)


def measure_sweep(options: Options, name: str, make: catalog.Maker) -> Row:
    return {**measure(options, name, make), "sweep": {"seed": options.seed}}


def speed_ratio(row: Row) -> float | None:
    return over_fastest(row, PEERS)


def speed_ratios(rows: Rows) -> dict[str, float | None]:
    return {f"`{name}`": speed_ratio(row) for name, row in rows.items()}


def render(rows: Rows) -> str:
    header = ["Workload", *ENGINES, "Ratio"]
    lines = [
        [
            f"`{name}`",
            *(cell(row[engine], "run_seconds", duration) for engine in ENGINES),
            f"**{ratio(speed_ratio(row))}**",
        ]
        for name, row in rows.items()
    ]
    if rows:
        lines.append(["Geometric mean", *[""] * len(ENGINES), f"**{ratio(_mean(rows))}**"])
    return table(header, lines)


def render_sweep(rows: Rows) -> str:
    lines = []
    for seed, sweep in _by_seed(rows).items():
        for kind, chosen in {**_by_word(sweep, 1), "all": sweep}.items():
            ratios = _ratios(chosen)
            worst = min(ratios, key=ratios.__getitem__, default=None)
            failures = len(chosen) - len(ratios)
            lines.append(
                [
                    f"Seed {seed}, {kind}",
                    f"{len(chosen)} ({failures} failed)" if failures else str(len(chosen)),
                    f"**{ratio(_mean(chosen))}**",
                    f"{ratio(ratios[worst])} (`{worst}`)" if worst else MISSING,
                ]
            )
    return table(["Sweep", "Workloads", "Geometric mean", "Lowest ratio"], lines)


def chart_groups(results: Results) -> list[Group]:
    """The ratio of each workload, family by family, and the mean of each sweep."""
    families = _by_word(results.rows("named") | results.rows("untuned"), 0)
    means = {
        f"sweep {seed}, geometric mean": mean
        for seed, sweep in _by_seed(results.rows("sweep")).items()
        if (mean := _mean(sweep))
    }
    return [group for group in (*map(_ratios, families.values()), means) if group]


def _one_thread_ratios(rows: Rows) -> dict[str, float | None]:
    return {f"{label} on one thread": each for label, each in speed_ratios(rows).items()}


def _ratios(rows: Rows) -> dict[str, float]:
    return {name: value for name, row in rows.items() if (value := speed_ratio(row))}


def _mean(rows: Rows) -> float | None:
    """There is none if a workload failed: leaving it out would flatter."""
    ratios = _ratios(rows)
    return geometric_mean(ratios.values()) if len(ratios) == len(rows) else None


def _by_seed(rows: Rows) -> dict[int, Rows]:
    sweeps: dict[int, Rows] = {}
    for name, row in rows.items():
        sweeps.setdefault(row["sweep"]["seed"], {})[name] = row
    return dict(sorted(sweeps.items()))


def _by_word(rows: Rows, place: int) -> dict[str, Rows]:
    groups: dict[str, Rows] = {}
    for name, row in rows.items():
        groups.setdefault(name.split("_")[place], {})[name] = row
    return groups


TABLES = (
    Table("named", lambda _: catalog.NAMED, measure, render, speed_ratios),
    Table("one-thread", lambda _: catalog.MODELS, measure_one_thread, render, _one_thread_ratios),
    Table("untuned", lambda _: catalog.UNTUNED, measure, render, speed_ratios),
    Table(
        "sweep",
        lambda options: catalog.sweep(options.seed),
        measure_sweep,
        render_sweep,
        speed_ratios,
    ),
)
