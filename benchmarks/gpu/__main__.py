"""Times Braze beside torch.compile and eager PyTorch, both in CUDA graphs, on a real GPU."""

import argparse
import importlib
import math
import os
import sys
import time
from functools import partial
from pathlib import Path

from . import turns
from .case import BRAZE_ENGINES, Case, Figures, describe_machine
from .report import Report
from .workloads import ENGINES, PRECISIONS, WORKLOADS

# They are imported once, before the processes are forked. None of them starts CUDA.
PRELOADED = ["torch._dynamo", "torch.export._trace", "braze.driver.building"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("prefixes", nargs="*", metavar="PREFIX", help=f"of the workloads: {', '.join(WORKLOADS)}")
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    add("--engines", nargs="*", choices=ENGINES, default=ENGINES, help="none: measure nothing")
    add("--target", help="Braze's; by default sm_90a on a GPU that runs it, and else cuda")
    add("--kernels", type=int, default=0, metavar="N", help="list each case's N slowest kernels")
    add("--seconds", type=float, default=math.inf, help="stop then, and report what is done")
    add("--processes", type=int, default=min(len(os.sched_getaffinity(0)), 16))
    text = "earlier figures; PyTorch's cases that these have for this machine are not run again"
    add("--read", type=Path, nargs="+", default=[], metavar="FILE", help=text)
    add("--write", type=Path, metavar="FILE", help="keep all the figures there, as JSON")
    settings = parser.parse_args()
    for prefix in settings.prefixes:
        if not any(name.startswith(prefix) for name in WORKLOADS):
            parser.error(f"no workload starts with {prefix!r}")
    for path in settings.read:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    return settings


def find_machine(target: str | None) -> tuple[Figures, str]:
    """Its description, and how to start a process that can use its GPU."""
    for name in PRELOADED:
        importlib.import_module(name)
    machine: Figures = {}
    for start_method in "fork", "spawn":  # In case an import has started CUDA after all.
        ((_, machine),) = turns.run([partial(describe_machine, target)], 1, math.inf, start_method)
        if "failure" not in machine:
            return machine, start_method
    sys.exit(f"error: this needs a GPU, and a build of PyTorch with CUDA ({machine['failure']})")


def select(settings: argparse.Namespace, target: str) -> list[Case]:
    """With the cases of all engines."""
    return [
        Case(name, precision, engine, workload, target)
        for name, workload in WORKLOADS.items()
        if name.startswith(tuple(settings.prefixes or [""]))
        for precision in workload.precisions
        if precision in settings.precisions
        for engine in workload.engines
        if engine in BRAZE_ENGINES or precision != "tf32x3"
    ]


def main() -> None:
    start, settings = time.monotonic(), parse()
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # The cases themselves fill the cores.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # Asking for a GPU then starts no CUDA.
    machine, start_method = find_machine(settings.target)
    target = machine["target"]
    report, cases = Report(machine["name"], settings.read), select(settings, target)
    due = [
        case
        for case in cases
        if case.engine in settings.engines
        and (case.engine in BRAZE_ENGINES or not report[case] or report.problem(case))
    ]
    for case in due:
        report[case] = {"failure": "the deadline came first"}
    # The last workloads take longest to compile, so they start first.
    due.sort(key=lambda case: case.engine != "eager")
    for case, figures in turns.run(
        reversed(due), settings.processes, start + settings.seconds, start_method
    ):
        report[case] = figures
        outcome = report.problem(case) or f"{figures['call_seconds'] * 1e6:,.1f} µs"
        print(f"{time.monotonic() - start:3.0f} s", *case[:3], outcome[:80], file=sys.stderr)
        if settings.write:
            report.write(settings.write)
    if settings.write:
        report.write(settings.write)

    for case in cases:
        if settings.kernels and case.engine in settings.engines and "slowest" in report[case]:
            print("\n" + report.kernels(case, settings.kernels))
    print(f"\n{report.machine}, target {target}. Times are medians in µs.\n")
    print(report.table(case for case in cases if case.engine in BRAZE_ENGINES) + "\n")
    failed = [case for case in due if report.problem(case)]
    for case in failed:
        print(f"{' '.join(case[:3])}: {report.problem(case)}")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
