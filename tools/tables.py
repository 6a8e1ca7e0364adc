"""What the `braze` command shows in a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from ..dialects.core.types.literal import Array
    from ..runtime.simulator import Counts


def print_summary(arrays: Mapping[str, Array]) -> None:
    rows = [
        [name, array.dtype.name, str(list(array.shape)), *_statistics(array)]
        for name, array in arrays.items()
    ]
    print_table(rows, ["output", "type", "shape", "min", "mean", "max"])


def print_counts(kernels: Mapping[str, Counts]) -> None:
    """What the simulator saw each kernel do."""
    counts = {name: asdict(each) for name, each in kernels.items()}
    headers = [field.replace("_", " ") for field in next(iter(counts.values()), {})]
    rows = [[name, *(f"{n:,}" for n in each.values())] for name, each in counts.items()]
    print_table(rows, ["kernel", *headers])


def print_table(rows: Iterable[Sequence[str]], headers: Sequence[str] = ()) -> None:
    table = Table(*headers, box=None, show_header=bool(headers), pad_edge=False)
    for row in rows:
        # A tensor's name is neither markup nor a code for the terminal.
        table.add_row(*(Text(c if c.isprintable() else repr(c), overflow="fold") for c in row))
    console = Console()
    if not console.is_terminal:  # A file or a pipe has no edge to fold lines at.
        console.width = sys.maxsize
    console.print(table)


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.4g} {unit}"


def _statistics(array: Array) -> list[str]:
    if array.size == 0:
        return ["-"] * 3
    values = array.astype(np.float64)
    with np.errstate(all="ignore"):
        return [f"{number:.6g}" for number in (values.min(), values.mean(), values.max())]
