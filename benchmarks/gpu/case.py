"""One workload at one precision by one engine: compiled, timed and checked.

Every engine has its inputs on the GPU, and a call ends when its results are complete there. PyTorch
replays a CUDA graph. At "bf16" its weights, inputs and results are all bf16, its best case.
Braze's stay f32, and only the operands of its contractions are rounded.
"""

import copy
import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import braze

from .workloads import Workload

Figures = dict[str, Any]
Call = Callable[[], Sequence[Any]]
Turn = Callable[[], AbstractContextManager[object]]

BRAZE_ENGINES = ("braze", "unfused")
# The largest relative error that is taken for rounding, in a network of a hundred layers.
TOLERANCES = {"f32": 1e-4, "tf32x3": 1e-4, "tf32": 1e-2, "bf16": 5e-2}
WARM_SECONDS, SECONDS, MIN_CALLS, PROFILED_CALLS = 0.03, 0.1, 5, 3
KEPT_KERNELS = 40
# A tiny kernel that takes longer than this has waited for another process's work.
IDLE_SECONDS, MAX_WAIT_SECONDS = 3e-4, 2


class Case(NamedTuple):
    name: str
    precision: str
    engine: str
    workload: Workload
    target: str
    """With a simulator's, PyTorch uses the CPU. That only tests this program."""

    @property
    def device(self) -> str:
        return "cpu" if self.target.endswith("-sim") else "cuda"

    def __call__(self, turn: Turn) -> Iterator[Figures]:
        """Figures, as they come. This changes PyTorch's settings, so it needs its own process."""
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        start = time.perf_counter()
        network, inputs = self.workload.build()
        call = (_braze if self.engine in BRAZE_ENGINES else _pytorch)(self, network, inputs)
        call()
        yield {"prepare_seconds": time.perf_counter() - start}

        _wait_for_idle(self.device, 0)  # Its kernel is loaded before the turn.
        with turn():
            _wait_for_idle(self.device, MAX_WAIT_SECONDS)
            _times(call, WARM_SECONDS)
            seconds = statistics.median(_times(call, SECONDS, MIN_CALLS))
        yield {"call_seconds": seconds, "error": _error(call(), network, inputs, self.device)}

        # The profiler slows every later launch, so it comes last.
        if self.device == "cuda":
            yield summarize(_trace(call, turn), PROFILED_CALLS)


def describe_machine(target: str | None, _: Turn) -> Iterator[Figures]:
    """Its name, and the target for Braze."""
    name = "No GPU"
    if not (target and target.endswith("-sim")):
        torch.ones(1, device="cuda")
        name = torch.cuda.get_device_name()
        target = target or ("sm_90a" if torch.cuda.get_device_capability() == (9, 0) else "cuda")
    yield {"name": f"{name}, PyTorch {torch.__version__}", "target": target}


def _braze(case: Case, network: nn.Module, inputs: tuple[Tensor, ...]) -> Call:
    model: Any = braze.compile(
        torch.export.export(network, inputs),
        target=case.target,
        precision=case.precision,
        fuse=case.engine != "unfused",
    )
    arrays = [x.cuda() if case.device == "cuda" else _numpy(x) for x in inputs]
    named = {port.name: x for port, x in zip(model.inputs, arrays, strict=True)}
    return partial(model.run_on_device, named)


def _numpy(x: Tensor) -> np.ndarray:
    from ml_dtypes import bfloat16

    return x.float().numpy().astype(bfloat16) if x.dtype == torch.bfloat16 else x.numpy()


def _pytorch(case: Case, network: nn.Module, inputs: tuple[Tensor, ...]) -> Call:
    torch.backends.cuda.matmul.allow_tf32 = case.precision == "tf32"
    torch.backends.cudnn.allow_tf32 = case.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    dtype = torch.bfloat16 if case.precision == "bf16" else torch.float32
    network = copy.deepcopy(network).to(case.device, dtype)
    function = torch.compile(network, fullgraph=True) if case.engine == "compile" else network
    # It holds the weights and the inputs, whose addresses the graph has.
    run = partial(function, *(x.to(case.device, dtype) for x in inputs))
    return _Graph(run).replay if case.device == "cuda" else lambda: _results(run())


class _Graph:
    def __init__(self, run: Callable[[], Any]) -> None:
        self.run, self.graph, self.stream = run, torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        torch.cuda.synchronize()
        side = torch.cuda.Stream()
        with torch.cuda.stream(side):  # Compiling and tuning must be over before the capture.
            for _ in range(3):
                run()
        torch.cuda.synchronize()
        with torch.cuda.graph(self.graph, stream=side):
            self.results = _results(run())

    def replay(self) -> Sequence[Tensor]:
        self.graph.replay()
        self.stream.synchronize()
        return self.results


def _results(results: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def _times(call: Callable[[], object], seconds: float, count: int = 1) -> list[float]:
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < count:
        call()
        times.append(time.perf_counter() - start)
    return times


def _wait_for_idle(device: str, seconds: float) -> None:
    """The other processes are paused, but the GPU may still have their work."""
    one, end = torch.ones(1, device=device), time.perf_counter() + seconds
    while max(_times(lambda: one.neg().item(), 0, 20)) > IDLE_SECONDS and time.perf_counter() < end:
        pass


def _error(
    results: Sequence[Any], network: nn.Module, inputs: tuple[Tensor, ...], device: str
) -> float:
    """The largest of ‖result - exact‖ / ‖exact‖, where exact is PyTorch's in f64."""
    torch.backends.cudnn.benchmark = False
    network = copy.deepcopy(network).to(device, torch.float64)
    exact = _results(network(*(x.to(device, torch.float64) for x in inputs)))
    errors = []
    for result, expected in zip(results, exact, strict=True):
        if not isinstance(result, Tensor):
            result = torch.from_numpy(result.numpy().astype(np.float32))
        if result.shape != expected.shape:
            raise ValueError(f"a result is {list(result.shape)}, not {list(expected.shape)}")
        errors.append(((result.to(expected) - expected).norm() / expected.norm()).item())
    return float(np.max(errors))  # Unlike Python's max, it keeps a NaN.


def _trace(call: Call, turn: Turn) -> list[dict[str, Any]]:
    """The profiler sees all kernels of the process, whoever launches them."""
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile, turn():
        time.sleep(WARM_SECONDS)
        for _ in range(PROFILED_CALLS):
            call()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profile.export_chrome_trace(str(path))
        return json.loads(path.read_text())["traceEvents"]


def summarize(events: list[dict[str, Any]], calls: int) -> Figures:
    """The kernels and copies of one call, from the trace of several."""
    launches = defaultdict(list)
    for event in sorted(events, key=lambda event: event.get("ts", 0) if "dur" in event else 0):
        if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
            details = event.get("args", {})
            grid, block = ("x".join(map(str, details.get(key, ()))) for key in ("grid", "block"))
            key = event["name"][:60], grid, block, details.get("registers per thread", 0)
            launches[key].append(event["dur"] / 1e6)
    if not launches:
        raise RuntimeError("the profiler saw no kernel")
    kernels = []
    for key, times in launches.items():
        count = max(len(times) // calls, 1)
        totals = [sum(times[at : at + count]) for at in range(0, len(times), count)]
        kernels.append((statistics.median(totals), count, *key))
    return {
        "kernel_seconds": sum(kernel[0] for kernel in kernels),
        "launches": sum(kernel[1] for kernel in kernels),
        "slowest": sorted(kernels, reverse=True)[:KEPT_KERNELS],
    }
