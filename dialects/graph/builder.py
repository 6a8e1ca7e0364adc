"""Building graph IR as one writes numpy: result types are inferred and locations passed on."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from numbers import Number
from typing import Any, NoReturn, TypeAlias

import numpy as np
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..core.extensions import OPERATIONS
from ..core.locations import LocatedError
from ..core.sizes import expr
from ..core.sizes.expr import Expr, Shape, Size
from ..core.types.dtypes import DType
from ..core.types.literal import Array, Literal
from ..core.types.spec import Spec
from ..core.types.values import spec_of
from .base import Composite, GraphOp
from .constants import ConstantOp, IotaOp, SizesOp
from .contractions import MatMulOp
from .elementwise import ELEMENTWISE_OPS, CastOp
from .gathers import GatherElementsOp, GatherOp
from .indexing import selection
from .movement import BroadcastOp, ConcatOp, PadOp, ReshapeOp, SliceOp, SplitOp, TransposeOp
from .reductions import ReduceOp
from .serial import CumulativeOp, ScatterOp
from .updates import UpdateSliceOp
from .windows import ConvOp, PoolOp

Axes: TypeAlias = int | Sequence[int] | None

# numpy's functions that have another name here. The others, such as `np.tanh`, have the same.
_NUMPY_NAMES = {
    "subtract": "sub", "multiply": "mul", "divide": "div", "power": "pow", "negative": "neg",
    "absolute": "abs", "maximum": "max", "minimum": "min", "less": "lt", "less_equal": "le",
    "greater": "gt", "greater_equal": "ge", "equal": "eq", "not_equal": "ne", "invert": "not",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
}  # fmt: skip

# The options of composites that may be left out, or given by position, in their order.
_COMPOSITE_DEFAULTS: dict[str, dict[str, Any]] = {
    "softmax": {"axis": -1},
    "log_softmax": {"axis": -1},
    "layer_norm": {"axis": -1, "epsilon": 1e-5},
    "gelu": {"approximate": None},
    "argmax": {"axis": -1, "keepdims": False},
    "argmin": {"axis": -1, "keepdims": False},
}

# The builder's methods that a tensor has too, since they take it first.
_TENSOR_FIRST = (
    *("broadcast", "cast", "conv", "gather", "gather_elements", "matmul", "pad", "scatter"),
    *("slice", "sort", "split", "update_slice"),
)


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        return self.builder.apply(name, *((other, self) if reflected else (self, other)))

    return method


def _floored_remainder(x: Tensor, y: Tensor) -> Tensor:
    """With the sign of the divisor, as Python's `%`."""
    b = x.builder
    rest = b.rem(x, y)
    if x.dtype.is_float:
        zero = b.select(y < 0, b.constant(-0.0, x.dtype), 0)
        return b.select(b.eq(rest, 0), zero, b.select((rest < 0) ^ (y < 0), rest + y, rest))
    if not x.dtype.is_signed:
        return rest
    # Moving to the divisor's sign takes a rest of 0 to the divisor, so reduce once more.
    return b.rem(b.select((rest < 0) ^ (y < 0), rest + y, rest), y)


def _floored_quotient(x: Tensor, y: Tensor) -> Tensor:
    """Python's `//`. Of floats, `floor(x / y)` would make 10 of `1 // 0.1`."""
    b, rest = x.builder, x.builder.rem(x, y)
    quotient = b.round((x - rest) / y) if x.dtype.is_float else x / y
    quotient = quotient - b.cast(b.ne(rest, 0) & ((rest < 0) ^ (y < 0)), x.dtype)
    return b.select(b.eq(y, 0), x / y, quotient) if x.dtype.is_float else quotient


def _reduction(combiner: str) -> Callable[..., Tensor]:
    def method(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self.builder.reduce(combiner, self, _axes(axis, self), keepdims)

    return method


class Tensor:
    """An SSA value and the builder that its operators add to.

    What the builder does with a tensor first is a method too: `x.tanh()`, `x.softmax(axis=0)`.
    """

    __slots__ = ("builder", "value")
    __iter__ = None  # or Python would iterate by indexing, and for ever along an open axis

    def __init__(self, builder: Builder, value: SSAValue) -> None:
        self.builder = builder
        self.value = value

    @property
    def spec(self) -> Spec:
        return spec_of(self.value)

    @property
    def shape(self) -> Shape:
        return spec_of(self.value).shape

    @property
    def dtype(self) -> DType:
        return spec_of(self.value).dtype

    @property
    def rank(self) -> int:
        return len(spec_of(self.value).shape)

    ndim = rank

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        """The last two axes swapped."""
        return self.transpose(*range(self.rank - 2), -1, -2)

    def transpose(self, *perm: Any) -> Tensor:
        """By default, the axes reversed."""
        return self.builder.transpose(self, _unpacked(perm) or range(self.rank)[::-1])

    def reshape(self, *shape: Any) -> Tensor:
        """One size may be -1, for what the others leave."""
        sizes = _unpacked(shape)
        if sizes.count(-1) == 1 and (others := -expr.product(sizes)) != 0:
            sizes[sizes.index(-1)] = expr.floordiv(self.spec.size, others)
        return self.builder.reshape(self, sizes)

    def astype(self, dtype: Any) -> Tensor:
        return self.builder.cast(self, dtype)

    sum, prod, max, min = map(_reduction, ("add", "mul", "max", "min"))

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        if not self.dtype.is_float:
            raise self.builder.error(f"a mean needs floats, not {self.spec}")
        wide = self.astype(DType.F32) if self.dtype.is_half else self
        total = wide.sum(axis, keepdims)
        return (total / expr.product(self.shape[n] for n in _axes(axis, self))).astype(self.dtype)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in _TENSOR_FIRST or name in ELEMENTWISE_OPS or _operations_named(name):
            return partial(getattr(self.builder, name), self)
        raise AttributeError(f"a Tensor has no {name!r}{_hint(name, *dir(Tensor), *_TENSOR_FIRST)}")

    def __getitem__(self, key: Any) -> Tensor:
        return self.builder._index(self, key)

    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError("a tensor never changes: update_slice and scatter give a new one")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """`np.tanh(x)`, and `array * x`."""
        name = _NUMPY_NAMES.get(ufunc.__name__, ufunc.__name__)
        if method != "__call__" or options or name not in (*ELEMENTWISE_OPS, "matmul"):
            raise TypeError(f"this use of numpy's {ufunc.__name__} cannot take a tensor")
        if name == "matmul":
            left, right = operands
            return self.builder._as_tensor(left, self.dtype) @ right
        return self.builder.apply(name, *operands)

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

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        """`np.where`, `np.concatenate`, and those that are methods too, as `np.sum` is."""
        if (name := function.__name__) == "where":
            return self.builder.apply("select", *arguments)
        if name == "concatenate":
            return (lambda pieces, axis=0: self.builder.concat(pieces, axis))(*arguments, **options)
        if name not in vars(Tensor) or not callable(method := getattr(Tensor, name)):
            raise TypeError(f"numpy's {name} cannot take a tensor")
        return method(*arguments, **options)

    def __floordiv__(self, other: Operand) -> Tensor:
        return _floored_quotient(self, self.builder._as_tensor(other, self.dtype))

    def __rfloordiv__(self, other: Operand) -> Tensor:
        return self.builder._as_tensor(other, self.dtype) // self

    def __mod__(self, other: Operand) -> Tensor:
        return _floored_remainder(self, self.builder._as_tensor(other, self.dtype))

    def __rmod__(self, other: Operand) -> Tensor:
        return self.builder._as_tensor(other, self.dtype) % self

    def __neg__(self) -> Tensor:
        return self.builder.apply("neg", self)

    def __abs__(self) -> Tensor:
        return self.builder.apply("abs", self)

    def __invert__(self) -> Tensor:
        return self.builder.apply("not", self)

    def __matmul__(self, other: Tensor | Array) -> Tensor:
        return self.builder.matmul(self, self.builder._as_tensor(other, self.dtype))

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value while compiling; use Builder.select")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a tensor has no value while compiling; Builder.constant takes an array")

    def __repr__(self) -> str:
        return f"Tensor({self.spec})"


Operand: TypeAlias = Tensor | float | Expr


class Builder:
    """Adds operations at the end of a block, or before an operation and with its location.

    Each scalar function is a method too: `b.tanh(x)`, `b.max(x, 0)`, `b.select(mask, x, y)`.
    So is each composite and each operation of a plug-in, by the name after its dot. Axes may be
    negative.
    """

    def __init__(self, place: Block | Operation, location: LocationAttr | None = None) -> None:
        self.place = place
        self.location = location or (UNKNOWN_LOC if isinstance(place, Block) else place.location)
        self.created: list[Operation] = []
        self._bodies: dict[Block | Operation, Builder] = {}
        """For a place where a loop is being built, the builder of its body."""

    def tensor(self, value: SSAValue) -> Tensor:
        return Tensor(self, value)

    def error(self, reason: str) -> LocatedError:
        return LocatedError(self.location, reason)

    @contextmanager
    def _building(self, body: Block) -> Iterator[Builder]:
        """Build the body of a loop. Meanwhile, what is done with outer tensors goes there too."""
        outer = self._innermost()
        place, inner = outer.place, self._for_body(body)
        outer._bodies[place] = inner
        try:
            yield inner
        finally:
            del outer._bodies[place]

    def _innermost(self) -> Builder:
        return inner._innermost() if (inner := self._bodies.get(self.place)) else self

    def _for_body(self, body: Block) -> Builder:
        return Builder(body, self.location)

    def insert(self, op: Operation) -> list[Tensor]:
        if self._bodies and (inner := self._innermost()) is not self:
            return inner.insert(op)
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
        values = [
            x.value if isinstance(x, Tensor) else self._beside(operands, x).value for x in operands
        ]
        try:
            return self.insert(kind.of(*values, **options))
        except VerifyException as error:
            raise self.error(f"{kind.name}: {error}") from None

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
        dtypes = [DType.BOOL] * (len(operands) - len(typed)) + [dtype] * len(typed)
        tensors = list(map(self._as_tensor, operands, dtypes))
        return self.build(ELEMENTWISE_OPS[function], *tensors)

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name in ELEMENTWISE_OPS:
            return partial(self.apply, name)
        kinds = _operations_named(name)
        if len(kinds) > 1:
            raise AttributeError(f"{name} may be {' or '.join(kinds)}: use Builder.build")
        if not kinds:
            known = ", ".join(sorted(ELEMENTWISE_OPS))
            hint = _hint(name, *dir(Builder)) or f"; its scalar functions are {known}"
            raise AttributeError(f"a Builder has no {name!r}{hint}")
        return partial(self._build_named, *kinds.values())

    def _build_named(self, kind: type[GraphOp], /, *operands: Any, **options: Any) -> Any:
        """Its one result, or a list of several."""
        if defaults := _COMPOSITE_DEFAULTS.get(kind.name.removeprefix("graph.")):
            count = len(kind.get_irdl_definition().operands)
            if not count <= len(operands) <= count + len(defaults):
                names = [name for name, _ in kind.get_irdl_definition().operands] + [*defaults]
                raise self.error(f"{kind.name} takes {', '.join(names)}")
            options = defaults | dict(zip(defaults, operands[count:], strict=False)) | options
            operands = operands[:count]
        tensors = [self._beside(operands, x) for x in operands]
        if kind.name.startswith("graph.") and options.get("axis") is not None:
            options["axis"] = _axis(operator.index(options["axis"]), tensors[0])
        results = self.build_many(kind, *tensors, **options)
        return results[0] if len(results) == 1 else results

    def cast(self, x: Tensor, dtype: DType | str) -> Tensor:
        dtype = DType.named(dtype)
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

    def _index(self, x: Tensor, key: Any) -> Tensor:
        try:
            found = selection(x.shape, key)
        except IndexError as error:
            raise self.error(str(error)) from None
        if tuple(found.counts) != x.shape or any(found.starts):
            x = self.slice(x, found.starts, found.counts, found.steps)
        x = self.reshape(x, found.shape)
        if not found.gathers:
            return x
        # The indexed axes come together and merge into one, which a single gather reads.
        axes, indices = list(found.gathers), [self._as_index(n) for n in found.gathers.values()]
        rest = [axis for axis in range(x.rank) if axis not in axes]
        at = 0 if found.gathers_go_first else axes[0]
        if (perm := [*rest[:at], *axes, *rest[at:]]) != sorted(perm):
            x = self.transpose(x, perm)
        sizes = x.shape[at : at + len(axes)]
        if len(axes) > 1:  # Gathering from an iota checks an index, and counts it from the front.
            indices = [self.gather(self.iota(n), i) for i, n in zip(indices, sizes, strict=True)]
        position = indices[0]
        for index, size in zip(indices[1:], sizes[1:], strict=True):
            position = position * self.sizes([size], ()) + index
        merged = (*x.shape[:at], expr.product(sizes), *x.shape[at + len(axes) :])
        return self.gather(self.reshape(x, merged), position, at)

    def _as_index(self, item: Any) -> Tensor:
        index = item if isinstance(item, Tensor) else np.asarray(item)
        if not (index.dtype.is_integer if isinstance(index, Tensor) else index.dtype.kind in "iu"):
            raise self.error(f"an index needs integers, not {index.dtype}; for a mask, use select")
        return self._as_tensor(index, None)

    def _beside(self, operands: Sequence[Any], operand: Any) -> Tensor:
        """One of the operands as a tensor. A number, or floats, take the type of the floats."""
        floats = (x.dtype for x in operands if isinstance(x, Tensor) and x.dtype.is_float)
        is_exact = isinstance(operand, np.ndarray) and operand.dtype.kind in "biu"
        return self._as_tensor(operand, None if is_exact else next(floats, None))

    def _as_tensor(self, operand: Any, dtype: DType | None) -> Tensor:
        """A number, an open size or an array takes the type `dtype`, if it can."""
        if isinstance(operand, Tensor):
            return operand
        if isinstance(operand, Expr):
            return self.cast(self.sizes([operand], ()), dtype or DType.I64)
        if isinstance(operand, np.ndarray) and operand.ndim:
            return self._array(operand, dtype)
        if operand is None or isinstance(operand, str | list | tuple | dict):
            raise self.error(f"expected a tensor, a number or an array, not {operand!r:.40}")
        if dtype and not dtype.is_float:
            low, high = dtype.limits
            if not (low <= operand <= high and operand == int(operand)):
                raise self.error(f"{operand} is not a value of {dtype}")
        return self.constant(operand, dtype)

    def _array(self, array: Array, dtype: DType | None) -> Tensor:
        """A constant, of a copy, since its owner may change the array."""
        with np.errstate(all="ignore"):
            copy = array.astype(dtype.numpy if dtype else array.dtype)
        if dtype and not dtype.is_float and not np.array_equal(copy, array):
            raise self.error(f"this array of {array.dtype} has values that {dtype} has not")
        return self.constant(copy)


def _operations_named(name: str) -> dict[str, type[GraphOp]]:
    """The operations of plug-ins with this name after their dot, or else the composite."""
    defined = {full: kind for full, kind in OPERATIONS.items() if full.endswith(f".{name}")}
    composite = Composite.BY_NAME.get(f"graph.{name}")
    return defined or ({composite.name: composite} if composite else {})


def _hint(name: str, *methods: str) -> str:
    known = [*methods, *ELEMENTWISE_OPS, *[full.partition(".")[2] for full in Composite.BY_NAME]]
    close = get_close_matches(name, [each for each in known if each[0] != "_"], 1, cutoff=0.75)
    return "".join(f"; did you mean {each}?" for each in close)


def _unpacked(arguments: Sequence[Any]) -> list[Any]:
    """numpy takes both `reshape(2, 3)` and `reshape((2, 3))`."""
    is_packed = len(arguments) == 1 and isinstance(arguments[0], Sequence)
    sizes = arguments[0] if is_packed else arguments
    return [size if isinstance(size, Expr) else operator.index(size) for size in sizes]


def _axes(axes: Axes, x: Tensor) -> Sequence[int]:
    listed = range(x.rank) if axes is None else axes if isinstance(axes, Sequence) else [axes]
    return list(map(operator.index, listed))


def _axis(axis: int, x: Tensor) -> int:
    return axis + x.rank if -x.rank <= axis < 0 else axis
