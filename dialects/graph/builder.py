"""Building graph IR as one writes numpy: result types are inferred and locations passed on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..core.extensions import OPERATIONS
from ..core.locations import LocatedError
from ..core.sizes.expr import Shape, Size
from ..core.types.dtypes import DType
from ..core.types.literal import Literal
from ..core.types.spec import Spec
from ..core.types.values import spec_of
from .base import Composite, GraphOp
from .constants import ConstantOp, IotaOp, SizesOp
from .contractions import MatMulOp
from .elementwise import ELEMENTWISE_OPS, CastOp
from .gathers import GatherElementsOp, GatherOp
from .movement import BroadcastOp, ConcatOp, PadOp, ReshapeOp, SliceOp, SplitOp, TransposeOp
from .reductions import ReduceOp
from .serial import CumulativeOp, ScatterOp
from .updates import UpdateSliceOp
from .windows import ConvOp, PoolOp


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        return self.builder.apply(name, *((other, self) if reflected else (self, other)))

    return method


class Tensor:
    """An SSA value and the builder that its operators add to."""

    __slots__ = ("builder", "value")
    __array_ufunc__ = None  # so that numpy leaves `array * tensor` to the tensor

    def __init__(self, builder: Builder, value: SSAValue) -> None:
        self.builder = builder
        self.value = value

    @property
    def spec(self) -> Spec:
        return spec_of(self.value)

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def rank(self) -> int:
        return self.spec.rank

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")

    def __eq__(self, other: object) -> bool:
        """Refused: Python's default would give False, which arithmetic would silently take as 0."""
        if isinstance(other, Tensor | Number):
            raise TypeError("compare tensors with Builder.eq or Builder.ne, not with == or !=")
        return NotImplemented

    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return self.builder.apply("neg", self)

    def __invert__(self) -> Tensor:
        return self.builder.apply("not", self)

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.builder.matmul(self, other)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value while compiling; use Builder.select")

    def __repr__(self) -> str:
        return f"Tensor({self.spec})"


Operand: TypeAlias = Tensor | float


class Builder:
    """Adds operations at the end of a block, or before an operation and with its location.

    Each scalar function is a method too: `b.tanh(x)`, `b.max(x, 0)`, `b.select(mask, x, y)`.
    So is each operation of a plug-in, by the name after its dot. Axes may be negative.
    """

    def __init__(self, place: Block | Operation, location: LocationAttr | None = None) -> None:
        self.place = place
        inherited = place.location if isinstance(place, Operation) else UnknownLoc()
        self.location = location or inherited
        self.created: list[Operation] = []

    def tensor(self, value: SSAValue) -> Tensor:
        return Tensor(self, value)

    def insert(self, op: Operation) -> list[Tensor]:
        op.location = self.location
        if isinstance(self.place, Block):
            self.place.add_op(op)
        else:
            assert self.place.parent is not None
            self.place.parent.insert_op_before(op, self.place)
        self.created.append(op)
        return [Tensor(self, result) for result in op.results]

    def build_many(self, kind: type[GraphOp], /, *operands: Tensor, **options: Any) -> list[Tensor]:
        """Add any graph operation, and return all its results."""
        try:
            return self.insert(kind.of(*[operand.value for operand in operands], **options))
        except VerifyException as error:
            raise LocatedError(self.location, f"{kind.name}: {error}") from None

    def build(self, kind: type[GraphOp], /, *operands: Tensor, **options: Any) -> Tensor:
        """Add any graph operation that has one result."""
        result, *others = self.build_many(kind, *operands, **options)
        if others:
            raise TypeError(f"{kind.name} has several results: use Builder.build_many")
        return result

    def constant(
        self, value: Any, dtype: DType | None = None, shape: Shape | None = None
    ) -> Tensor:
        """From a number, an array or a `Literal`. With `shape`, one number fills it."""
        if not isinstance(value, Literal):
            shape = np.shape(value) if shape is None else shape
            is_python_float = dtype is None and isinstance(value, float)
            value = Literal.of(value, DType.F32 if is_python_float else dtype)
        return self.build(ConstantOp, value=value, shape=tuple(shape or ()))

    def sizes(self, values: Sequence[Size], shape: Shape | None = None) -> Tensor:
        """Sizes as an i64 tensor: a constant, unless one of them is open."""
        shape = (len(values),) if shape is None else shape
        if all(isinstance(value, int) for value in values):
            return self.constant(values, DType.I64, shape)
        return self.build(SizesOp, value=tuple(values), shape=shape)

    def iota(self, size: Size) -> Tensor:
        return self.build(IotaOp, shape=(size,))

    def apply(self, function: str, *operands: Operand) -> Tensor:
        """A scalar function by name. Python numbers take the type of the tensors beside them."""
        typed = operands[1:] if function == "select" else operands
        dtype = next((each.dtype for each in typed if isinstance(each, Tensor)), None)
        tensors = [self._as_tensor(operand, dtype) for operand in operands]
        return self.build(ELEMENTWISE_OPS[function], *tensors)

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name in ELEMENTWISE_OPS:
            return partial(self.apply, name)
        kinds = {full: kind for full, kind in OPERATIONS.items() if full.endswith(f".{name}")}
        if len(kinds) > 1:
            raise AttributeError(f"{name} may be {' or '.join(kinds)}: use Builder.build")
        if not kinds:
            known = ", ".join(sorted(ELEMENTWISE_OPS))
            raise AttributeError(f"a Builder has no {name!r}; its scalar functions are {known}")
        return partial(self._build_defined, *kinds.values())

    def _build_defined(self, kind: type[GraphOp], /, *operands: Tensor, **options: Any) -> Any:
        """Its one result, or a list of several."""
        results = self.build_many(kind, *operands, **options)
        return results[0] if len(results) == 1 else results

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        return x if x.dtype is dtype else self.build(CastOp, x, dtype=dtype)

    def reshape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        return x if x.shape == tuple(shape) else self.build(ReshapeOp, x, shape=tuple(shape))

    def transpose(self, x: Tensor, perm: Sequence[int]) -> Tensor:
        return self.build(TransposeOp, x, perm=tuple(_axis(axis, x) for axis in perm))

    def broadcast(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        return x if x.shape == tuple(shape) else self.build(BroadcastOp, x, shape=tuple(shape))

    def slice(
        self, x: Tensor, starts: Sequence[Size], shape: Sequence[Size], steps: Sequence[int] = ()
    ) -> Tensor:
        steps = tuple(steps) or (1,) * x.rank
        return self.build(SliceOp, x, starts=tuple(starts), steps=steps, shape=tuple(shape))

    def update_slice(self, x: Tensor, update: Tensor, starts: Sequence[Size | Tensor]) -> Tensor:
        """`x` with a box replaced. A start is a size, or a tensor of one integer."""
        moving = {axis: at for axis, at in enumerate(starts) if isinstance(at, Tensor)}
        positions = [self.reshape(self.cast(at, DType.I64), ()) for at in moving.values()]
        fixed = tuple(0 if isinstance(at, Tensor) else at for at in starts)
        axes = tuple(moving) or None
        return self.build(UpdateSliceOp, x, update, *positions, starts=fixed, axes=axes)

    def split(self, x: Tensor, sizes: Sequence[Size], axis: int) -> list[Tensor]:
        return self.build_many(SplitOp, x, axis=_axis(axis, x), sizes=tuple(sizes))

    def concat(self, pieces: Sequence[Tensor], axis: int) -> Tensor:
        if len(pieces) == 1:
            return self.tensor(pieces[0].value)
        return self.build(ConcatOp, *pieces, axis=_axis(axis, pieces[0]))

    def pad(
        self, x: Tensor, low: Sequence[Size], high: Sequence[Size], fill: Operand = 0
    ) -> Tensor:
        return self.build(
            PadOp, x, self._as_tensor(fill, x.dtype), low=tuple(low), high=tuple(high)
        )

    def gather(self, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return self.build(GatherOp, x, indices, axis=_axis(axis, x))

    def gather_elements(self, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return self.build(GatherElementsOp, x, indices, axis=_axis(axis, x))

    def reduce(
        self, combiner: str, x: Tensor, axes: Sequence[int], keepdims: bool = False
    ) -> Tensor:
        ordered = tuple(sorted(_axis(axis, x) for axis in axes))
        return self.build(ReduceOp, x, combiner=combiner, axes=ordered, keepdims=keepdims)

    def cumulative(
        self, combiner: str, x: Tensor, axis: int, reverse: bool = False, exclusive: bool = False
    ) -> Tensor:
        flags = {"reverse": reverse or None, "exclusive": exclusive or None}
        return self.build(CumulativeOp, x, combiner=combiner, axis=_axis(axis, x), **flags)

    def scatter(
        self,
        x: Tensor,
        indices: Tensor,
        updates: Tensor,
        axis: int = 0,
        combiner: str | None = None,
    ) -> Tensor:
        """The inverse of `gather_elements`: see `ScatterOp`."""
        return self.build(ScatterOp, x, indices, updates, axis=_axis(axis, x), combiner=combiner)

    def sort(
        self, x: Tensor, axis: int = -1, descending: bool = False, count: Size | None = None
    ) -> list[Tensor]:
        """The sorted values and their indices, or the first `count` of them: see `SortOp`."""
        kind = Composite.BY_NAME["graph.sort"]
        return self.build_many(
            kind, x, axis=_axis(axis, x), descending=descending or None, count=count
        )

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """As numpy's: an operand with one axis is a row on the left and a column on the right."""
        left = self.reshape(a, (1, *a.shape)) if a.rank == 1 else a
        right = self.reshape(b, (*b.shape, 1)) if b.rank == 1 else b
        product = self.build(MatMulOp, left, right)
        *batch, rows, columns = product.shape
        return self.reshape(product, batch + [rows] * (a.rank > 1) + [columns] * (b.rank > 1))

    def conv(
        self,
        x: Tensor,
        weights: Tensor,
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        groups: int = 1,
    ) -> Tensor:
        """With the channels last: see `ConvOp`."""
        ones = (1,) * (x.rank - 2)
        steps = {"strides": tuple(strides) or ones, "dilations": tuple(dilations) or ones}
        return self.build(ConvOp, x, weights, groups=groups, **steps)

    def pool(
        self,
        combiner: str,
        x: Tensor,
        window: Sequence[int],
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
    ) -> Tensor:
        ones = (1,) * x.rank
        steps = {"strides": tuple(strides) or ones, "dilations": tuple(dilations) or ones}
        return self.build(PoolOp, x, combiner=combiner, window=tuple(window), **steps)

    def _as_tensor(self, operand: Operand, dtype: DType | None) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        if dtype and not dtype.is_float:
            low, high = dtype.limits
            if not (low <= operand <= high and operand == int(operand)):
                raise LocatedError(self.location, f"{operand} is not a value of {dtype}")
        return self.constant(operand, dtype)


def _axis(axis: int, x: Tensor) -> int:
    return axis + x.rank if -x.rank <= axis < 0 else axis
