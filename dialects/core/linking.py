"""An operation's links to its operands and results, as xDSL has them but several times cheaper.

xDSL makes a new view for each `op.operands`, and iterates and hashes in Python. Passes do little
else, so here `op.operands` is the stored tuple itself, and an operation hashes as any object does.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import IRDLOperation

_item: Any = tuple[Any, ...].__getitem__


class _Values(SSAValues[Any]):
    def __getitem__(self, key: Any) -> Any:
        return _Values(_item(self, key)) if type(key) is slice else _item(self, key)


class _Operands(_Values):
    """Assigning to one changes the operation, which then has a new tuple."""

    op: Operation

    def __setitem__(self, index: int, value: SSAValue) -> None:
        op = self.op
        values, use = list(op._operands), op._operand_uses[index]
        values[index].remove_use(use)
        value.add_use(use)
        values[index] = value
        op._operands = operands = _Operands(values)
        operands.op = op


def _set_operands(op: Operation, values: Sequence[SSAValue]) -> None:
    for value, use in zip(op._operands, op._operand_uses, strict=False):
        value.remove_use(use)
    op._operands = operands = _Operands(values)
    operands.op = op
    uses = []
    for index, value in enumerate(operands):
        uses.append(use := Use(op, index))
        value.add_use(use)
    op._operand_uses = tuple(uses)


class LinkedOperation(IRDLOperation):
    if not TYPE_CHECKING:  # To a reader of types, they are xDSL's.
        operands = property(attrgetter("_operands"), _set_operands)
        __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        attributes: Mapping[str, Attribute] = {},
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        op = object.__new__(cls)
        _set_operands(op, operands)
        op.results = _Values([OpResult(type_, op, n) for n, type_ in enumerate(result_types)])
        op.properties, op.attributes = dict(properties), dict(attributes)
        op.location = UNKNOWN_LOC if location is None else location
        op.regions, op.parent, op._next_op, op._prev_op = (), None, None, None
        if successors:
            op.successors = successors
        for region in regions:
            op.add_region(region)
        op.__post_init__()
        return op


def operations(block: Block) -> list[Operation]:
    """As `list(block.ops)`, which would walk the block twice, with three calls a step."""
    found, op = list[Operation](), block.first_op
    while op is not None:
        found.append(op)
        op = op._next_op
    return found


def walk(scope: Operation) -> list[Operation]:
    """As `scope.walk()`, but all at once, and without three generators for each level."""
    found = [scope]
    for region in scope.regions:
        for block in region.blocks:
            for op in operations(block):
                if op.regions:
                    found += walk(op)
                else:
                    found.append(op)
    return found
