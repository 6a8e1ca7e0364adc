"""Which operations work on narrow elements only, and so fit more lanes into a register.

A register usually has the lanes of 32-bit elements, so that a cast never regroups them. Bytes then
fill a quarter of it. But where bytes are only loaded, masked, and stored or handed to an
instruction, nothing wider ever meets them, and each register can hold four times as many.
"""

from __future__ import annotations

from xdsl.ir import Block, Operation, SSAValue, Use

from ...dialects import loop, scalar
from ...dialects.core.types.values import is_tile, spec_of, tile_shape

_LANE_BYTES = 4
_LANE_WISE = (scalar.ScalarOp, loop.LoadOp, loop.StoreOp)


def lane_factors(block: Block) -> dict[Operation, int]:
    """For the operations whose registers can have more lanes, how many times as many."""
    factors: dict[Operation, int] = {}
    seen: set[Operation] = set()
    for op in block.ops:
        if op not in seen and isinstance(op, loop.LoadOp) and _is_narrow(op.result):
            group, is_closed = _connected(op)
            seen |= group
            if is_closed:
                widest = max(spec_of(v).dtype.itemsize for each in group for v in _vectors(each))
                factors |= dict.fromkeys(group, max(_LANE_BYTES // widest, 1))
    return factors


def _connected(first: Operation) -> tuple[set[Operation], bool]:
    """The lane-wise operations that pass vectors to each other, and whether no other takes part."""
    group, pending, is_closed = {first}, [first], True
    while pending:
        for value in _vectors(pending.pop()):
            users = [use.operation for use in value.uses if not _takes_any_width(use)]
            for op in (value.owner, *users):
                if not isinstance(op, _LANE_WISE) or op.parent is not first.parent:
                    is_closed = False
                elif op not in group:
                    group.add(op)
                    pending.append(op)
    return group, is_closed


def _takes_any_width(use: Use) -> bool:
    op = use.operation
    return isinstance(op, loop.ContractOp) and use.index > 0 and op.instruction.lanes is not None


def _vectors(op: Operation) -> list[SSAValue]:
    return [v for v in (*op.operands, *op.results) if is_tile(v) and tile_shape(v)[1] > 1]


def _is_narrow(value: SSAValue) -> bool:
    return tile_shape(value)[1] > 1 and spec_of(value).dtype.itemsize < _LANE_BYTES
