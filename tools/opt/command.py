"""One run of `opt-tool`."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import program
from ...dialects.core.text import decode, is_blank, parse_module, print_ir, quoting
from ...dialects.core.text.registry import new_context
from ...dialects.core.verification.verify import verify_module
from ...driver.arguments import check_shapes
from ...driver.atomic import atomic_write
from ...driver.code import CODE_FORMS, code_text
from ...driver.pipeline import Pipeline, warn_of_skipped
from ...driver.sources import MODEL_SUFFIXES, load_module, load_text, read_text
from ...driver.targets import NATIVE_TARGETS, check_target_name, choose_target, ensure_target
from ...errors import BrazeError
from ...passes.pipelines import LEVELS
from ...passes.rewriting.reporting import Diagnostic, show
from .. import cli
from ..ending import report
from .diagnostics import EXPECTATION, mismatches
from .flags import Step, parse_command_line
from .help import describe_passes
from .reports import Ledger
from .reproducer import pipeline_in
from .runner import Runner

_SEPARATOR = "// -----"


def run(words: Sequence[str]) -> int:
    settings, steps = parse_command_line(words)
    if settings.version:
        return cli.main(["--version"])
    if settings.list_passes or settings.show_dialects:
        dialects = ",".join(sorted(each.name for each in new_context().loaded_dialects))
        print(describe_passes() if settings.list_passes else f"Available Dialects: {dialects}")
        return 0
    if settings.target is not None:
        check_target_name(settings.target, NATIVE_TARGETS)
    filename = "<stdin>" if settings.file == "-" else settings.file
    ledger = Ledger()
    outputs: list[str] = []
    has_failed = False
    for text in [""] if _is_model(filename) else _read_parts(settings, filename):
        error, remarks = None, list[Diagnostic]()
        try:
            with quoting(text, filename):
                listener = remarks.append if settings.verify_diagnostics else show
                runner = Runner(
                    partial(_load, text, filename, settings), settings, ledger, listener
                )
                stored = [Step(pipeline_in(text, filename))] if settings.run_reproducer else []
                outputs.append(_transform(runner, [*stored, *steps], settings, ledger))
        except BrazeError as caught:
            error = caught
        if settings.verify_diagnostics:
            problems = mismatches(text, filename, remarks, error)
        else:
            problems = [error] if error else []
        for problem in problems:
            report(problem)
        has_failed |= bool(problems)
    if not has_failed or settings.output == "-":
        _write(f"{_SEPARATOR}\n".join(outputs), settings.output)
    if settings.pass_statistics:
        print(ledger.statistics_report(), file=sys.stderr)
    if settings.timing:
        print(ledger.time_report(), file=sys.stderr)
    return int(has_failed)


def _is_model(filename: str) -> bool:
    return Path(filename).suffix.lower() in MODEL_SUFFIXES


def _load(text: str, filename: str, settings: Namespace) -> ModuleOp:
    shapes = check_shapes(dict(settings.shape))
    if _is_model(filename) or settings.fetch:
        module = load_module(filename, shapes, settings.fetch or ())
    else:
        module = load_text(text, filename, shapes, settings.allow_unregistered_dialect)
    if settings.target is not None:
        choose_target(module, settings.target)
    elif settings.needs_gpu:
        ensure_target(module, "cuda")
    return module


def _read_parts(settings: Namespace, filename: str) -> Iterator[str]:
    is_piped = settings.file == "-"
    text = decode(sys.stdin.buffer.read(), filename) if is_piped else read_text(filename)
    if not settings.split_input_file or is_blank(text):
        yield text
        return
    lines_before = 0
    for part in re.split(rf"(?m)^[ \t]*{_SEPARATOR}[ \t]*$", text):
        if not is_blank(part) or EXPECTATION.search(part):
            yield "\n" * lines_before + part  # so that errors give lines of the whole file
        lines_before += part.count("\n")


def _transform(runner: Runner, steps: Sequence[Step], settings: Namespace, ledger: Ledger) -> str:
    module = runner.module
    for number, step in enumerate(steps, 1):
        passes = _passes_of(step, module)
        afterwards = [name for later in steps[number:] for name in later.pipeline.names]
        for done, each in enumerate(passes, 1):
            runner.run(each, [*passes.names[done:], *afterwards])
    pipeline = Pipeline(*runner.done)
    warn_of_skipped([name for step in steps for name in step.pipeline.names], pipeline.names)
    if settings.dump_pass_pipeline:
        print(f"Pass Manager with {len(pipeline)} passes:\n{pipeline}\n", file=sys.stderr)
    if settings.print_pipeline:
        return f"{pipeline}\n"
    if settings.verify_roundtrip:
        _verify_roundtrip(module, settings.print_debuginfo, settings.allow_unregistered_dialect)
    goal = steps[-1].goal if steps else None
    if runner.checker and goal in CODE_FORMS:
        runner.checker.check_code(module)
    with ledger.timing("Output"):
        if goal == "linalg":
            from ...backends.mlir import linalg_text

            return linalg_text(module, settings.elide_above)
        return code_text(module, goal) if goal in CODE_FORMS else runner.text()


def _passes_of(step: Step, module: ModuleOp) -> Pipeline:
    if step.goal is None:
        return step.pipeline
    level = step.goal if step.goal in LEVELS else "graph" if step.goal == "linalg" else "loop"
    levels, reached = list(LEVELS), program.level_of(module)
    if levels.index(reached) > levels.index(level):
        raise BrazeError(f"the module is at the {reached} level, below {level}")
    return step.pipeline if step.goal == "linalg" else step.pipeline.remaining(module).up_to(level)


def _verify_roundtrip(module: ModuleOp, locations: bool, unregistered: bool) -> None:
    printed = partial(print_ir, locations=locations)
    text = printed(module)
    for form, written in (("custom", text), ("generic", printed(module, generic=True))):
        read = parse_module(written, f"<the result in {form} form>", unregistered)
        verify_module(read)
        for ours, theirs in zip(text.split("\n"), printed(read).split("\n"), strict=False):
            # An operation that had no location gets its place in the text.
            if ours != theirs and not ours.endswith("loc(unknown)"):
                raise BrazeError(f"the {form} form does not round-trip:\n{ours}\n{theirs}")


def _write(text: str, filename: str) -> None:
    if filename == "-":
        sys.stdout.write(text)
    else:
        with atomic_write(filename) as file:
            file.write(text.encode())
