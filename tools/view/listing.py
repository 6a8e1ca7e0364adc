"""A module as text that is made to be compared: a part for each symbol, and steady names."""

from __future__ import annotations

import re
from io import StringIO
from itertools import count

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects.core import program
from ...dialects.core.text.printer import BriefPrinter

Listing = dict[str, list[str]]
"""The lines of each top-level operation, by its `@name`, and of the module's attributes."""


class Lister:
    """A function's value keeps its name from pass to pass, so an untouched line stays the same."""

    def __init__(self) -> None:
        self.names: dict[SSAValue, str] = {}
        self._numbers = count()

    def listing(self, module: ModuleOp) -> Listing:
        earlier, self.names = self.names, {}
        for function in program.functions(module):
            self._name_values(function, earlier)
        parts = {"module": [f"{key} = {value}" for key, value in module.attributes.items()]}
        names: dict[Operation, str] = {op: n for n, op in program.definitions(module).items()}
        names.update({op: op.sym_name.data for op in program.functions(module)})
        for op in module.ops:
            parts.setdefault(f"@{names[op]}" if op in names else op.name, []).extend(self.lines(op))
        return parts

    def lines(self, op: Operation) -> list[str]:
        stream = StringIO()
        _Printer(stream, self.names).print_op(op)
        return stream.getvalue().split("\n")

    def _name_values(self, function: Operation, earlier: dict[SSAValue, str]) -> None:
        values = [value for op in function.walk() for value in _defined_by(op)]
        taken = {earlier[value] for value in values if value in earlier}
        for value in values:
            if (name := earlier.get(value)) is None:
                name = hint = re.sub(r"[^\w$.-]", "_", value.name_hint or "", flags=re.ASCII)
                while not name or name in taken:
                    name = f"{hint}{'_' if hint else ''}{next(self._numbers)}"
                taken.add(name)
            self.names[value] = name


class _Printer(BriefPrinter):
    def __init__(self, stream: StringIO, names: dict[SSAValue, str]) -> None:
        super().__init__(stream)
        self._given = names

    def print_ssa_value(self, value: SSAValue) -> str:
        if value in self._given:
            self._ssa_values[value] = self._given[value]
        return super().print_ssa_value(value)


def _defined_by(op: Operation) -> list[SSAValue]:
    blocks = (block for region in op.regions for block in region.blocks)
    return [*op.results, *(argument for block in blocks for argument in block.args)]
