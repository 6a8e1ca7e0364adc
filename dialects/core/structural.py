"""Keys that are equal when two pieces of IR compute the same thing.

xDSL's `is_structurally_equivalent` ignores result types and its hash ignores regions. These keys
hold both. Names of values and locations do not count.
"""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, SSAValue

from .operation import Op
from .types.values import spec_of


def operation_key(op: Operation) -> Hashable:
    """Equal for operations that do the same to the very same operands."""
    return _operation_key(op, {})


def block_key(block: Block) -> Hashable:
    """Equal for blocks that do the same to their arguments, and to the very same outside values."""
    return _block_key(block, {})


def _operation_key(op: Operation, numbers: dict[SSAValue, int]) -> Hashable:
    return (
        op.name,
        tuple([numbers.get(operand, operand) for operand in op.operands]),
        tuple([_type_key(op, result) for result in op.results]),
        frozenset(op.properties.items()),
        frozenset(op.attributes.items()),
        *[tuple([_block_key(block, numbers) for block in each.blocks]) for each in op.regions],
    )


def _type_key(op: Operation, result: SSAValue) -> Hashable:
    """A tensor's description hashes far quicker than its type."""
    type_ = result.type
    return spec_of(type_) if type(type_) is TensorType and isinstance(op, Op) else type_


def _block_key(block: Block, numbers: dict[SSAValue, int]) -> Hashable:
    """Values defined inside go by their order of definition, which `numbers` collects."""
    parts: list[Hashable] = [tuple(block.arg_types)]
    for argument in block.args:
        numbers[argument] = len(numbers)
    for op in block.ops:
        parts.append(_operation_key(op, numbers))
        for result in op.results:
            numbers[result] = len(numbers)
    return tuple(parts)
