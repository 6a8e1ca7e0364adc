"""The command line. The order of passes matters, so they are picked out before argparse runs."""

from __future__ import annotations

import argparse
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from ...driver.pipeline import Pipeline
from ...driver.plugins import load_installed_plugins, load_plugin
from ...errors import BrazeError
from ...passes.pipelines import LEVELS, LINALG
from ...passes.registry import find_pass, pass_names, register_pass
from ...passes.rewriting.options import PassOption, make_pass, options_of, parse_options
from ..arguments import ArgumentParser
from ..edits import Edit, edited
from .parser import GOALS, Parser
from .reports import PrintOpStats

_PLUGIN_ADVICE = (
    " (a plug-in's pass needs a variable of its own, a name and a run method,"
    " and @dataclass(frozen=True) if it has options)"
)


class Step(NamedTuple):
    """Passes to run. With a goal, only as far as that, and only those not yet done."""

    pipeline: Pipeline
    goal: str | None = None


def parse_command_line(words: Sequence[str]) -> tuple[argparse.Namespace, list[Step]]:
    """The settings, and the passes in order."""
    register_pass(PrintOpStats)
    load_installed_plugins()
    plugins = ArgumentParser(add_help=False)
    plugins.add_plugin_flag()
    for filename in plugins.parse_known_args(words)[0].load_plugin:
        load_plugin(filename)
    parser = Parser()
    if taken := [name for name in pass_names() if f"--{name}" in parser.flags]:
        raise BrazeError(f"a pass cannot be called {taken[0]}: that is a flag of opt-tool")
    requests, other_words = _pick_requests(words, parser.flags)
    settings, unknown = parser.parse_known_args(other_words)
    if unknown:
        _refuse(unknown[0], parser, _PLUGIN_ADVICE if settings.load_plugin else "")
    steps = [request.step(settings.edits) for request in requests]
    if settings.edits and not any(step.goal for step in steps):
        raise BrazeError(f"{settings.edits[0].flag} changes what --compile-to runs: give that too")
    for step in steps[:-1]:
        if step.goal not in (None, *LEVELS):
            raise BrazeError(f"no pass can follow --compile-to={step.goal}")
    for name in (*settings.print_ir_before, *settings.print_ir_after):
        find_pass(name)
    for name in ("inputs", "rtol", "atol"):
        if getattr(settings, name) is not None and not settings.check_each:
            raise BrazeError(f"--{name} has no effect without --check-each")
    settings.needs_gpu = bool(steps) and steps[-1].goal == "ptx"
    return settings, steps


@dataclass
class _Request:
    """`--PASS`, `--pass-pipeline=TEXT` or `--compile-to=GOAL`, with the options that follow it."""

    flag: str
    value: str = ""
    options: dict[str, str | None] = field(default_factory=dict)

    def find_option(self, key: str) -> PassOption | None:
        if self.flag == "pass-pipeline" or (self.flag, self.value) == ("compile-to", "linalg"):
            return None
        name = "fuse-ops" if self.flag == "compile-to" else self.flag
        return options_of(find_pass(name)).get(key)

    def step(self, edits: Sequence[Edit]) -> Step:
        if self.flag == "pass-pipeline":
            return Step(Pipeline(self.value))
        if self.flag != "compile-to":
            return Step(Pipeline(make_pass(self.flag, parse_options(self.value) | self.options)))
        if self.value not in GOALS:
            raise BrazeError(f"--compile-to={self.value} is unknown: choose {', '.join(GOALS)}")
        pipeline = Pipeline(*LINALG) if self.value == "linalg" else Pipeline.default()
        if self.options:
            fusion = make_pass("fuse-ops", self.options)
            # As in `braze`, a small max-depth also leaves out the passes that make large groups.
            pipeline = Pipeline.default(max_depth=vars(fusion)["max_depth"])
            is_default = "group-softmax-sums" in pipeline.names and "policy" not in self.options
            grouping = ["group-softmax-sums"] if is_default else []
            pipeline = pipeline.replace("fuse-ops", *grouping, fusion)
        return Step(edited(pipeline, edits), self.value)


def _pick_requests(words: Sequence[str], own: Sequence[str]) -> tuple[list[_Request], list[str]]:
    requests: list[_Request] = []
    other_words: list[str] = []
    pending = deque(words)

    def take_value(word: str) -> str:
        flag, equals, value = word.partition("=")
        if not equals and not pending:
            raise BrazeError(f"{flag} needs a value")
        return value if equals else pending.popleft()

    while pending and pending[0] != "--":
        word = pending.popleft()
        flag, equals, value = word.partition("=")
        key = flag.lstrip("-") if word.startswith("-") else ""
        if key in ("pass-pipeline", "compile-to"):
            requests.append(_Request(key, take_value(word)))
        elif key in pass_names():
            requests.append(_Request(key, value))
        elif key == "verify-each":  # bare, it must not take the file for its value
            other_words.append(f"--{key}={value or 'true'}")
        elif f"--{key}" in own:  # mlir-opt takes one dash as well as two
            other_words.append(f"--{key}{equals}{value}")
        elif key and flag not in own and requests and (option := requests[-1].find_option(key)):
            is_bare = option.is_flag and not equals
            requests[-1].options[key] = None if is_bare else take_value(word)
        else:
            other_words.append(word)
    return requests, [*other_words, *pending]


def _refuse(word: str, parser: ArgumentParser, advice: str) -> NoReturn:
    owners = {f"--{key}": name for name in pass_names() for key in options_of(find_pass(name))}
    if (flag := word.partition("=")[0]) in owners:
        raise BrazeError(f"{flag} is an option of --{owners[flag]}, and must follow it")
    parser.refuse(word, [*(f"--{name}" for name in pass_names()), *owners], advice)
