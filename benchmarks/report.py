"""From the results to docs/guide/performance.md and its chart, and the README's table."""

from pathlib import Path

from braze.driver.atomic import atomic_write

from .chart import bar_chart
from .headline import headline
from .markdown import fill
from .results import Results
from .sections import (
    compile,
    fusion,
    generate,
    jax_jit,
    long,
    narrow,
    open_sweep,
    peers,
    pytorch,
    sizes,
    tuning,
)

SECTIONS = {
    "peers": peers.TABLES,
    "narrow": narrow.TABLES,
    "long": long.TABLES,
    "jax": jax_jit.TABLES,
    "pytorch": pytorch.TABLES + generate.TABLES,
    "sizes": sizes.TABLES + open_sweep.TABLES,
    "fusion": fusion.TABLES,
    "tuning": tuning.TABLES,
    "compile": compile.TABLES,
}
TABLES = {table.name: table for tables in SECTIONS.values() for table in tables}

DOCS = Path(__file__).resolve().parents[1] / "docs" / "guide"
FIGURES, PAGE, CHART = "performance.json", "performance.md", "performance.svg"
README = "../../README.md"

TITLE = "Braze's speed over the faster of ONNX Runtime and OpenVINO"


def load(docs: Path) -> Results:
    path = docs / FIGURES
    return Results.from_json(path.read_text("utf-8")) if path.exists() else Results({})


def publish(results: Results, docs: Path) -> None:
    for name, text in render(results, docs).items():
        with atomic_write(str(docs / name)) as file:
            file.write(text.encode())


def render(results: Results, docs: Path) -> dict[str, str]:
    """The text of each file, by its path from `docs`. What lies outside the markers is kept."""
    files, page = {FIGURES: results.to_json()}, (docs / PAGE).read_text("utf-8")
    for table in TABLES.values():
        rows = results.rows(table.name)
        page = fill(page, table.name, table.render(rows) if rows else "")
    if groups := peers.chart_groups(results):
        subtitle = f"{results.setup['threads']} threads, float32. Above 1, Braze is ahead."
        files[CHART] = bar_chart(TITLE, subtitle, groups)
    page = fill(page, "chart", f"![{TITLE}]({CHART})" if groups else "")
    ratios = {name: table.ratios(results.rows(name)) for name, table in TABLES.items()}
    files[README] = fill((docs / README).read_text("utf-8"), "speed", headline(results, ratios))
    return {**files, PAGE: fill(page, "setup", _describe(results))}


def _describe(results: Results) -> str:
    if not results.tables:
        return ""
    setup = results.setup
    versions = ", ".join(f"{name} {version}" for name, version in setup["versions"].items())
    return (
        f"Measured with {setup['threads']} threads on {setup['cores']} cores of "
        f"{setup['processor']}, {setup['system']}.\nVersions: {versions}."
    )
