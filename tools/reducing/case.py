"""A module that is being reduced."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from ...dialects import graph
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import values_of
from ...dialects.core.types.values import spec_of
from ...driver.checking.inputs import Inputs


class Case(NamedTuple):
    module: ModuleOp
    inputs: Inputs | None = None
    """`None` if seeded inputs show the failure."""

    @property
    def operations(self) -> int:
        return sum(is_step(op) for each in self.module.ops for op in each.walk() if op is not each)

    @property
    def weight(self) -> tuple[int, ...]:
        """The case's size, for comparing. Only a smaller one replaces it, so every search ends."""
        ops = list(self.module.walk())
        sizes = [spec_of(value).size for op in ops for value in values_of(op)]
        return (
            self.operations,
            len(ops),
            len(sizes) + sum(len(op.operands) for op in ops),
            len(expr.symbols(*sizes)),
            self.stored_elements + sum(map(expr.hint, sizes)),
            self.inputs is not None,
        )

    @property
    def stored_elements(self) -> int:
        constants = (op for op in self.module.walk() if isinstance(op, graph.ConstantOp))
        return sum(op.value.data.size for op in constants)


def is_step(op: Operation) -> bool:
    """Whether it does something. Constants and terminators only serve those that do."""
    return not isinstance(op, graph.ConstantOp) and not op.has_trait(IsTerminator)
