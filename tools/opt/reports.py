"""Times, statistics and counts of operations, laid out as mlir-opt's are."""

from __future__ import annotations

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...passes.rewriting.base import Pass

_RULE = f"==={'-' * 73}==="


@dataclass(frozen=True)
class PrintOpStats(Pass):
    """Count the operations of each kind, on standard error."""

    name = "print-op-stats"

    json: bool = False
    """Print one JSON object."""

    def run(self, module: ModuleOp) -> None:
        counts = dict(sorted(Counter(op.name for op in module.walk()).items()))
        width = max(map(len, counts))
        lines = [f"  {name:<{width}} , {number}" for name, number in counts.items()]
        table = "\n".join(["Operations encountered:", "-" * 23, *lines])
        print(json.dumps(counts, indent=2) if self.json else table, file=sys.stderr)


class Ledger:
    """What each phase of a run took, and what each pass counted."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._seconds: list[tuple[str, float]] = []
        self.statistics: list[tuple[str, Counter[str]]] = []
        self.files = 0
        """How many dumps `--print-ir-tree-dir` has written."""

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self._seconds.append((phase, time.perf_counter() - start))

    def time_report(self) -> str:
        total = time.perf_counter() - self._start
        rest = total - sum(seconds for _, seconds in self._seconds)
        rows = [
            f"  {seconds:8.4f} ({seconds / total:6.1%})  {phase}"
            for phase, seconds in [*self._seconds, ("Rest", rest), ("Total", total)]
        ]
        heading = [f"  Total Execution Time: {total:.4f} seconds", ""]
        return _report("Execution time", [*heading, "  ----Wall Time----  ----Name----", *rows])

    def statistics_report(self) -> str:
        lines: list[str] = []
        for name, counts in self.statistics:
            width = max((len(str(number)) for number in counts.values()), default=0)
            lines += [name, *(f"  (S) {counts[key]:>{width}} {key}" for key in sorted(counts))]
        return _report("Pass statistics", lines)


def _report(title: str, lines: list[str]) -> str:
    return "\n".join([_RULE, f"... {title} report ...".center(len(_RULE)).rstrip(), _RULE, *lines])
