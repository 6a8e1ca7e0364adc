"""xDSL's printer, made to give every value a unique name that parses."""

from __future__ import annotations

import re
from io import StringIO
from typing import IO

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue, TypeAttribute
from xdsl.printer import Printer

from ..locations import flattened
from ..types.literal import LiteralAttr

# A constant with more elements than this may be a weight, and no weight goes into a page.
_ELEMENTS_SHOWN = 8


class BrazePrinter(Printer):
    def __init__(
        self,
        stream: IO[str],
        generic: bool = False,
        locations: bool = False,
        elide_above: int | None = None,
    ) -> None:
        super().__init__(stream, print_generic_format=generic)
        self.elide_above = elide_above
        self._prints_locations = locations
        # Hashing a type is slow. Each entry holds its type, so that its id is not reused.
        self._type_texts: dict[int, tuple[Attribute, str]] = {}

    def print_op(self, op: Operation) -> None:
        """xDSL's own flag would print the locations of arguments too, and they have none."""
        super().print_op(op)
        if self._prints_locations:
            self.print_string(" ")
            self.print_attribute(flattened(op.location))

    def print_ssa_value(self, value: SSAValue) -> str:
        if value not in self._ssa_values and (hint := value.name_hint or _input_name(value)):
            self._ssa_values[value] = self._claim(re.sub(r"[^\w$.-]", "_", hint, flags=re.ASCII))
        return super().print_ssa_value(value)

    def print_attribute(self, attribute: Attribute) -> None:
        if not isinstance(attribute, TypeAttribute):
            return super().print_attribute(attribute)
        if id(attribute) not in self._type_texts:
            self._type_texts[id(attribute)] = attribute, str(attribute)
        self.print_string(self._type_texts[id(attribute)][1])

    def _claim(self, stem: str) -> str:
        """`stem`, or it with a number. xDSL does not check that `a_1` is free for a second `a`."""
        name, next_numbers = stem, self.ssa_names
        while name in next_numbers:
            name = f"{stem}_{next_numbers[stem]}"
            next_numbers[stem] += 1
        next_numbers[name] = 1
        return name


class BriefPrinter(BrazePrinter):
    """For reading, and not for parsing: it writes `[...]` for the elements of a weight."""

    def print_op(self, op: Operation) -> None:
        value = op.properties.get("value")
        if not isinstance(value, LiteralAttr) or value.data.size <= _ELEMENTS_SHOWN:
            return super().print_op(op)
        self._print_results(op)
        self.print_string(f"{op.name} {value.data.dtype} [...] : ")
        self.print_list(op.result_types, self.print_attribute)


def brief_text(op: Operation) -> str:
    BriefPrinter(stream := StringIO()).print_op(op)
    return stream.getvalue()


def _input_name(value: SSAValue) -> str | None:
    """What a model's signature calls an argument that has no name."""
    if isinstance(value, BlockArgument) and isinstance(value.block.parent_op(), FuncOp):
        return f"arg{value.index}"
    return None
