"""Comparing each function's results with those from before the pass."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.passes import ModulePass

from ...dialects.core import program
from ...dialects.core.text import print_ir
from ...dialects.targets.rows import BUILT_IN
from ...dialects.targets.target import is_for_gpu
from ...errors import BrazeError
from ...passes.graph.calls import Inline, is_private
from ...passes.rewriting.rules import erase
from .comparison import Tolerance
from .function import WatchedFunction
from .inputs import Inputs
from .instructions import wrong_meaning
from .races import RaceWatch
from .running import can_run, instructions_in


class WrongResult(BrazeError):
    """A module no longer computes what it did."""


class Checker:
    """Made from a module before any pass, and shown it again after each."""

    def __init__(self, module: ModuleOp, inputs: Inputs | None, tolerance: Tolerance) -> None:
        """`inputs` are for the main function, in the place of seeded ones."""
        self._start(module, inputs, tolerance)

    def _start(self, module: ModuleOp, inputs: Inputs | None, tolerance: Tolerance) -> None:
        functions = program.functions(module) if inputs is None else [program.main_function(module)]
        self._text = print_ir(module)
        self._tolerance, self._tried = tolerance, set[str]()
        self._check_instructions(module)
        self._functions = {
            name: WatchedFunction(_alone(module, name), inputs, tolerance)
            for function in functions
            if (name := function.sym_name.data) != "init"
            and not (is_private(function) and len(functions) > 1)
        }
        if not self._functions:
            raise BrazeError("the module has no function to run")
        self._races = self._watch_races(module)

    def check(self, ran: ModulePass, module: ModuleOp, later: Collection[str] = ()) -> None:
        """`later` has the names of the passes still to come."""
        if getattr(ran, "changes_ports", False):
            self._start(module, None, self._tolerance)
            return
        is_coarse = is_for_gpu(module) and program.precision_of(module) in ("bf16", "tf32")
        if getattr(ran, "approximates", False) or (is_coarse and getattr(ran, "moves_rounding", 0)):
            self.accept(module)
            return
        culprit = f"the pass {ran.name}"
        # Races come first, as the results of a module that has one are a matter of luck.
        for name, alone in self._each_alone(culprit, module):
            if race := self._races[name].after_pass(ran.name, alone, later):
                raise self._wrong(name, f"{culprit} makes a data race: {race}")
        before, self._text = self._text, print_ir(module)
        if self._text != before:
            self._check_instructions(module)
            sizes = [each.sizes for each in self._functions.values()]
            self._compare(culprit, module, getattr(ran, "assumes_finite", False))
            if sizes != [each.sizes for each in self._functions.values()]:  # It has added inputs.
                self._races = self._watch_races(module)

    def check_code(self, module: ModuleOp) -> None:
        """Run a module at the loop level as native code, to check what comes after the passes."""
        for name, alone in self._each_alone("the back end", module):
            if race := self._races[name].in_code(alone):
                raise self._wrong(name, f"the passes leave a data race: {race}")
        if can_run(module):
            self._compare("the back end", module, natively=True)

    def accept(self, module: ModuleOp) -> None:
        """Go on from here, whatever the passes since the last check did."""
        self._text = print_ir(module)
        for name, function in self._functions.items():
            function.accept(_alone(module, name))
        self._races = self._watch_races(module)

    def _check_instructions(self, module: ModuleOp) -> None:
        """Each of a plug-in's, when it first appears."""
        for row, user in instructions_in(module).items():
            if row.name not in BUILT_IN and row.name not in self._tried:
                self._tried.add(row.name)
                if difference := wrong_meaning(row, user, module, self._tolerance):
                    raise WrongResult(difference)

    def _watch_races(self, module: ModuleOp) -> dict[str, RaceWatch]:
        functions = self._functions.items()
        return {name: RaceWatch(_alone(module, name), each.sizes) for name, each in functions}

    def _compare(
        self, culprit: str, module: ModuleOp, assumes_finite: bool = False, natively: bool = False
    ) -> None:
        assumes_finite |= program.precision_of(module) == "tf32x3"  # It makes NaN of an infinity.
        for name, alone in self._each_alone(culprit, module):
            if change := self._functions[name].change(alone, assumes_finite, natively):
                raise self._wrong(name, f"{culprit} {change}")

    def _each_alone(self, culprit: str, module: ModuleOp) -> Iterator[tuple[str, ModuleOp]]:
        names = {function.sym_name.data for function in program.functions(module)}
        for name in self._functions:
            if name not in names:
                raise WrongResult(f"{culprit} removes @{name}")
            yield name, _alone(module, name)

    def _wrong(self, name: str, message: str) -> WrongResult:
        return WrongResult(f"in @{name}, {message}" if len(self._functions) > 1 else message)


def _alone(module: ModuleOp, name: str) -> ModuleOp:
    """The module with no function beside this one, `@init` and those that are called."""

    def others(module: ModuleOp) -> list[FuncOp]:
        return [op for op in program.functions(module) if op.sym_name.data not in (name, "init")]

    if others(module):
        module = module.clone()
        if name != "main":  # Beside its callees, only @main is known to be the model.
            Inline().run(module)
        called = {op.callee.string_value() for op in module.walk() if isinstance(op, CallOp)}
        for function in others(module):
            if function.sym_name.data not in called:
                erase(function)
    return module
