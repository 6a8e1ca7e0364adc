"""The flags that are not passes. Where mlir-opt spells one otherwise, that works too."""

from __future__ import annotations

import argparse

from ...driver.code import CODE_FORMS
from ...driver.targets import NATIVE_TARGETS
from ...passes.pipelines import LEVELS
from ..arguments import ArgumentParser
from ..edits import add_edit_flags
from .help import describe_passes

GOALS = (*LEVELS, *CODE_FORMS, "linalg")

_TESTING = {
    "split-input-file": "treat the parts between '// -----' lines as separate files",
    "verify-diagnostics": "succeed only if all that is said matches the 'expected-...' comments",
    "verify-roundtrip": "check that the result reads back, in custom and generic form",
    "check-each": "run the IR before and after each pass; stop at one that changes a result",
    "run-reproducer": "run the passes that the file names",
}

# mlir-opt has these with `mlir-` in front.
_WATCHING = {
    "print-ir-before-all": "print to standard error before each pass",
    "print-ir-after-all": "print to standard error after each pass",
    "print-ir-after-change": "print only after a pass that changed the IR",
    "print-ir-after-failure": "print what a failing pass left",
    "print-op-generic": "print MLIR's generic form",
    "print-debuginfo": "print each operation's location",
    "timing": "report the time of each pass",
    "pass-statistics": "report what each pass counted, such as the uses of its rules",
}

# These ask mlir-opt for what is always so here. Passes do not nest, so a tree of times is a list.
_IDLE = ("--mlir-disable-threading", "--mlir-print-local-scope", "--mlir-print-ir-module-scope")


class Parser(ArgumentParser):
    def __init__(self) -> None:
        super().__init__(
            prog="opt-tool",
            usage="opt-tool [--PASS [--OPTION=VALUE ...] ...] [flags] [FILE]",
            description="Read IR or a model, run passes on it in order, and print the result.",
        )
        add = self.add_argument
        add("file", nargs="?", default="-", help=".mlir, or a model; - is standard input")
        add("-o", dest="output", default="-", metavar="FILE", help="write here")
        add("--version", action="store_true", help="show the version and exit")
        add("--list-passes", action="store_true", help="show the passes and exit")
        add("--show-dialects", action="store_true", help="show the dialects and exit")
        add("--pass-pipeline", metavar="TEXT", help="passes, as in 'cse,fuse-ops{max-depth=15}'")
        add(
            "--compile-to",
            metavar="|".join(GOALS),
            help="run the rest of the default pipeline; options of --fuse-ops may follow",
        )
        add("--target", metavar="|".join(NATIVE_TARGETS), help="by default the module's, or cpu")
        add(
            "--allow-unregistered-dialect",
            action="store_true",
            help="accept operations of unknown dialects, in the generic form",
        )
        self.add_shape_flag()
        self.add_fetch_flag()
        self.add_plugin_flag()
        add_edit_flags(self)
        self.add_checking_flags()
        self._add_watching_flags()
        self._add_testing_flags()
        add(*_IDLE, action="store_true", help=argparse.SUPPRESS)
        add("--mlir-timing-display", choices=("list", "tree"), help=argparse.SUPPRESS)

    def format_help(self) -> str:
        """Listing the passes imports them all, so it waits until help is asked for."""
        return f"{super().format_help()}\npasses:\n{describe_passes()}"

    def _add_watching_flags(self) -> None:
        add = self.add_argument_group("seeing what the passes do").add_argument
        for when in ("before", "after"):
            add(
                f"--print-ir-{when}",
                f"--mlir-print-ir-{when}",
                action="extend",
                default=[],
                type=lambda text: text.split(","),
                metavar="PASS,...",
                help=f"print to standard error {when} these passes",
            )
        for name, meaning in _WATCHING.items():
            add(f"--{name}", f"--mlir-{name}", action="store_true", help=meaning)
        add(
            "--print-ir-tree-dir",
            "--mlir-print-ir-tree-dir",
            metavar="DIR",
            help="print to a file for each pass in this folder, and not to standard error",
        )
        add(
            "--elide-elementsattrs-if-larger",
            "--mlir-elide-elementsattrs-if-larger",
            dest="elide_above",
            type=int,
            metavar="N",
            help="print no data for constants of more than N elements",
        )
        add("--print-pipeline", action="store_true", help="print the passes that ran, and no IR")
        add("--dump-pass-pipeline", action="store_true", help="print them to standard error")

    def _add_testing_flags(self) -> None:
        add = self.add_argument_group("testing passes").add_argument
        for name, meaning in _TESTING.items():
            add(f"--{name}", action="store_true", help=meaning)
        add(
            "--crash-reproducer",
            "--mlir-pass-pipeline-crash-reproducer",
            metavar="FILE",
            help="if a pass fails, write its input here",
        )
        add(
            "--verify-each",
            default=True,
            type=_parse_boolean,
            metavar="true|false",
            help="false leaves the results of Braze's own passes unverified",
        )


def _parse_boolean(text: str) -> bool:
    if text not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"expected true or false, not {text!r}")
    return text in ("true", "1")
