"""`braze reduce`: shrink a failing model to a few operations that fail in the same way."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from ...dialects.core.text import print_ir
from ...dialects.core.types.literal import read_into_memory
from ...driver.atomic import atomic_write
from ...driver.checking import Tolerance
from ...driver.sources import load_module
from ...driver.targets import choose_target
from ...errors import BrazeError
from ..arguments import ArgumentParser
from ..npz import read_arrays, write_arrays
from ..opt.reproducer import checking_flags, write_reproducer
from ..reducing.case import Case
from ..reducing.failures import Compilation, satisfies
from ..reducing.search import smaller_cases
from .options import add_model_flags, native_request, spare_source

# While the search goes on, more weights than this stay references into the model's file.
_MOST_ELEMENTS_TO_COPY = 1 << 20
# Thirty years. The system's timers overflow not far above.
_LONGEST_TIMEOUT_SECONDS = 1e9


def add_flags(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_shape_flag()
    parser.add_checking_flags()
    add = parser.add_argument
    add("-o", dest="output", metavar="OUT.mlir", help="by default, MODEL.reduced.mlir here")
    add("--test", metavar="COMMAND", help="keep what makes this exit with 0; {} is the file")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for one attempt (600)")


def execute(settings: Namespace) -> None:
    request = native_request(settings, dict(settings.shape), "braze reduce")
    settings.output = settings.output or f"{Path(settings.model).stem}.reduced.mlir"
    _check(settings)
    module = load_module(request.source, request.shapes, request.outputs)
    if request.target is not None:
        choose_target(module, request.target)
    case = Case(module, read_arrays(settings.inputs) if settings.inputs else None)
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Looking for the failure")
        if settings.test:
            goal = _Satisfying(case, settings)
        else:
            tolerance = Tolerance(settings.rtol, settings.atol)
            goal = _Failing(
                case, settings, Compilation(request.passes(), tolerance, settings.timeout)
            )
        first, attempts = case.operations, 0

        def still_fails(candidate: Case) -> bool:
            nonlocal attempts
            attempts += 1
            state = f"{case.operations} of {first} operations left, attempt {attempts}"
            progress.update(task, description=state)
            return goal.is_met_by(candidate)

        _save(case, goal.write, is_last=False)
        for smaller in smaller_cases(case, still_fails):
            _save(case := smaller, goal.write, is_last=False)
    advice = _save(case, goal.write, is_last=True)
    counts = f"{case.operations} of {first} operations left, after {attempts} attempts"
    print(f"{settings.output}: {counts}{advice}")


class _Satisfying:
    """The user's command succeeds."""

    def __init__(self, case: Case, settings: Namespace) -> None:
        self._settings = settings
        if not self.is_met_by(case):
            raise BrazeError("the --test command must exit with 0 on the model's IR, but does not")

    def is_met_by(self, case: Case) -> bool:
        return satisfies(case, self._settings.test, self._settings.timeout)

    def write(self, case: Case) -> str:
        with atomic_write(self._settings.output) as file:
            file.write(print_ir(case.module).encode())
        return ""


class _Failing:
    """The compiler fails as it does on the whole model."""

    def __init__(self, case: Case, settings: Namespace, compilation: Compilation) -> None:
        self._settings, self._compilation = settings, compilation
        if (failure := compilation.first_failure(case)) is None:
            advice = "give --inputs, the passes that fail, or a --test command"
            raise BrazeError(f"no pass fails on {settings.model} or changes a result: {advice}")
        if failure.is_in_input:
            raise BrazeError(failure.message)
        self._failure = failure

    def is_met_by(self, case: Case) -> bool:
        found = self._compilation.same_failure(case, self._failure)
        self._failure = found or self._failure
        return found is not None

    def write(self, case: Case) -> str:
        settings, failure = self._settings, self._failure
        flags = [f"--load-plugin={name}" for name in settings.load_plugin]
        if failure.is_wrong_result:
            arrays = None
            if case.inputs is not None:
                write_arrays(arrays := f"{settings.output}.npz", case.inputs)
            flags += checking_flags(arrays, settings.rtol, settings.atol)
        flags += ["--compile-to=asm"] * failure.is_in_back_end
        passes = self._compilation.passes_up_to(case, failure.culprit)
        ir = print_ir(case.module)
        command = write_reproducer(settings.output, ir, failure.message, passes, flags)
        return f"\n{failure.message}\nTo see it: {command}"


def _save(case: Case, write: Callable[[Case], str], is_last: bool) -> str:
    if is_last or case.stored_elements <= _MOST_ELEMENTS_TO_COPY:
        read_into_memory(module := case.module.clone())
        case = Case(module, case.inputs)
    return write(case)


def _check(settings: Namespace) -> None:
    if not 0 < settings.timeout < _LONGEST_TIMEOUT_SECONDS:
        raise BrazeError("--timeout must be a positive number of seconds")
    if settings.test and settings.inputs:
        raise BrazeError("--inputs has no effect with --test")
    spare_source(settings.model, settings.output)
