"""`braze view`: a page that shows what the compiler made of a model."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from rich.console import Console

from ...dialects.core import program
from ...dialects.core.locations import collecting_names
from ...dialects.core.sizes import expr
from ...dialects.core.types.literal import Array
from ...dialects.loop import ContractOp
from ...dialects.targets.target import target_of
from ...driver.arguments import check_path, choose_threads
from ...driver.atomic import atomic_write
from ...driver.garbage import gc_paused
from ...driver.lowering import starting_point
from ...driver.targets import SIMULATOR, SIMULATORS, runs_here
from ...errors import BrazeError
from ..arguments import ArgumentParser
from ..view.kernels import Kernels
from ..view.page import page_of
from ..view.recording import Recording
from .options import add_model_flags, check_seconds, given_inputs, native_request, spare_source


def add_flags(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_shape_flag()
    add = parser.add_argument
    add("-o", dest="output", metavar="OUT.html", help="by default, the model's name with .html")
    add("--inputs", metavar="IN.npz", help="arrays to run on, instead of random ones")
    add("--seconds", type=float, default=1.0, help="how long to time (1); with 0, nothing is run")


def execute(settings: Namespace) -> None:
    """A failure after the model was read is on the page, and is then raised."""
    check_seconds(settings)
    threads = choose_threads(settings.threads)
    inputs, shapes = given_inputs(settings)
    request = native_request(settings, shapes, "braze view")
    output = check_path(settings.output or f"{Path(settings.model).stem}.html")
    spare_source(settings.model, output)
    with Console(stderr=True).status("Compiling"), gc_paused():
        with collecting_names() as names:
            module, passes = starting_point(request)
        recording = Recording(module, passes, names)
        kernels, failure, remark = Kernels(recording), recording.failure, ""
    try:
        if failure is None:
            remark = _finish(recording, kernels, settings, inputs, threads)
    except BrazeError as error:
        failure = error
    page = page_of(Path(settings.model).name, recording, kernels, remark, failure)
    with atomic_write(output) as file:
        file.write(page.encode())
    if settings.output is None:
        print(output)
    if failure:
        raise failure


def _finish(
    recording: Recording,
    kernels: Kernels,
    settings: Namespace,
    inputs: dict[str, Array],
    threads: int,
) -> str:
    """Add the code and run it, as far as possible. The result says how it was run, or why not."""
    module = recording.module
    if (level := program.level_of(module)) != "loop":
        return f"not run: the pipeline stops at the {level} level"
    kernels.add_assembly()
    ports, _ = program.signature(program.main_function(module))
    if not settings.seconds:
        return "not run"
    if any(expr.symbols(*port.spec.shape) for port in ports) and not inputs:
        return "not run: give --shape or --inputs to fix the open sizes"
    if settings.target in SIMULATORS:
        with Console(stderr=True).status("Simulating"):
            kernels.add_counts(inputs)
        return "counted by the simulator"
    if target_of(module).is_gpu:
        return f"not run: --target={SIMULATOR} counts each kernel's accesses"
    rows = {op.instruction for op in module.walk() if isinstance(op, ContractOp)}
    if not runs_here(target_of(module), rows):
        return "not run: this processor cannot run the target's code"
    with Console(stderr=True).status("Timing"):
        kernels.add_times(inputs, threads, settings.seconds)
    return f"timed on {threads} thread{'s' if threads > 1 else ''}"
