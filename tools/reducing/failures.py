"""How a case fails. Every attempt runs in a process of its own, which it may end."""

from __future__ import annotations

import mmap
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...dialects.core import program
from ...dialects.core.text import print_ir
from ...driver.checking import Checker, Tolerance, WrongResult
from ...driver.code import code_text
from ...driver.isolation import ProcessDied, import_compiler, isolated
from ...driver.pipeline import PassFailure, Pipeline
from ...errors import BrazeError
from .case import Case

_EVALUATOR, _BACK_END = "the evaluator", "the back end"
_WRONG = "wrong result"
# The bytes in which a fork leaves the name of the stage that it has reached.
_LONGEST_NAME = 1024


class Failure(NamedTuple):
    culprit: str
    kind: str
    """Two failures count as the same if they have the same culprit and kind."""
    message: str

    @property
    def is_wrong_result(self) -> bool:
        return self.kind == _WRONG

    @property
    def is_in_input(self) -> bool:
        """Whether the module does not run even before any pass."""
        return self.culprit == _EVALUATOR

    @property
    def is_in_back_end(self) -> bool:
        return self.culprit == _BACK_END


@dataclass(frozen=True)
class Compilation:
    """Passes, and the back end if they reach it."""

    pipeline: Pipeline
    tolerance: Tolerance
    seconds: float

    def first_failure(self, case: Case) -> Failure | None:
        import_compiler(self.pipeline)
        return self._attempt(case, None, False) or self._attempt(case, None, True)

    def same_failure(self, case: Case, known: Failure) -> Failure | None:
        found = self._attempt(case, known.culprit, known.is_wrong_result)
        return found if found and found[:2] == known[:2] else None

    def passes_up_to(self, case: Case, culprit: str | None) -> Pipeline:
        passes = list(self.pipeline.remaining(case.module))
        places = [i for i, each in enumerate(passes) if f"the pass {each.name}" == culprit]
        return Pipeline(*passes[: max(places, default=len(passes)) + 1])

    def _attempt(self, case: Case, culprit: str | None, checks: bool) -> Failure | None:
        with mmap.mmap(-1, _LONGEST_NAME) as shared:  # It outlives the fork that writes it.

            def enter(stage: str) -> None:
                shared[:] = stage.encode()[:_LONGEST_NAME].ljust(_LONGEST_NAME)

            def attempt() -> tuple[str, str] | None:
                try:
                    with _silence():
                        return self._compile(case, culprit, checks, enter)
                except Exception as error:
                    return _kind_of(error), str(error)

            try:
                outcome = isolated(attempt, self.seconds)
            except ProcessDied as death:
                outcome = str(death), ""
            stage = shared[:].decode(errors="replace").strip(" \0")
        if outcome is None:
            return None
        kind, message = outcome
        return Failure(stage, kind, message or f"in {stage} {kind}")

    def _compile(
        self, case: Case, culprit: str | None, checks: bool, enter: Callable[[str], None]
    ) -> None:
        """Compile a case.

        If a culprit is given, only that stage is checked, which is far faster.
        """
        module = case.module
        enter(_EVALUATOR)
        checker = Checker(module, case.inputs, self.tolerance) if checks else None

        def begin(stage: str) -> Checker | None:
            if checker and stage == culprit:
                checker.accept(module)
            enter(stage)
            return checker if culprit in (None, stage) else None

        passes = list(self.passes_up_to(case, culprit))
        for done, each in enumerate(passes, 1):
            watcher = begin(f"the pass {each.name}")
            Pipeline(each).run(module, verify=True)
            if watcher:
                watcher.check(each, module, [later.name for later in passes[done:]])
        if culprit in (None, _BACK_END) and program.level_of(module) == "loop":
            if watcher := begin(_BACK_END):
                watcher.check_code(module)
            else:
                code_text(module, "asm")


def satisfies(case: Case, command: str, seconds: float) -> bool:
    """Whether a shell command exits with 0. The file goes in the place of `{}`, or at the end."""
    with tempfile.TemporaryDirectory(prefix="braze-reduce-") as folder:
        path = Path(folder, "case.mlir")
        path.write_text(print_ir(case.module), encoding="utf-8")
        line = (command if "{}" in command else f"{command} {{}}").replace(
            "{}", shlex.quote(str(path))
        )
        nothing = subprocess.DEVNULL
        with subprocess.Popen(
            line, shell=True, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True
        ) as process:
            try:
                return process.wait(seconds) == 0
            except subprocess.TimeoutExpired:
                return False
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)


def _kind_of(error: Exception) -> str:
    if isinstance(error, WrongResult):
        return _WRONG
    if isinstance(error, BrazeError):
        return "invalid IR" if "left invalid IR" in str(error) else "refusal"
    return type(error.__cause__ if isinstance(error, PassFailure) else error).__name__


@contextmanager
def _silence() -> Iterator[None]:
    """In a fork. Hundreds of attempts would bury the display under their remarks."""
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
        yield
