"""What a short `braze tune` adds to the default schedules."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from ..markdown import cell, table
from ..results import Row, Rows
from ..workloads import catalog
from .table import Options, Table

WORKLOADS = catalog.starting_with(catalog.NAMED, "lstm", "matmul")

# The small LSTMs take microseconds, most of which is the call, so they get less.
BUDGET_SECONDS, SMALL_BUDGET_SECONDS = 15, 4
COMPARING_SECONDS = 1.5


def measure(options: Options, name: str, make: catalog.Maker) -> Row:
    """The comparison is a new one, so the luck that chose a schedule does not count twice."""
    path = options.workload(name, make)
    model = [path, "--inputs", path.with_suffix(".npz"), "--threads", options.threads]
    budget = SMALL_BUDGET_SECONDS if name.startswith("lstm_small") else BUDGET_SECONDS
    with TemporaryDirectory() as folder:
        log = Path(folder, "log.json")
        comparing = ["--tuning", log, "--baseline", "--json", "--seconds", COMPARING_SECONDS]
        try:
            _braze("tune", *model, "-o", log, "--seconds", budget)
            report = json.loads(_braze("bench", *model, *comparing))
        except subprocess.CalledProcessError as failure:
            return {"default": (error := {"error": failure.stderr.strip()}), "tuned": error}
        kernels = json.loads(log.read_text())["kernels"]
    low, high = report["time"]["interval"]
    tuned = {
        "run_seconds": report["yours"]["median_seconds"],
        "trials": sum(len(kernel["tried"].split()) for kernel in kernels),
        "kept": sum(kernel["kept"] is not None for kernel in kernels),
        "verdict": report["time"]["verdict"],
        "ratio": report["time"]["ratio"],
        "low": low,
        "high": high,
    }
    is_wrong = any(output["mismatch"] for output in report["outputs"])
    return {
        "default": {"run_seconds": report["baseline"]["median_seconds"]},
        "tuned": {"error": "wrong result"} if is_wrong else tuned,
    }


def render(rows: Rows) -> str:
    lines = [
        [
            f"`{name}`",
            *(cell(row["tuned"], key, str) for key in ("trials", "kept")),
            _change(row["tuned"]),
        ]
        for name, row in rows.items()
    ]
    return table(["Workload", "Trials", "Kept", "Tuned / default"], lines)


def _change(tuned: dict) -> str:
    if tuned.get("verdict") in ("faster", "slower"):
        return "**{ratio:.2f}** ({low:.2f} to {high:.2f})".format_map(tuned)
    return cell(tuned, "verdict", str)


def _braze(*words: object) -> str:
    code = "import sys; from braze.tools.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


TABLES = (Table("tuned", lambda _: WORKLOADS, measure, render),)
