"""The figures as a file and as a table."""

import json
from collections.abc import Iterable
from pathlib import Path

from ..markdown import duration, table
from .case import BRAZE_ENGINES, TOLERANCES, Case, Figures

HEADER = [
    *("Workload", "Precision", "Braze", "its kernels", "launches", "error"),
    *("torch.compile", "its kernels", "eager", "its kernels", "error", "PyTorch / Braze"),
]


def _key(case: Case) -> str:
    target = [case.target] if case.engine in BRAZE_ENGINES else []
    return " ".join([case.name, case.precision, case.engine, *target])


class Report:
    """A file may have the figures of several machines. Only those of one are compared."""

    def __init__(self, machine: str, paths: Iterable[Path] = ()) -> None:
        self.machine = machine
        self._machines: dict[str, dict[str, Figures]] = {machine: {}}
        for path in paths:
            for name, figures in json.loads(path.read_text()).items():
                self._machines.setdefault(name, {}).update(figures)

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(self._machines) + "\n")

    def __getitem__(self, case: Case) -> Figures:
        return self._machines[self.machine].get(_key(case), {})

    def __setitem__(self, case: Case, figures: Figures) -> None:
        self._machines[self.machine][_key(case)] = figures

    def problem(self, case: Case) -> str | None:
        if self._is_wrong(case):
            return f"its result is wrong, with a relative error of {self[case]['error']:.1e}"
        return self[case].get("failure")

    def _is_wrong(self, case: Case) -> bool:
        return not self[case].get("error", 0) <= TOLERANCES[case.precision]

    def table(self, cases: Iterable[Case]) -> str:
        """A row for each of Braze's cases. PyTorch has no tf32x3, whose rival is f32."""
        rows = []
        for case in cases:
            precision = "f32" if case.precision == "tf32x3" else case.precision
            rivals = [case._replace(precision=precision, engine=e) for e in ("compile", "eager")]
            if not any(self[each] for each in (case, *rivals)):
                continue
            timed = [each for each in rivals if self._seconds(each)]
            best = min(timed, key=self._seconds, default=None)
            ours, theirs = self._seconds(case), best and self._seconds(best)
            rows.append(
                [
                    case.name + ", unfused" * (case.engine == "unfused"),
                    case.precision,
                    *self._times(case),
                    str(self[case].get("launches", "")),
                    self._error(case),
                    *(cell for rival in rivals for cell in self._times(rival)),
                    self._error(best) if best else "",
                    f"{theirs / ours:.2f}" if ours and theirs else "",
                ]
            )
        return table(HEADER, rows)

    def _seconds(self, case: Case) -> float:
        """Of a call whose result was right, or else 0."""
        return 0 if self._is_wrong(case) else self[case].get("call_seconds", 0)

    def _times(self, case: Case) -> list[str]:
        figures = self[case]
        missing = "failed" if "failure" in figures else ""
        keys = "call_seconds", "kernel_seconds"
        return [f"{figures[key] * 1e6:,.1f}" if key in figures else missing for key in keys]

    def _error(self, case: Case) -> str:
        error = self[case].get("error")
        return "" if error is None else f"{error:.0e}" + " WRONG" * self._is_wrong(case)

    def kernels(self, case: Case, count: int) -> str:
        rows = [
            [name, grid, block, str(registers), str(launches), duration(seconds)]
            for seconds, launches, name, grid, block, registers in self[case]["slowest"][:count]
        ]
        return table([_key(case), "grid", "block", "registers", "launches", "in all"], rows)
