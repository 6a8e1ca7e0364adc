"""What `--bufferize` leaves in the IR, and where a box lies in its tensor.

An operation with the attribute `in_place = [n]` makes result `n` in the memory of operand `n`. For
a `graph.if`, it is the memory of the outside value that both branches update and yield.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, i64
from xdsl.ir import Block, Operation, OpResult, SSAValue

from ...dialects import graph, te
from ...dialects.core.locations import error_at
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds, flatten, unflatten
from ...dialects.core.sizes.expr import Shape, Size
from ...dialects.core.types.values import spec_of
from ...dialects.graph.movement import span_of
from .kernels import storage_of

_ATTRIBUTE = "in_place"


def in_place(op: Operation) -> tuple[int, ...]:
    """The numbers of the results that are made in place."""
    if (numbers := op.attributes.get(_ATTRIBUTE)) is None:
        return ()
    items = numbers.data if isinstance(numbers, ArrayAttr) else [None]
    found = tuple(item.value.data if isinstance(item, IntegerAttr) else -1 for item in items)
    count = len(op.results)
    if isinstance(op, graph.AnyLoop):
        count = len(op.carried(op.results))
    elif not isinstance(op, graph.IfOp):
        count = min(count, len(op.operands), 1)
    if not all(0 <= number < count for number in found):
        raise error_at(op, "in_place must list results that can take over an operand's memory")
    return found


def set_in_place(op: Operation, numbers: Iterable[int]) -> None:
    op.attributes.pop(_ATTRIBUTE, None)
    if items := [IntegerAttr(number, i64) for number in numbers]:
        op.attributes[_ATTRIBUTE] = ArrayAttr(items)


def overwritten(op: Operation, number: int) -> SSAValue:
    """The value whose memory a result takes over, if it is made in place."""
    if not isinstance(op, graph.IfOp):
        return op.operands[number]
    return home_of(op.terminator.operands[number], op.block)


def home_of(value: SSAValue, block: Block | None) -> SSAValue:
    """Back through reshapes and the block's writes in place: the value that the memory is for."""
    while isinstance(value := storage_of(value), OpResult) and value.op.parent is block:
        if value.index not in in_place(value.op):
            break
        value = overwritten(value.op, value.index)
    return value


class Box(NamedTuple):
    """The part of a tensor that an update replaces, without the axes of size 1."""

    shape: Shape
    strides: Shape

    @staticmethod
    def of(update: graph.UpdateSliceOp) -> Box:
        shape, strides = spec_of(update.update).shape, expr.strides(update.spec.shape)
        axes = [axis for axis, size in enumerate(shape) if size != 1]
        return Box(tuple(shape[axis] for axis in axes), tuple(strides[axis] for axis in axes))

    @property
    def is_dense(self) -> bool:
        return 0 in self.shape or self.strides == tuple(expr.strides(self.shape))

    @property
    def span(self) -> Size:
        """The number of elements from its first to its last."""
        return span_of(self.shape, self.strides)

    def offset(self, output: te.Output, shape: Shape, bounds: Bounds) -> Size:
        """Where an output stores, if its result, which has `shape`, lies in this box."""
        index = tuple(i for i, size in zip(output.at, shape, strict=True) if size != 1)
        if tuple(size for size in shape if size != 1) != self.shape:
            index = unflatten(bounds.simplify(flatten(output.at, shape)), self.shape)
        steps = zip(map(bounds.simplify, index), self.strides, strict=True)
        return bounds.simplify(expr.total([i * stride for i, stride in steps]))


def boxes_of(call: graph.CallOp) -> dict[int, Box]:
    """For each result that is an update with gaps between its rows, its box."""
    boxes: dict[int, Box] = {}
    for result in call.results:
        pending: list[SSAValue] = [result]
        while pending:
            for use in pending.pop().uses:
                if isinstance(user := use.operation, graph.ReshapeOp):
                    pending.append(user.result)
                elif isinstance(user, graph.UpdateSliceOp) and use.index == 1:
                    boxes[result.index] = Box.of(user)
    return {number: box for number, box in boxes.items() if not box.is_dense}
