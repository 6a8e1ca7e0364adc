"""Running passes one at a time, with all that the flags ask for around each."""

from __future__ import annotations

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Collection
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.core.text import print_ir
from ...driver.atomic import atomic_write
from ...driver.pipeline import PassFailure, Pipeline
from ...errors import BrazeError
from ...passes.rewriting.options import pass_text
from ...passes.rewriting.reporting import Diagnostic, listening
from .reports import Ledger
from .reproducer import checking_flags, write_reproducer


class Runner:
    """The passes on one module, which `load` reads."""

    def __init__(
        self,
        load: Callable[[], ModuleOp],
        settings: Namespace,
        ledger: Ledger,
        listener: Callable[[Diagnostic], None],
    ) -> None:
        self._load, self._settings, self._ledger, self._listener = load, settings, ledger, listener
        self.done: list[ModulePass] = []
        with ledger.timing("Parser"):
            self.module = load()
        self.checker = None
        if settings.check_each:
            from ...driver.checking import Checker, Tolerance
            from ..npz import read_arrays

            inputs = read_arrays(settings.inputs) if settings.inputs else None
            self.checker = Checker(self.module, inputs, Tolerance(settings.rtol, settings.atol))

    def text(self) -> str:
        generic, locations = self._settings.print_op_generic, self._settings.print_debuginfo
        return print_ir(
            self.module,
            generic=generic,
            locations=locations,
            elide_above=self._settings.elide_above,
        )

    def run(self, each: ModulePass, later: Collection[str] = ()) -> None:
        """`later` has the names of the passes still to come."""
        settings = self._settings
        if settings.print_ir_before_all or each.name in settings.print_ir_before:
            self._dump("Before {}", each, self.text())
        before = self.text() if settings.print_ir_after_change else None
        try:
            self._apply(each, before, later)
        except (BrazeError, PassFailure) as error:
            if settings.print_ir_after_failure:
                self._dump("After {} Failed", each, self._broken_text())
            if settings.crash_reproducer or isinstance(error, PassFailure):
                error.add_note(self._write_reproducer(each, error))
            raise
        self.done.append(each)

    def _apply(self, each: ModulePass, before: str | None, later: Collection[str]) -> None:
        settings = self._settings
        with self._ledger.timing(pass_text(each)), listening(self._listener) as statistics:
            self._ledger.statistics.append((pass_text(each), statistics))
            Pipeline(each).run(self.module, verify=settings.verify_each)
        is_any = settings.print_ir_after_all or (before and not settings.print_ir_after)
        if (is_any or each.name in settings.print_ir_after) and (after := self.text()) != before:
            self._dump("After {}", each, after)
        if self.checker:
            self.checker.check(each, self.module, later)

    def _broken_text(self) -> str:
        """Only the generic form relies on no rule of the verifier."""
        try:
            return print_ir(self.module, generic=True, locations=self._settings.print_debuginfo)
        except Exception as error:  # a pass can leave anything behind
            return f"// This IR cannot be printed: {error!r}\n"

    def _write_reproducer(self, failed: ModulePass, error: Exception) -> str:
        """Write the IR from before the failed pass.

        It is rebuilt, so a good run keeps no copies.
        """
        filename = self._settings.crash_reproducer
        try:
            with listening(lambda _: None):
                Pipeline(*self.done).run(module := self._load())
            if filename is None:
                descriptor, filename = tempfile.mkstemp(".mlir", "braze-reproducer-")
                os.close(descriptor)
            ir = print_ir(module, locations=True)
            command = write_reproducer(filename, ir, str(error), Pipeline(failed), self._flags())
        except (BrazeError, PassFailure, OSError) as obstacle:
            return f"note: there is no reproducer: {obstacle}"
        return f"note: to run that pass alone on its input: {command}"

    def _flags(self) -> list[str]:
        settings = self._settings
        flags = [f"--load-plugin={name}" for name in settings.load_plugin]
        flags += ["--allow-unregistered-dialect"] * settings.allow_unregistered_dialect
        if settings.check_each:
            flags += checking_flags(settings.inputs, settings.rtol, settings.atol)
        return flags

    def _dump(self, title: str, each: ModulePass, text: str) -> None:
        dump = f"// -----// IR Dump {title.format(each.name)} //----- //\n{text}"
        if (root := self._settings.print_ir_tree_dir) is None:
            return print(dump, file=sys.stderr)
        name = self.module.sym_name.data if self.module.sym_name else "no-symbol-name"
        folder = Path(root, f"builtin_module_{name.replace(os.sep, '_')}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BrazeError(f"{folder}: cannot make the folder: {error.strerror}") from None
        with atomic_write(f"{folder}/{self._ledger.files}_{each.name}.mlir") as file:
            file.write(dump.encode())
        self._ledger.files += 1
