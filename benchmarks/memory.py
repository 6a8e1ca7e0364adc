"""The memory that a model takes while it is compiled and once it is built."""

import resource
from pathlib import Path
from typing import Any

from braze.driver.building import build_program
from braze.driver.model import program_model
from braze.driver.request import Request
from braze.runtime.cpu.program import Program

from .engines import load_inputs
from .first_result import RSS_BYTES
from .workloads.graphs import model_from_text


def built(
    source: Any, shapes: dict[str, tuple[int, ...]], threads: int = 1, **options: Any
) -> Program:
    """What `braze.compile` makes a model of."""
    defaults: dict[str, Any] = dict.fromkeys(["outputs", "target", "max_depth", "pipeline"])
    request = Request.checked(source, shapes=shapes, fuse=True, **defaults, **options)
    program = build_program(request, threads, cache=False)
    assert isinstance(program, Program)
    return program


def memory_figures(path: Path, threads: int) -> dict[str, int]:
    """In bytes, and beyond what one Relu takes. The process must be a new one."""
    shapes = {name: array.shape for name, array in load_inputs(path).items()}
    relu = model_from_text("relu (float[64] x) => (float[64] y) { y = Relu(x) }")
    models = [program_model(built(relu, {}, threads), threads)]
    before = _resident_and_peak()
    models.append(program_model(program := built(path, shapes, threads), threads))
    resident, peak = (now - then for now, then in zip(_resident_and_peak(), before, strict=True))
    weights = program.main.weights.memory.size
    return {"file": path.stat().st_size, "weights": weights, "resident": resident, "peak": peak}


def _resident_and_peak() -> tuple[int, int]:
    import psutil

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_BYTES
    return psutil.Process().memory_info().rss, peak
