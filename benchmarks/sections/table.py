"""What the sections are made of."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from ..results import Row, Rows
from ..workloads import catalog


@dataclass(frozen=True)
class Options:
    folder: Path
    threads: int
    rounds: int
    seed: int
    language_folder: Path

    def workload(self, name: str, make: catalog.Maker) -> Path:
        if catalog.is_written(path := self.folder / f"{name}.onnx"):
            return path
        return in_new_process(catalog.write, self.folder, name, make)


@dataclass(frozen=True)
class Table:
    name: str
    """Of its marker in the page, and of its rows in the results."""
    cases: Callable[[Options], dict[str, Any]]
    """What each row measures, by the row's name."""
    measure: Callable[[Options, str, Any], Row]
    render: Callable[[Rows], str]
    ratios: Callable[[Rows], dict[str, float | None]] = lambda _: {}
    """Braze's speed over the fastest other engine's, by a label. `None` if Braze has failed."""


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """Keeps this process small and idle: a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
