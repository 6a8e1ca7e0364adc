"""Writing in place: the view of a box, and the kernels that store into one or skip a copy."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from ....dialects import graph, loop, te
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import flatten
from ....dialects.core.sizes.expr import Size
from ....dialects.core.sizes.expr_syntax import slot
from ....dialects.core.types.values import BufferType, spec_of
from ....dialects.graph.updates import UPDATE_OUTSIDE, update_slacks
from ....dialects.te.kernel import without_stages
from ...rewriting.in_place import Box, boxes_of, in_place
from ...rewriting.kernels import storage_of
from ..bufferize.copies import copying_stage
from ..constraints import is_checked_at_the_call
from .scope import Scope


class Variant(NamedTuple):
    """How a call wants its kernel lowered. Where a box starts is no part of it."""

    boxes: tuple[tuple[int, Box], ...] = ()
    is_in_place: bool = False

    @staticmethod
    def of(call: graph.CallOp) -> Variant:
        return Variant(tuple(boxes_of(call).items()), bool(in_place(call)))

    def apply(self, kernel: te.Kernel) -> None:
        """A result in a box becomes the run of elements from the box's first to its last."""
        producers = kernel.producers()
        for number, box in self.boxes:
            result = kernel.results[number]
            for position, output in enumerate(kernel.outputs):
                if output.number == number:
                    offset = box.offset(output, result.shape, producers[output.source].bounds())
                    kernel.outputs[position] = output._replace(at=(offset,))
            kernel.results[number] = result._replace(shape=(box.span,))
        if self.is_in_place and (copy := copying_stage(kernel)):
            kernel.outputs = [each for each in kernel.outputs if each.source not in copy.results]
            kernel.schedule = without_stages(kernel.schedule or [], {copy})
            kernel.stages.remove(copy)
            del kernel.arguments[0]


def box_view(scope: Scope, update: graph.UpdateSliceOp) -> SSAValue:
    """Check that the box fits, and give its memory. The updates before it may be still to come."""
    whole = update.input
    while (whole := storage_of(whole)) not in scope.buffers:
        assert isinstance(whole.owner, graph.UpdateSliceOp)
        whole = whole.owner.input
    shape, part = update.spec.shape, spec_of(update.update)
    starts, axes = list[Size](update.starts.data), update.options.get("axes", ())
    for slack in update_slacks(shape, part.shape, starts, axes):
        if not (
            expr.is_nonnegative(slack) or is_checked_at_the_call(slack, update, scope.data_sizes)
        ):
            scope.require(slack, UPDATE_OUTSIDE, update)
    positions = [scope.read(scope.buffers[storage_of(each)], update) for each in update.positions]
    for number, (axis, position) in enumerate(zip(axes, positions, strict=True)):
        # The position stands alone on its side, as any sum with it could overflow.
        last = shape[axis] - part.shape[axis] - starts[axis]
        scope.require(slot(0), UPDATE_OUTSIDE, update, [position], least=-starts[axis])
        scope.require(last, UPDATE_OUTSIDE, update, [position], least=slot(0))
        starts[axis] += slot(number)
    box = Box.of(update)
    offset = flatten(starts, shape) * expr.minimum(part.size, 1)  # An empty box may lie outside.
    spec = part if box.is_dense else part._replace(shape=(box.span,))
    view = loop.ViewOp.make([scope.buffers[whole], *positions], [BufferType(spec)], offset=offset)
    return scope.add(view, update).results[0]
