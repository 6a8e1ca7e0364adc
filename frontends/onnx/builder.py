"""The builder that operators are written with."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from onnx import SparseTensorProto, TensorProto
from xdsl.ir import Operation, SSAValue

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array
from ...dialects.core.types.spec import Port, Spec
from ...dialects.core.types.values import broadcast_shapes
from ...dialects.graph import Builder, CastOp, ConcatOp, ElementwiseOp, GraphOp, Tensor
from ...dialects.graph.folding import FOLD_LIMIT, known_value
from ...errors import BrazeError, OpenSizeError
from ..common.assumptions import Assumptions
from ..common.builder import ImportBuilder, checked_axis
from ..common.failures import Refusal
from ..common.needs import ValuesNeeded
from .deciding import check_bindable, computed, is_from_data, sources_of
from .limits import MAX_BOUND_ELEMENTS
from .size_arithmetic import SizeArithmetic
from .tensors import dense_literal_of, literal_of

Integers: TypeAlias = Tensor | Sequence[int]
"""What early opsets pass as an attribute and later ones as an input."""

# The most operations that `_elements` takes apart. Real shapes need a few, and it recurses.
_MAX_PARTED = 64


class NodeBuilder(ImportBuilder):
    """The builder for ONNX nodes. It can also read the tensors that decide shapes and axes."""

    def __init__(
        self, inputs: Sequence[Port], assumptions: Assumptions, model_path: Path | None
    ) -> None:
        super().__init__(inputs, assumptions)
        self.model_path = model_path
        self.output_count = 0
        """The number of outputs of the node being imported."""
        self.is_in_loop = False
        self.seed: Tensor | None = None
        """The seed of random numbers, if the call gives one."""
        self.streams = itertools.count()
        """Gives each node that draws random numbers a stream of its own."""
        self._arithmetic = SizeArithmetic()

    def insert(self, op: Operation) -> list[Tensor]:
        if isinstance(op, ElementwiseOp) and op.FUNCTION.name in ("div", "rem"):
            for _, divisor in self.size_pairs(*map(self.tensor, op.operands)):
                self.assumptions.require_divisor(divisor)
        results = super().insert(op)
        is_unfolded = bool(results) and results[0].value.owner is op
        if not (is_unfolded and (found := self._arithmetic.sizes_of(op))):
            return results
        sizes, slacks = found
        for slack in sorted(slacks, key=str):
            self.assumptions.require(slack)
        return [self.sizes(sizes, results[0].shape)]

    @contextmanager
    def inside(self, region: Builder) -> Iterator[None]:
        """Add to a region for a while. The operators of outer tensors then do so too."""
        outer = self.place, self.location, self.output_count
        self.place = region.place
        yield
        self.place, self.location, self.output_count = outer

    def stored(self, tensor: TensorProto | SparseTensorProto) -> Tensor:
        if isinstance(tensor, SparseTensorProto):
            literal = dense_literal_of(tensor, self.model_path)
        else:
            literal = literal_of(tensor, self.model_path)
        return self.constant(literal, shape=tuple(tensor.dims))

    def known(self, x: Tensor) -> Array:
        """The elements of a tensor that decides a shape."""
        if (array := known_value(x.value)) is not None:
            return array
        ops, arguments = sources_of(x.value)
        pairs = zip(self.input_names, self.block.args, strict=True)
        inputs = {name: value for name, value in pairs if value in arguments}
        if len(inputs) < len(arguments):
            raise Refusal("a shape depends on a value that changes from step to step of a loop")
        if not inputs:
            return computed(x.value, ops)
        check_bindable(inputs)
        names = " and ".join(map(repr, inputs))
        reason = f"a shape depends on the value of the input {names}; make it an initializer"
        raise ValuesNeeded(self.location, reason, list(inputs))

    def number(self, x: Tensor) -> Any:
        """The only element of a tensor that decides a shape: a number or an open size."""
        return self.known(self.reshape(x, ())).item()

    def is_from_data(self, *values: Integers) -> bool:
        """Whether only a run can tell the elements of one of these."""
        return any(isinstance(x, Tensor) and is_from_data(x.value, self.block) for x in values)

    def partly_known(self, values: Integers) -> Sequence[Size | Tensor]:
        """Each integer of a list: as a size, or as an i64 scalar where only a run can tell."""
        if not isinstance(values, Tensor) or not self.is_from_data(values):
            return self._known_list(values)
        _check_list(values)
        if expr.fixed(values.spec.size) > FOLD_LIMIT:
            raise Refusal(f"expected a short list, not {values.spec}")
        scalars = [self.cast(x, DType.I64) for x in self._elements(values, {})]
        return [x if (known := known_value(x.value)) is None else known.item() for x in scalars]

    def size_list(self, values: Integers) -> list[Size]:
        """A list of sizes.

        An element from the data becomes a new open size, which is at least 0.
        """
        elements = self.partly_known(values)
        return [self.size_from(x) if isinstance(x, Tensor) else x for x in elements]

    def int_list(self, values: Integers) -> list[int]:
        sizes = self._known_list(values)
        if expr.symbols(*sizes):
            raise OpenSizeError(f"this needs numbers that are fixed while compiling, not {sizes}")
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

    def size_pairs(self, x: Tensor, y: Tensor) -> list[tuple[Size, Size]]:
        """The elements, broadcast, if both are known and one has an open size. Otherwise none."""
        a, b = known_value(x.value), known_value(y.value)
        if a is None or b is None or object not in (a.dtype, b.dtype):
            return []
        spec = Spec(broadcast_shapes([x.shape, y.shape]), x.dtype)
        if x.dtype is not y.dtype or expr.hint(spec.size) > FOLD_LIMIT:
            return []
        left, right = (each.reshape(-1).tolist() for each in np.broadcast_arrays(a, b))
        return list(zip(left, right, strict=True))

    def _known_list(self, values: Integers) -> list[Size]:
        if not isinstance(values, Tensor):
            return list(values)
        _check_list(values)
        return self.known(values).reshape(-1).tolist()

    def _elements(self, x: Tensor, done: dict[SSAValue, list[Tensor]]) -> list[Tensor]:
        """Split a short list into scalars, each computed by itself.

        In `concat(n, [4])` with `n` from the data, the 4 then stays a constant.
        """
        op, count = x.value.owner, expr.fixed(x.spec.size)
        if x.value in done:
            return done[x.value]
        can_part = isinstance(op, ConcatOp | ElementwiseOp | CastOp) and x.rank == 1 and count > 1
        if can_part and len(done) < _MAX_PARTED:
            assert isinstance(op, GraphOp)
            done[x.value] = []
            parts = [self._elements(self.tensor(each), done) for each in op.operands]
            if isinstance(op, ConcatOp):
                elements = [element for part in parts for element in part]
            else:
                rows = zip(*[part * (count // len(part)) for part in parts], strict=True)
                elements = [self.build(type(op), *row, **op.options) for row in rows]
        else:
            flat = self.reshape(x, [count])
            elements = [self.reshape(self.slice(flat, [at], [1]), ()) for at in range(count)]
        done[x.value] = elements
        return elements


def _check_list(values: Tensor) -> None:
    if not values.dtype.is_integer or values.rank > 1:
        raise BrazeError(f"expected a list of integers, not {values.spec}")
    if isinstance(count := values.spec.size, int) and count > MAX_BOUND_ELEMENTS:
        raise BrazeError(f"expected at most {MAX_BOUND_ELEMENTS:,} sizes or axes, not {count:,}")
