"""The raw figures, and the setup that they were measured with."""

from __future__ import annotations

import json
import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

Row = dict[str, dict[str, Any]]
"""For each engine or variant, its figures by name, or its "error"."""

Rows = dict[str, Row]
"""By workload."""

NOT_INSTALLED = "not installed"
UNSUPPORTED = "lacks the operators"
"""These two errors are no failures."""

PACKAGES = (
    "braze",
    "llvmlite",
    "xdsl",
    "numpy",
    "onnxruntime",
    "openvino",
    "apache-tvm",
    "llama-cpp-python",
    "torch",
    "jax",
)


@dataclass
class Results:
    setup: dict[str, Any]
    tables: dict[str, Rows] = field(default_factory=dict)

    @staticmethod
    def from_json(text: str) -> Results:
        return Results(**json.loads(text))

    def to_json(self) -> str:
        """A row to a line, so that measuring one again changes one line."""

        def members(items: dict[str, str]) -> str:
            lines = (f"{json.dumps(name)}: {text}" for name, text in sorted(items.items()))
            return "{\n" + ",\n".join(lines) + "\n}"

        tables = {
            table: members({name: json.dumps(row) for name, row in rows.items()})
            for table, rows in self.tables.items()
        }
        return members({"setup": json.dumps(self.setup), "tables": members(tables)}) + "\n"

    def record(self, table: str, name: str, row: Row) -> None:
        self.tables.setdefault(table, {})[name] = {
            column: {key: _rounded(figure) for key, figure in figures.items()}
            for column, figures in row.items()
        }

    def rows(self, table: str) -> Rows:
        return dict(sorted(self.tables.get(table, {}).items()))


def is_failure(figures: dict[str, Any]) -> bool:
    return "error" in figures and figures["error"] not in (NOT_INSTALLED, UNSUPPORTED)


def over_fastest(row: Row, peers: Iterable[str]) -> float | None:
    """The run time of the fastest peer that ran, over Braze's."""
    times = [row[peer]["run_seconds"] for peer in peers if "run_seconds" in row[peer]]
    own = row["Braze"].get("run_seconds")
    return min(times) / own if times and own else None


def current_setup(threads: int) -> dict[str, Any]:
    installed = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    return {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "threads": threads,
        "versions": {
            "Python": platform.python_version(),
            **{name: installed[name] for name in PACKAGES if name in installed},
        },
    }


def _processor() -> str:
    from llvmlite.binding import get_host_cpu_name

    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return f"{model[1]} ({get_host_cpu_name()})" if model else get_host_cpu_name()


def _rounded(figure: object) -> object:
    """To four digits, which is more than any timing deserves."""
    return float(f"{figure:.4g}") if isinstance(figure, float) else figure
