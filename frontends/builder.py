"""The builder that front ends start from."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region

from ..dialects import expr, program
from ..dialects.expr import Shape, Size
from ..dialects.graph import Builder, Tensor
from ..dialects.graph.base import replaced
from ..dialects.graph.builder import Operand
from ..dialects.graph.folding import fold
from ..dialects.spec import Port
from ..dialects.types import tensor_type
from ..errors import BrazeError
from .assumptions import Assumptions


class ImportBuilder(Builder):
    """Builds `@main`. It folds as it goes, and takes open sizes that have to agree as equal."""

    def __init__(self, inputs: Sequence[Port], assumptions: Assumptions) -> None:
        self.block = Block(arg_types=[tensor_type(port.spec) for port in inputs])
        super().__init__(self.block)
        self.input_names = [port.name for port in inputs]
        self.assumptions = assumptions

    def finish(self, outputs: Sequence[Tensor], names: Sequence[str]) -> FuncOp:
        """The function that returns these outputs, and requires what was assumed."""
        block = self.block
        block.add_op(terminator := ReturnOp(*[output.value for output in outputs]))
        for op in reversed(self.created):  # folding leaves the shape arithmetic unused
            if op.parent and all(result.first_use is None for result in op.results):
                op.parent.erase_op(op)
        main = FuncOp("main", (block.arg_types, terminator.operand_types), Region(block))
        program.set_port_names(main, self.input_names, names)
        program.add_constraints(main, self.assumptions.margins)
        return main

    def insert(self, op: Operation) -> list[Tensor]:
        results = super().insert(op)
        return fold(op, self) or results

    def conform(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """`x` with its last axes respelled as `shape`, wherever the two can be equal."""
        sizes = list(x.shape)
        for axis in range(-min(x.rank, len(shape)), 0):
            if self.assumptions.equate(shape[axis], sizes[axis]):
                sizes[axis] = shape[axis]
        return self.slice(x, [0] * x.rank, sizes)

    def conform_broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        """As `conform`, but for the axes where either size is 1."""
        pairs = zip(x.shape[::-1], shape[::-1], strict=False)
        return self.conform(x, [own if 1 in (own, size) else size for own, size in pairs][::-1])

    def slice(
        self, x: Tensor, starts: Sequence[Size], shape: Sequence[Size], steps: Sequence[int] = ()
    ) -> Tensor:
        is_whole = x.shape == tuple(shape) and not any(starts) and set(steps) <= {1}
        return x if is_whole else super().slice(x, starts, shape, steps)

    def apply(self, function: str, *operands: Operand) -> Tensor:
        shape = common_shape(*[each.shape for each in operands if isinstance(each, Tensor)])
        conformed = [
            self.conform_broadcast(each, shape) if isinstance(each, Tensor) else each
            for each in operands
        ]
        return super().apply(function, *conformed)

    def broadcast(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        return super().broadcast(self.conform_broadcast(x, tuple(shape)), shape)

    def reshape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        have, want = x.spec.size, expr.product(shape)
        if not isinstance(have - want, int):
            x = self.conform(super().reshape(x, [have]), [want])
        return super().reshape(x, shape)

    def concat(self, pieces: Sequence[Tensor], axis: int) -> Tensor:
        first, axis = pieces[0], checked_axis(axis, pieces[0].rank)
        conformed = [
            self.conform(x, replaced(first.shape, axis, x.shape[axis]))
            if x.rank == first.rank
            else x
            for x in pieces
        ]
        return super().concat(conformed, axis)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        if a.rank and b.rank:
            batch = common_shape(a.shape[:-2], b.shape[:-2])
            a, b = (self.conform_broadcast(x, (*batch, 1, 1)) for x in (a, b))
            a = self.conform(a, b.shape[-2:][:1])
        return super().matmul(a, b)


def checked_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise BrazeError(f"a tensor with {rank} axes has no axis {axis}")
    return axis % rank


def common_shape(*shapes: Sequence[Size]) -> Shape:
    """What the shapes broadcast to, if they do: the first size of each axis that is not 1."""
    return tuple(
        next((shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1), 1)
        for axis in range(-max(map(len, shapes), default=0), 0)
    )
