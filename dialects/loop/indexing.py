"""The base of operations that compute with index expressions."""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterable, Sequence

from xdsl.ir import SSAValue
from xdsl.printer import Printer

from ..core.operation import Op, require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.sizes.expr_syntax import show_with_operands, slot_names
from ..core.types.dtypes import DType
from ..core.types.values import scalar_type

ROW = expr.variable("row")
LANE = expr.variable("lane")
"""An element's place in a tile."""

INDEX_TYPE = scalar_type(DType.I64)
"""Of a counter, and of any other value that an expression can use."""


class Indexed(Op, ABC):
    """The slots `_0`, `_1`, ... in its expressions stand for `indices`, which are i64 scalars."""

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands

    def show(self, printer: Printer, value: Size) -> str:
        return show_with_operands(printer, value, self.indices)

    def verify_indices(self, values: Iterable[Size], also: Iterable[str] = ()) -> None:
        require(all(v.type == INDEX_TYPE for v in self.indices), "an index must be an i64")
        unknown = expr.variables(*values) - {*slot_names(len(self.indices)), *also}
        require(not unknown, f"the index {min(unknown, default='')} is not defined here")
