"""A sum of matrix products over the steps of a scan becomes one product after it.

The sum of `a[t] @ b[t]` is the product of all `a` side by side with all `b` one below the other.
The gradient of a recurrent layer's weights is such a sum.
"""

from __future__ import annotations

from xdsl.ir import SSAValue

from ....dialects.core.types.values import spec_of
from ....dialects.graph import (
    ELEMENTWISE_OPS,
    Builder,
    GraphOp,
    MatMulOp,
    ReshapeOp,
    ScanOp,
    Tensor,
    TransposeOp,
)
from ....dialects.graph.base import replaced
from ...rewriting.rules import erase_if_unused
from ..control_flow import drop_from, stack_also
from .analysis import Body

_ADD = ELEMENTWISE_OPS["add"]


def sink_sums_of_products(body: Body) -> ScanOp:
    """Returns the scan, which no longer carries those sums."""
    scan, sunk = body.scan, list[int]()
    assert scan.next_op is not None
    after = scan.next_op
    for number, total in enumerate(scan.carried(scan.block.args)):
        add = total.get_user_of_unique_use()
        if not isinstance(add, _ADD) or add.result is not scan.terminator.operands[number]:
            continue
        (term,) = (each for each in add.operands if each is not total)
        if (
            add.result.has_one_use()
            and not body.inner_sizes
            and (ops := _sum_of_products(body, term))
        ):
            b = Builder(after, add.location)
            whole = b.tensor(scan.operands[number]) + _over_all_steps(b, scan, ops)
            scan.results[number].replace_all_uses_with(whole.value)
            scan.terminator.operands[number] = total
            erase_if_unused([add])
            sunk.append(number)
    return drop_from(scan, sunk, sunk)


def _sum_of_products(body: Body, term: SSAValue) -> list[GraphOp]:
    """The products, sums and movements that make the term, users first. Empty if others do too."""
    ops, values = list[GraphOp](), [term]
    for value in values:
        op = value.owner
        if not (isinstance(op, _ADD | TransposeOp | ReshapeOp | MatMulOp) and value.has_one_use()):
            return []
        if not isinstance(op, MatMulOp):
            values += op.operands
        elif spec_of(op.left).rank != spec_of(op.right).rank or not all(body.varying_operands(op)):
            return []
        ops.append(op)
    return ops


def _over_all_steps(b: Builder, scan: ScanOp, ops: list[GraphOp]) -> Tensor:
    sums: dict[SSAValue, Tensor] = {}
    for op in reversed(ops):
        if isinstance(op, MatMulOp):
            sums[op.result] = _one_product(b, scan, op)
        else:
            sums[op.results[0]] = b.build(type(op), *[sums[x] for x in op.operands], **op.options)
    return sums[ops[0].results[0]]


def _one_product(b: Builder, scan: ScanOp, op: MatMulOp) -> Tensor:
    swap = (*range(op.spec.rank - 2), op.spec.rank - 1, op.spec.rank - 2)
    # The left operand is often a transpose, of a value that has a stack already.
    if isinstance(source := op.left.owner, TransposeOp) and source.perm.data == swap:
        left = b.transpose(_joined(b, scan, source.input, len(swap) - 2), swap)
    else:
        left = _joined(b, scan, op.left, len(swap) - 1)
    return b.build(MatMulOp, left, _joined(b, scan, op.right, len(swap) - 2), **op.options)


def _joined(b: Builder, scan: ScanOp, value: SSAValue, axis: int) -> Tensor:
    """The values of all steps, end to end along an axis."""
    shape, steps = spec_of(value).shape, scan.steps.data
    stack = b.tensor(stack_also(scan, value, steps))
    if axis:
        stack = b.transpose(stack, [*range(1, axis + 1), 0, *range(axis + 1, stack.rank)])
    return b.reshape(stack, replaced(shape, axis, steps * shape[axis]))
