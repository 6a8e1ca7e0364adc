"""What compiling costs."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from ..engines import Braze, Tvm
from ..first_result import first_result
from ..fusion_scaling import SHAPES, Shape, seconds_to_fuse
from ..markdown import cell, duration, megabytes, quotient, ratio, table
from ..race import race
from ..results import Row, Rows
from ..workloads import catalog, graphs
from .peers import PEERS
from .table import Options, Table, in_new_process

ENGINES = {"Braze": Braze(), "TVM": Tvm(), **PEERS}

# Graphs that fuse without end, unless something stops them.
DEEP = catalog.starting_with(catalog.NAMED, "diamonds_100", "forest_deep")
DEPTHS = {f"max_depth={depth}": Braze(f"max-depth={depth}") for depth in (15, 50, 1000)}

# Primes; then 1, and a huge extent, in each position.
EXTENTS = [
    (127, 521, 257),
    *[(1, 521, 257), (127, 1, 257), (127, 521, 1), (1, 1, 1)],
    *[(215296, 13, 7), (13, 215296, 7), (13, 7, 215296), (215296, 1, 4)],
]
MATMULS = {f"matmul_{m}x{k}x{n}": catalog.graph(graphs.matmul, m, k, n) for m, k, n in EXTENTS}

OPERATIONS = {"10,000 operations": 10_000, "100,000 operations": 100_000}
GRAPHS = {shape.__name__: shape for shape in SHAPES}

# How often each engine compiles a model. The fastest counts, unless one fails.
COMPILATIONS = 3

# How often a large graph is fused. The fastest run counts.
FUSIONS = 2

# How often a new process starts with a warm cache. The median counts.
STARTS = 3


def measure_engines(options: Options, name: str, make: catalog.Maker) -> Row:
    path = options.workload(name, make)
    rows = [race(path, ENGINES, options.threads, rounds=0) for _ in range(COMPILATIONS)]
    return {
        engine: min((row[engine] for row in rows), key=lambda x: x.get("compile_seconds", 0))
        for engine in ENGINES
    }


def measure_depths(options: Options, name: str, make: catalog.Maker) -> Row:
    return race(options.workload(name, make), DEPTHS, options.threads, rounds=0)


def measure_matmul(options: Options, name: str, make: catalog.Maker) -> Row:
    with TemporaryDirectory() as folder:
        path = catalog.write(Path(folder), name, make)
        return race(path, {"Braze": Braze()}, options.threads, rounds=0)


def measure_scaling(options: Options, name: str, shape: Shape) -> Row:
    def fastest(operations: int) -> float:
        return min(in_new_process(seconds_to_fuse, shape, operations) for _ in range(FUSIONS))

    return {column: {"compile_seconds": fastest(count)} for column, count in OPERATIONS.items()}


def measure_start(options: Options, name: str, make: catalog.Maker) -> Row:
    path = options.workload(name, make)
    with TemporaryDirectory() as cache:
        # This process may have grown by now, and its child would inherit that peak.
        row = {"cold": in_new_process(first_result, "braze", path, options.threads, cache)}
        starts = [
            [first_result(each, path, options.threads, cache) for each in ("braze", "onnxruntime")]
            for _ in range(STARTS)
        ]
    for column, runs in zip(("warm", "ONNX Runtime"), zip(*starts, strict=True), strict=True):
        failed = next((run for run in runs if "error" in run), None)
        row[column] = failed or {"seconds": median(run["seconds"] for run in runs)}
    return {**row, "weights": {"bytes": path.stat().st_size}}


def render_times(rows: Rows, *columns: str, compared: bool = False) -> str:
    """With `compared`, the table ends with the second column over the first."""
    lines = []
    for name, row in rows.items():
        cells = [cell(row[column], "compile_seconds", duration) for column in columns]
        if compared:
            value = quotient(row[columns[1]], row[columns[0]], "compile_seconds")
            cells.append(f"**{ratio(value)}**")
        lines.append([f"`{name}`", *cells])
    return table(["Workload", *columns, *["Ratio"] * compared], lines)


def render_start(rows: Rows) -> str:
    header = ["Workload", "Braze, empty cache", "Braze, warm cache", "ONNX Runtime", "Ratio"]
    header += ["Weights", "Peak memory over weights", "Scratch"]
    lines = []
    for name, row in rows.items():
        weights, peak = row["weights"]["bytes"], row["cold"].get("peak_bytes")
        lines.append(
            [
                f"`{name}`",
                *(cell(row[key], "seconds", duration) for key in ("cold", "warm", "ONNX Runtime")),
                f"**{ratio(quotient(row['ONNX Runtime'], row['warm'], 'seconds'))}**",
                megabytes(weights),
                ratio(peak and peak / weights),
                cell(row["cold"], "scratch_bytes", megabytes),
            ]
        )
    return table(header, lines)


TABLES = (
    Table(
        "compile-times",
        lambda _: DEEP | catalog.MODELS,
        measure_engines,
        lambda rows: render_times(rows, *ENGINES, compared=True),
    ),
    Table("depths", lambda _: DEEP, measure_depths, lambda rows: render_times(rows, *DEPTHS)),
    Table("extents", lambda _: MATMULS, measure_matmul, lambda rows: render_times(rows, "Braze")),
    Table(
        "scaling",
        lambda _: GRAPHS,
        measure_scaling,
        lambda rows: render_times(rows, *OPERATIONS, compared=True),
    ),
    Table("start", lambda _: catalog.MODELS, measure_start, render_start),
)
