"""Keys that are equal when two pieces of IR compute the same thing.

xDSL's `is_structurally_equivalent` ignores result types and its hash ignores regions. These keys
hold both. Names of values and locations do not count.
"""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.ir import Block, Operation, SSAValue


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
        tuple(op.result_types),
        frozenset(op.properties.items()),
        frozenset(op.attributes.items()),
        tuple(tuple(_block_key(block, numbers) for block in each.blocks) for each in op.regions),
    )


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
