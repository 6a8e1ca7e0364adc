"""Measure Braze, and write the figures into docs/guide/performance.md."""

import argparse
import sys
from pathlib import Path

from . import report
from .markdown import duration
from .results import Results, Row, current_setup, is_failure
from .sections.table import Options, Table


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    options = Options(
        arguments.folder,
        arguments.threads,
        arguments.rounds,
        arguments.seed,
        arguments.language_folder,
    )
    if arguments.render:
        report.publish(report.load(report.DOCS), report.DOCS)
        return 0

    parts = report.SECTIONS | {name: (table,) for name, table in report.TABLES.items()}
    if unknown := [name for name in arguments.parts if name not in parts]:
        parser.error(f"no section or table is called {unknown[0]}: there are {', '.join(parts)}")
    tables = dict.fromkeys(t for name in arguments.parts or report.SECTIONS for t in parts[name])
    prefixes = tuple(arguments.prefixes or [""])
    work = [
        (table, name, case)
        for table in tables
        for name, case in table.cases(options).items()
        if name.startswith(prefixes)
    ]
    if not work:
        parser.error(f"no workload there begins with {' or '.join(prefixes)}")

    measured = Results(current_setup(options.threads))
    is_partial = bool(arguments.prefixes) or len(tables) < len(report.TABLES)
    kept = None if arguments.no_save else results_to_update(measured, is_partial)
    has_failed = False
    for table, name, case in work:
        row = table.measure(options, name, case)
        print(f"{table.name} {name}: {summary(row)}", flush=True)
        has_failed |= any(map(is_failure, row.values()))
        measured.record(table.name, name, row)
        if kept:  # row by row, so that an interruption loses nothing
            kept.record(table.name, name, row)
            report.publish(kept, report.DOCS)
    for table in tables:
        show(table, measured)
    return int(has_failed)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    contents = "; ".join(
        f"{section} ({', '.join(table.name for table in tables)})"
        for section, tables in report.SECTIONS.items()
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="section", help=f"or one of its tables: {contents}")
    add("-k", dest="prefixes", action="append", metavar="PREFIX", help="only these workloads")
    add("--threads", type=positive, default=2, help="for every engine (default: 2)")
    add("--rounds", type=positive, default=5, help="turns for each engine (default: 5)")
    add("--seed", type=int, default=1, help="of the sweep (default: 1)")
    add(
        "--folder",
        type=Path,
        default=Path.home() / ".cache" / "braze-workloads",
        help="where the workloads are kept (default: ~/.cache/braze-workloads)",
    )
    add(
        "--language-folder",
        type=Path,
        default=Path.home() / ".cache" / "braze-llm",
        help="where the language model's files are kept (default: ~/.cache/braze-llm)",
    )
    add("--no-save", action="store_true", help="print the figures, and leave docs/ alone")
    add("--render", action="store_true", help="measure nothing: redraw from the stored figures")
    return parser


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def results_to_update(measured: Results, is_partial: bool) -> Results | None:
    """The figures have one setup, so figures from two are never mixed."""
    stored = report.load(report.DOCS)
    if stored.setup == measured.setup:
        return stored
    if is_partial and stored.tables:
        print(
            f"docs/guide/{report.FIGURES} is from another processor, versions or thread count, "
            "so it stays as it is. To replace it, delete it or run everything."
        )
        return None
    return Results(measured.setup)


def summary(row: Row) -> str:
    """The main figure of each column, or its error."""
    cells = []
    for column, figures in row.items():
        if "decode" in figures:
            cells.append(f"{column} {figures['decode']:.0f} tokens a second")
        times = [figures[k] for k in ("run_seconds", "compile_seconds", "seconds") if k in figures]
        if times or "error" in figures:
            cells.append(f"{column} {duration(times[0]) if times else figures['error']}")
    return ", ".join(cells)


def show(table: Table, results: Results) -> None:
    if rows := results.rows(table.name):
        print(f"\n{table.render(rows)}")


if __name__ == "__main__":
    sys.exit(main())
