"""The builder that operators are written with."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from onnx import TensorProto
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import expr
from ...dialects.expr import Shape, Size
from ...dialects.graph import Builder, ConstantOp, Tensor
from ...dialects.graph.base import replaced
from ...dialects.graph.builder import Operand
from ...dialects.graph.folding import fold, known_value
from ...dialects.literal import Array
from ...dialects.spec import Port
from ...dialects.types import tensor_type
from ...errors import BrazeError
from .assumptions import Assumptions
from .tensors import literal_of

Integers: TypeAlias = Tensor | Sequence[int]
"""What early opsets pass as an attribute and later ones as an input."""


class NodeBuilder(Builder):
    """Folds as it builds, and takes open sizes that have to agree as equal."""

    def __init__(
        self, inputs: Sequence[Port], assumptions: Assumptions, model_path: Path | None
    ) -> None:
        self.block = Block(arg_types=[tensor_type(port.spec) for port in inputs])
        super().__init__(self.block)
        self.input_names = [port.name for port in inputs]
        self.assumptions = assumptions
        self.model_path = model_path
        self.output_count = 0
        """Of the node being imported."""

    def insert(self, op: Operation) -> list[Tensor]:
        results = super().insert(op)
        return fold(op, self) or results

    def stored(self, tensor: TensorProto) -> Tensor:
        return self.constant(literal_of(tensor, self.model_path), shape=tuple(tensor.dims))

    def known(self, x: Tensor) -> Array:
        """The elements of a tensor that decides a shape."""
        if (array := known_value(x.value)) is not None:
            return array
        if isinstance(op := x.value.owner, ConstantOp) and not expr.symbols(*x.shape):
            return op.evaluate([], {})[0]
        if names := [repr(self.input_names[index]) for index in self._inputs_behind(x.value)]:
            raise BrazeError(
                f"a shape depends on the value of the input {' and '.join(names)};"
                " make it an initializer"
            )
        raise BrazeError(
            "a shape depends on a value that cannot be worked out while compiling;"
            " if it comes from open sizes, give the inputs' shapes"
        )

    def number(self, x: Tensor) -> Any:
        """The only element of a tensor that decides a shape: a number or an open size."""
        return self.known(self.reshape(x, ())).item()

    def size_list(self, values: Integers) -> list[Size]:
        if not isinstance(values, Tensor):
            return list(values)
        if not values.dtype.is_integer or values.rank > 1:
            raise BrazeError(f"expected a list of integers, not {values.spec}")
        return self.known(values).reshape(-1).tolist()

    def int_list(self, values: Integers) -> list[int]:
        sizes = self.size_list(values)
        if expr.symbols(*sizes):
            raise BrazeError(f"expected fixed numbers, not {sizes}; give the inputs' shapes")
        return [size for size in sizes if isinstance(size, int)]

    def extents(self, values: Integers) -> list[Size]:
        """Sizes that must not be negative."""
        sizes = self.size_list(values)
        for size in sizes:
            if isinstance(size, int) and size < 0:
                raise BrazeError(f"a size in {sizes} is negative")
            self.assumptions.require(size)
        return sizes

    def axes(self, values: Integers, rank: int) -> list[int]:
        """Distinct axes, counted from the front."""
        axes = [checked_axis(axis, rank) for axis in self.int_list(values)]
        if len(set(axes)) < len(axes):
            raise BrazeError(f"an axis is repeated in {axes}")
        return axes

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
        return super().concat(conformed, axis) if len(pieces) > 1 else first

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        if a.rank and b.rank:
            batch = common_shape(a.shape[:-2], b.shape[:-2])
            a, b = (self.conform_broadcast(x, (*batch, 1, 1)) for x in (a, b))
            a = self.conform(a, b.shape[-2:][:1])
        return super().matmul(a, b)

    def _inputs_behind(self, value: SSAValue) -> list[int]:
        needed = {value}
        for op in reversed(self.created):
            if not needed.isdisjoint(op.results):
                needed.update(op.operands)
        return [argument.index for argument in self.block.args if argument in needed]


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
