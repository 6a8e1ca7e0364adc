"""What fusion is worth: three policies, with everything else the same."""

from statistics import geometric_mean

from ..engines import Braze
from ..markdown import cell, quotient, ratio, table
from ..race import race
from ..results import Row, Rows
from ..workloads import catalog
from .table import Options, Table

BASELINES = {"none": Braze("max-depth=1"), "post-dominator": Braze("policy=post-dominator")}
POLICIES = {**BASELINES, "default": Braze()}

WORKLOADS = catalog.NORMS | catalog.starting_with(
    catalog.NAMED, "cell", "injective", "diamonds", "forest", "model_minilm"
)


def measure(options: Options, name: str, make: catalog.Maker) -> Row:
    return race(options.workload(name, make), POLICIES, options.threads, options.rounds)


def render(rows: Rows) -> str:
    speedups = {
        name: [quotient(row[each], row["default"], "run_seconds") for each in BASELINES]
        for name, row in rows.items()
    }
    lines = [
        [
            f"`{name}`",
            " / ".join(cell(row[policy], "kernels", str) for policy in POLICIES),
            *map(ratio, speedups[name]),
        ]
        for name, row in rows.items()
    ]
    if rows:
        for title, summary in (("Geometric mean", geometric_mean), ("Worst case", min)):
            each_baseline = zip(*speedups.values(), strict=True)
            figures = (None if None in each else summary(each) for each in each_baseline)
            lines.append([title, "", *(f"**{ratio(x)}**" for x in figures)])
    header = ["Workload", "Kernels", *(f"Over {each}" for each in BASELINES)]
    return table(header, lines)


TABLES = (Table("policies", lambda _: WORKLOADS, measure, render),)
