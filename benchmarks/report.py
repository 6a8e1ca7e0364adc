"""From the results to docs/guide/performance.md and its chart."""

from pathlib import Path

from braze.driver.atomic import atomic_write

from .chart import bar_chart
from .markdown import fill
from .results import Results
from .sections import compile, fusion, peers, sizes, tuning

SECTIONS = {
    "peers": peers.TABLES,
    "sizes": sizes.TABLES,
    "fusion": fusion.TABLES,
    "tuning": tuning.TABLES,
    "compile": compile.TABLES,
}
TABLES = {table.name: table for tables in SECTIONS.values() for table in tables}

DOCS = Path(__file__).resolve().parents[1] / "docs" / "guide"
FIGURES, PAGE, CHART = "performance.json", "performance.md", "performance.svg"

TITLE = "Braze's speed over the faster of ONNX Runtime and OpenVINO"


def load(docs: Path) -> Results:
    path = docs / FIGURES
    return Results.from_json(path.read_text("utf-8")) if path.exists() else Results({})


def publish(results: Results, docs: Path) -> None:
    for name, text in render(results, (docs / PAGE).read_text("utf-8")).items():
        with atomic_write(str(docs / name)) as file:
            file.write(text.encode())


def render(results: Results, page: str) -> dict[str, str]:
    """The text of each file, by name. `page` keeps all that lies outside its markers."""
    files = {FIGURES: results.to_json()}
    if groups := peers.chart_groups(results):
        subtitle = f"{results.setup['threads']} threads, float32. Above 1, Braze is ahead."
        files[CHART] = bar_chart(TITLE, subtitle, groups)
    page = fill(page, "chart", f"![{TITLE}]({CHART})" if groups else "")
    page = fill(page, "setup", _describe(results) if results.tables else "")
    for name, table in TABLES.items():
        page = fill(page, name, table.render(results.rows(name)))
    return {**files, PAGE: page}


def _describe(results: Results) -> str:
    setup = results.setup
    versions = ", ".join(f"{name} {version}" for name, version in setup["versions"].items())
    return (
        f"Measured with {setup['threads']} threads on {setup['cores']} cores of "
        f"{setup['processor']}, {setup['system']}.\nVersions: {versions}."
    )
