"""The builder that front ends start from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.core import program
from ...dialects.core.linking import operations, walk
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.capacity import capacity_name
from ...dialects.core.sizes.expr import Shape, Size
from ...dialects.core.sizes.open_sizes import defined_sizes, values_of
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.spec import Port, Spec
from ...dialects.core.types.values import tensor_type
from ...dialects.core.verification.verify import MAX_TENSOR_BYTES, is_too_large
from ...dialects.graph import DefineSizeOp, GatherOp, RequireOp, Tensor
from ...dialects.graph.base import replaced
from ...dialects.graph.builder import Operand
from ...dialects.graph.folding import fold, known_value
from ...errors import BrazeError
from .assumptions import Assumptions, Slacks, rejoined
from .failures import Refusal
from .rounding import RoundingBuilder

# A loop's body is imported again when a state turns out to change its shape, which doubles the work
# with each level of nesting. This bound is far above what real models need.
_MAX_DISCARDED_REGIONS = 2000

# The most axes that a numpy array can have.
MAX_RANK = 64


class ImportBuilder(RoundingBuilder):
    """Builds `@main`, and folds constants as it goes.

    Where an operation needs two open sizes to be equal, it assumes so instead of refusing.
    """

    def __init__(self, inputs: Sequence[Port], assumptions: Assumptions) -> None:
        self.block = Block(arg_types=[tensor_type(port.spec) for port in inputs])
        super().__init__(self.block)
        self.input_names = [port.name for port in inputs]
        self.assumptions = assumptions
        assumptions.locate = lambda: self.location
        self._definers: dict[str, Operation] = {}
        """The operation that defines each size from the data, in order."""
        self._out_of_scope: set[str] = set()
        self._discarded = 0
        taken = expr.symbols(*[size for port in inputs for size in port.spec.shape])
        names = (f"n{number}" for number in count())
        self._free_names = (name for name in names if taken.isdisjoint((name, capacity_name(name))))

    def finish(self, outputs: Sequence[Tensor], names: Sequence[str]) -> FuncOp:
        """The function that returns these outputs, and requires what was assumed."""
        block = self.block
        block.add_op(terminator := ReturnOp(*[output.value for output in outputs]))
        self._erase_unused()
        main = FuncOp("main", (block.arg_types, terminator.operand_types), Region(block))
        program.set_port_names(main, self.input_names, names)
        slacks, is_from_data = self.assumptions.slacks, self.assumptions.is_from_data
        program.add_constraints(main, [slack for slack in slacks if not is_from_data(slack)])
        for slack, reason in self.assumptions.reasons.items():
            if slack in slacks and not is_from_data(slack):
                program.add_constraint(main, slack, reason)
        self.check_in(block, {each: at for each, at in slacks.items() if is_from_data(each)})
        return main

    def _erase_unused(self) -> None:
        """Folding leaves the shape arithmetic unused, and abandoned regions still use values."""
        kept = {inner for op in operations(self.block) for inner in walk(op)}
        for value in (*self.block.args, *[value for op in kept for value in values_of(op)]):
            for user in {use.operation for use in value.uses} - kept:
                user.drop_all_references()
        for op in reversed(self.created):
            is_used = defined_sizes(op) or any([result.first_use for result in op.results])
            if op in kept and op.parent and op.results and not is_used:
                op.detach()
                op.drop_all_references()

    def insert(self, op: Operation) -> list[Tensor]:
        results = super().insert(op)
        for result in results:
            check_spec(result.spec)
        for name in defined_sizes(op):
            self._definers[name] = op
        return fold(op, self) or results

    def new_size(self) -> Size:
        """A symbol for an operation to define."""
        self.assumptions.data_sizes.add(name := next(self._free_names))
        return expr.symbol(name)

    def size_from(self, x: Tensor) -> Size:
        """The only element of an integer tensor, as a size."""
        x = self.cast(self.reshape(x, ()), DType.I64)
        if (known := known_value(x.value)) is not None:
            return known.item()
        size = self.new_size()
        self.insert(DefineSizeOp.make([x.value], symbol=min(expr.symbols(size))))
        return size

    def knows(self, size: Size) -> bool:
        """Whether a size can be used here. One that was defined inside a finished region cannot."""
        return self._out_of_scope.isdisjoint(expr.symbols(size))

    @contextmanager
    def region(self, block: Block) -> Iterator[Slacks]:
        """Build into a block that may not run. The yielded mapping ends up with its assumptions."""
        outer, slacks = (self.place, self.location, self.assumptions), Slacks()
        self.place, self.assumptions = block, self.assumptions.for_region()
        known = len(self._definers)
        try:
            yield slacks
        finally:
            slacks |= self.assumptions.slacks
            self._out_of_scope.update(list(self._definers)[known:])
            self.place, self.location, self.assumptions = outer

    def discard(self, *blocks: Block) -> None:
        """Give up blocks that `region` filled."""
        self._discarded += len(blocks)
        if self._discarded > _MAX_DISCARDED_REGIONS:
            raise Refusal("too many nested loops have states that change their shapes")

    def check_in(self, block: Block, slacks: Slacks) -> None:
        """Add a `graph.require` for each slack, at the first place where its sizes are known."""
        order = {name: position for position, name in enumerate(self._definers)}
        for slack in reversed([each for each in slacks if not expr.is_nonnegative(each)]):
            latest = max(expr.symbols(slack) & order.keys(), key=order.__getitem__, default=None)
            definer = self._definers[latest] if latest else None
            check = RequireOp.make(value=slack, reason=self.assumptions.reasons.get(slack))
            check.location = slacks[slack]
            if definer and block.find_ancestor_op_in_block(definer):
                Rewriter.insert_op(check, InsertPoint.after(definer))
            else:
                Rewriter.insert_op(check, InsertPoint.at_start(block))

    def conform(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """`x` with the sizes of `shape` on its last axes, wherever they can be assumed equal."""
        sizes = list(x.shape)
        for axis in range(-min(x.rank, len(shape)), 0):
            if self.assumptions.equate(shape[axis], sizes[axis]):
                sizes[axis] = shape[axis]
        return self.slice(x, [0] * x.rank, sizes)

    def conform_broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        """As `conform`, except that it leaves alone the axes where either size is 1."""
        for axis in range(-min(x.rank, len(shape)), 0):
            if self.assumptions.is_from_data(x.shape[axis]) and _is_several(shape[axis]):
                x = self._stretched(x, x.rank + axis, shape[axis])
        pairs = zip(x.shape[::-1], shape[::-1], strict=False)
        return self.conform(x, [own if 1 in (own, size) else size for own, size in pairs][::-1])

    def broadcast_shape(self, *shapes: Sequence[Size]) -> Shape:
        """As `common_shape`, but a fixed size wins over one from the data, which may be 1."""
        sizes = list(common_shape(*shapes))
        for axis in range(-len(sizes), 0):
            if self.assumptions.is_from_data(sizes[axis]):
                others = [shape[axis] for shape in shapes if len(shape) >= -axis]
                sizes[axis] = next(filter(_is_several, others), sizes[axis])
        return tuple(sizes)

    def _stretched(self, x: Tensor, axis: int, size: Size) -> Tensor:
        """Broadcast an axis to `size`. Only the run shows whether its length is 1 or that size."""
        own = x.shape[axis]
        self.assumptions.require(expr.maximum(*[expr.minimum(own - n, n - own) for n in (1, size)]))
        positions = self.min(self.iota(size), self.sizes([own - 1], ()))
        return self.build(GatherOp, x, positions, axis=axis, in_bounds=True)

    def slice(
        self, x: Tensor, starts: Sequence[Size], shape: Sequence[Size], steps: Sequence[int] = ()
    ) -> Tensor:
        is_whole = x.shape == tuple(shape) and not any(starts) and set(steps) <= {1}
        return x if is_whole else super().slice(x, starts, shape, steps)

    def apply(self, function: str, *operands: Operand) -> Tensor:
        shapes = [each.shape for each in operands if isinstance(each, Tensor)]
        if not expr.symbols(*[size for shape in shapes for size in shape]):
            return super().apply(function, *operands)
        shape = self.broadcast_shape(*shapes)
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
        whole = super().concat(conformed, axis)
        if len(pieces) != 2:
            return whole
        size = rejoined(*[x.shape[axis] for x in pieces])
        return self.slice(whole, [0] * whole.rank, replaced(whole.shape, axis, size))

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        if a.rank and b.rank:
            batch = common_shape(a.shape[:-2], b.shape[:-2])
            a, b = (self.conform_broadcast(x, (*batch, 1, 1)) for x in (a, b))
            a = self.conform(a, b.shape[-2:][:1])
        return super().matmul(a, b)


def _is_several(size: Size) -> bool:
    return isinstance(size, int) and size > 1


def check_spec(spec: Spec) -> None:
    if spec.rank > MAX_RANK:
        raise BrazeError(f"a tensor has at most {MAX_RANK} axes, not {spec.rank}")
    if is_too_large(spec):
        raise BrazeError(f"{spec} is too large: a tensor has at most {MAX_TENSOR_BYTES:,} bytes")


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
