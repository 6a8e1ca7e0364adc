"""Building loop IR. The lowering, `--expand-math` and a plug-in's passes all write it with this.

There are two kinds of numbers. A `Value` is a scalar or a tile in registers, and each operator on
it adds an operation. An index is an expression (a `Size`), which costs nothing until an operation
uses it. In an expression a variable stands for an i64 scalar, such as a loop's counter; the builder
remembers which, and makes that scalar an operand of each operation whose expressions mention it.

    def step(i):                                   loop.for %i = 0 to 8 {
        tile = b.load(x, i * 16, (1, 16))            %0 = loop.load %x[%i * 16] : vector<1x16xf32>
        b.store(y, i * 16, tile * tile)              %1 = scalar.mul %0, %0 : vector<1x16xf32>
                                                     loop.store %y[%i * 16], %1
    b.repeat(0, 8, step)                           }
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from .. import scalar
from ..core.operation import Op, require
from ..core.sizes import expr
from ..core.sizes.expr import Expr, Shape, Size
from ..core.sizes.expr_syntax import slot, slot_names
from ..core.types.dtypes import DType
from ..core.types.spec import Spec
from ..core.types.values import BufferType, is_buffer, spec_of, tile_shape, tile_type
from ..scalar import terms
from ..scalar.operators import FunctionMethods, Operators, as_number, typed_operands
from ..scalar.terms import Term
from .control import Carrying, ForOp, IfOp, ParallelOp, YieldOp
from .indexing import INDEX_TYPE, Indexed
from .memory import AllocOp, GatherOp, LoadOp, PrefetchOp, ScatterOp, StoreOp
from .tiles import BroadcastOp, IndexOp, ReduceOp, ReshapeOp, ShuffleOp, TransposeOp

TileShape: TypeAlias = tuple[int, int]


class Value(Operators):
    """A scalar or a tile, and the builder that its operators add to."""

    __slots__ = ("builder", "dtype", "ssa")

    def __init__(self, builder: Builder, ssa: SSAValue) -> None:
        self.builder, self.ssa, self.dtype = builder, ssa, spec_of(ssa).dtype

    @property
    def shape(self) -> TileShape:
        """Its rows and lanes. A scalar has one of each."""
        return tile_shape(self.ssa)

    def constant(self, number: float) -> Value:
        """A scalar of this value's element type."""
        return self.builder.constant(number, self.dtype)

    def cast(self, dtype: DType | str) -> Value:
        return self.builder.cast(self, dtype)

    def bitcast(self, dtype: DType | str) -> Value:
        return self.builder.bitcast(self, dtype)

    def _apply(self, name: str, *operands: Value | float) -> Value:
        return self.builder.apply(name, *operands)

    def __bool__(self) -> NoReturn:
        raise VerifyException("Python cannot decide on what only a run knows: use b.select")

    def __repr__(self) -> str:
        return f"Value({self.ssa.type})"


Values: TypeAlias = list[Value]
Body: TypeAlias = Callable[..., Value | Sequence[Value] | None]
"""Writes a region, and returns what the carried values become."""

_builders = itertools.count()


class Builder(FunctionMethods[Value]):
    """Adds operations before an operation and with its location, or at the end of a block.

    Each scalar function is a method too: `b.tanh(x)`, `b.max(x, 0)`, `b.select(mask, x, y)`.
    """

    def __init__(
        self,
        place: Block | Operation,
        location: LocationAttr | None = None,
        *,
        checked: bool = True,
    ) -> None:
        """Braze's own passes save time with `checked=False`, and leave faults to the verifier."""
        is_placed = isinstance(place, Block) or (isinstance(place, Operation) and place.parent)
        require(is_placed, "a builder needs a block, or an operation that stands in one")
        self.place = place
        inherited = place.location if isinstance(place, Operation) else UnknownLoc()
        self.location = location or inherited
        self.created: list[Operation] = []
        self.extents: dict[str, Size] = {}
        """What is known of the variables: `0 <= variable < extent`."""
        self._checked = checked
        self._scalars: dict[str, SSAValue] = {}
        self._variables: dict[SSAValue, Expr] = {}
        # With this in their names, one builder's variables cannot pass for another's.
        self._tag = f"_{next(_builders)}" if checked else ""

    # Any operation.

    def value(self, ssa: SSAValue) -> Value:
        """A scalar or a tile that is already in the IR, to compute with."""
        return Value(self, ssa)

    def insert(self, op: Operation) -> Values:
        """Add an operation that is made already, and return its results."""
        op.location = self.location
        self._place(op)
        if self._checked:
            try:
                op.verify_()
            except VerifyException as error:
                raise VerifyException(f"{op.name}: {error}") from None
        return [Value(self, result) for result in op.results]

    def build(
        self,
        kind: type[Op],
        operands: Sequence[Value | SSAValue] = (),
        types: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        /,
        **options: Any,
    ) -> Values:
        """Add any operation. The scalars that its index expressions use follow its operands."""
        sizes = {key: value for key, value in options.items() if isinstance(value, Expr)}
        names = sorted(expr.variables(*sizes.values()) - {"row", "lane"})
        for name in names:
            if name not in self._scalars:
                raise VerifyException(f"the variable {name} is not one of this builder's")
        indices = list(dict.fromkeys(self._scalars[name] for name in names))
        slots = {name: slot(indices.index(self._scalars[name])) for name in names}
        options |= {key: expr.substitute(value, slots) for key, value in sizes.items()}
        return self.insert(kind.make([*map(_ssa, operands), *indices], types, regions, **options))

    def replace(self, op: Operation, values: Sequence[Value] = ()) -> None:
        """Erase an operation, and give its users `values`. The builder goes on where it stood."""
        assert op.parent is not None
        fitted = self._fitted(values, op.result_types, f"what replaces the {op.name}")
        for result, value in zip(op.results, fitted, strict=True):
            result.replace_all_uses_with(value)
        if self.place is op:
            self.place = op.next_op or op.parent
        op.parent.erase_op(op)

    # Indices.

    def variable(self, value: Value | SSAValue, extent: Size | None = None) -> Expr:
        """What stands for an i64 scalar in expressions. It may be known to be below `extent`."""
        ssa = _ssa(value)
        if extent is None and ssa in self._variables:
            return self._variables[ssa]
        if self._checked:
            require(ssa.type == INDEX_TYPE, f"an index must be an i64 scalar, not {ssa.type}")
        name = f"c{len(self._scalars)}{self._tag}"
        self._scalars[name] = ssa
        self._variables.setdefault(ssa, expr.variable(name))
        if extent is not None:
            self.extents[name] = extent
        return expr.variable(name)

    def expression(self, op: Operation, option: str) -> Size:
        """An index of an operation in the IR, such as a load's `"offset"` or a loop's `"stop"`."""
        options = op.options if isinstance(op, Indexed) else {}
        if not isinstance(op, Indexed) or not isinstance(options.get(option), int | Expr):
            known = ", ".join(key for key, value in options.items() if type(value) in (int, Expr))
            raise VerifyException(f"this {op.name} has no index {option}: it has {known or 'none'}")
        variables = zip(slot_names(len(op.indices)), map(self.variable, op.indices), strict=True)
        return expr.substitute(options[option], dict(variables))

    def index(self, value: Size, shape: TileShape = (1, 1), dtype: DType = DType.I64) -> Value:
        """An expression as a value: with `shape`'s rows if it uses `ROW`, and lanes if `LANE`."""
        if isinstance(_size(value), int):
            return self.constant(value, dtype)
        known = self._scalars.get(expr.as_variable(value) or "")
        if known is not None and dtype is DType.I64:
            return Value(self, known)
        used = expr.variables(value)
        shape = (shape[0] if "row" in used else 1, shape[1] if "lane" in used else 1)
        return self.build(IndexOp, [], [_tile_type(shape, dtype)], value=value)[0]

    # Arithmetic.

    def constant(self, value: object, dtype: DType | str) -> Value:
        number = as_number(value, DType(dtype)) if isinstance(value, float) else value
        return self.insert(scalar.ConstantOp.of(number, DType(dtype)))[0]

    def apply(self, function: str, *operands: Value | float) -> Value:
        """A scalar function by name. Python numbers take the type of the values beside them."""
        values = typed_operands(function, operands, Value, self.constant)
        return self.insert(scalar.apply(function, *[value.ssa for value in values]))[0]

    def cast(self, x: Value, dtype: DType | str) -> Value:
        if x.dtype is DType(dtype):
            return x
        return self.insert(scalar.CastOp.of(x.ssa, DType(dtype)))[0]

    def bitcast(self, x: Value, dtype: DType | str) -> Value:
        return self.insert(scalar.BitcastOp.of(x.ssa, DType(dtype)))[0]

    def compute(
        self,
        roots: Sequence[Term],
        given: Mapping[Term, Value] = {},
        other: Callable[[Term, Values], Value] | None = None,
    ) -> Values:
        """Write terms out. Those that are not arithmetic are `given`, or `other` writes them."""
        values = dict(given)
        for term in [term for term in terms.in_order(roots) if term not in values]:
            operands = [values[operand] for operand in term.operands]
            match term:
                case terms.Apply():
                    values[term] = self.apply(term.data.name, *operands)
                case terms.Constant():
                    values[term] = self.constant(term.data.array, term.dtype)
                case terms.Cast():
                    values[term] = self.cast(operands[0], term.dtype)
                case terms.Assumed():
                    values[term] = operands[0]
                case terms.Bitcast():
                    values[term] = self.bitcast(operands[0], term.dtype)
                case _:
                    assert other is not None
                    values[term] = other(term, operands)
        return [values[root] for root in roots]

    # Moving elements within tiles.

    def broadcast(self, x: Value, shape: TileShape) -> Value:
        return x if x.shape == tuple(shape) else self._reshaped(BroadcastOp, x, shape)

    def shuffle(self, x: Value, lanes: Sequence[int]) -> Value:
        return self._reshaped(ShuffleOp, x, (x.shape[0], len(lanes)), lanes=tuple(lanes))

    def reshape(self, x: Value, shape: TileShape) -> Value:
        return x if x.shape == tuple(shape) else self._reshaped(ReshapeOp, x, shape)

    def transpose(self, x: Value) -> Value:
        rows, lanes = x.shape
        return self._reshaped(TransposeOp, x, (lanes, rows))

    def reduce(self, combiner: str, x: Value, axis: int) -> Value:
        """Combine the rows (axis 0) or the lanes (axis 1)."""
        shape = (x.shape[0], 1) if axis else (1, x.shape[1])
        return self._reshaped(ReduceOp, x, shape, combiner=combiner, axis=axis)

    # Memory. A buffer is a plain SSA value. An offset counts elements, and may use `ROW`.

    def alloc(self, shape: Shape, dtype: DType | str, **options: Any) -> SSAValue:
        type_ = BufferType(Spec(tuple(shape), DType(dtype)))
        return self.build(AllocOp, [], [type_], **options)[0].ssa

    def load(
        self, buffer: SSAValue, offset: Size, shape: TileShape = (1, 1), active: Size | None = None
    ) -> Value:
        """Read each row from consecutive elements: all lanes, or the first `active`."""
        types = [_tile_type(shape, _held(buffer))]
        return self.build(LoadOp, [buffer], types, **_access(offset, active))[0]

    def store(self, buffer: SSAValue, offset: Size, x: Value, active: Size | None = None) -> None:
        _held(buffer)
        self.build(StoreOp, [buffer, x], **_access(offset, active))

    def gather(
        self, buffer: SSAValue, offset: Size, offsets: Value, active: Size | None = None
    ) -> Value:
        """Read each element at its row's `offset` plus its own of `offsets`."""
        types = [_tile_type(offsets.shape, _held(buffer))]
        return self.build(GatherOp, [buffer, offsets], types, **_access(offset, active))[0]

    def scatter(
        self, buffer: SSAValue, offset: Size, offsets: Value, x: Value, active: Size | None = None
    ) -> None:
        _held(buffer)
        self.build(ScatterOp, [buffer, offsets, x], **_access(offset, active))

    def prefetch(self, buffer: SSAValue, offset: Size) -> None:
        """Ask for the cache line at `offset`: the first row's, if it uses `ROW`."""
        _held(buffer)
        self.build(PrefetchOp, [buffer], offset=expr.substitute(_size(offset), {"row": 0}))

    # Control.

    def repeat(
        self,
        start: Size,
        stop: Size,
        body: Body,
        carried: Sequence[Value] = (),
        *,
        name: str = "i",
        extent: Size | None = None,
    ) -> Values:
        """A `loop.for` around `body(counter, *carried)`. Returns the carried values after it."""
        region = self._region(body, carried, name, extent)
        return self._carry(ForOp, carried, region, start=_size(start), stop=_size(stop))

    def parallel(self, count: Size, body: Body, *, name: str = "i", **options: Any) -> None:
        """A `loop.parallel` around `body(counter)`."""
        region = self._region(body, (), name)
        self._carry(ParallelOp, (), region, start=0, stop=_size(count), **options)

    def when(self, low: Size, high: Size, body: Body, carried: Sequence[Value] = ()) -> Values:
        """Run `body(*carried)` if `low < high`. Otherwise the carried values pass through."""
        if isinstance(slack := _size(high) - _size(low), int):
            return _listed(body(*carried)) if slack > 0 else list(carried)
        return self._carry(IfOp, carried, self._region(body, carried), low=low, high=high)

    def iteration(
        self, loop: ForOp, counter: Size, carried: Sequence[Value | SSAValue] = ()
    ) -> Values:
        """Copy a loop's body for one value of its counter. Returns what the copy yields."""
        require(isinstance(loop, ForOp), "expected a loop.for")
        index = self.index(counter).ssa
        given = [index, *self._fitted(carried, loop.result_types, "the iteration's carried values")]
        values: dict[SSAValue, SSAValue] = dict(zip(loop.block.args, given, strict=True))
        for op in [op for op in loop.block.ops if not isinstance(op, YieldOp)]:
            self._place(op.clone(values))
        return [Value(self, values.get(value, value)) for value in loop.yielded]

    @contextmanager
    def at(self, place: Block | Operation) -> Iterator[None]:
        """Inside `with`, add operations at another place."""
        outer, self.place = self.place, place
        try:
            yield
        finally:
            self.place = outer

    def _place(self, op: Operation) -> None:
        if isinstance(self.place, Block):
            self.place.add_op(op)
        else:
            assert self.place.parent is not None
            self.place.parent.insert_op_before(op, self.place)
        self.created.append(op)

    def _reshaped(self, kind: type[Op], x: Value, shape: TileShape, **options: Any) -> Value:
        return self.insert(kind.make([x.ssa], [_tile_type(shape, x.dtype)], **options))[0]

    def _region(
        self,
        body: Body,
        carried: Sequence[Value],
        counter: str | None = None,
        extent: Size | None = None,
    ) -> Region:
        types = [_ssa(value).type for value in carried]
        block = Block(arg_types=[INDEX_TYPE, *types] if counter else types)
        arguments: list[Value | Expr] = [Value(self, argument) for argument in block.args]
        if counter:
            block.args[0].name_hint = counter
            arguments[0] = self.variable(block.args[0], extent)
        with self.at(block):
            yielded = body(*arguments)
            if carried:
                role = "the carried values that the body returns"
                self.insert(YieldOp.make(self._fitted(_listed(yielded), types, role)))
        return Region(block)

    def _carry(
        self, kind: type[Carrying], carried: Sequence[Value], region: Region, **options: Any
    ) -> Values:
        types = [_ssa(value).type for value in carried]
        return self.build(kind, carried, types, [region], **options)

    def _fitted(
        self, values: Sequence[Value | SSAValue], types: Sequence[Attribute], role: str
    ) -> list[SSAValue]:
        """The values, which must have these types."""
        found = list(map(_ssa, values))
        if self._checked and [value.type for value in found] != list(types):
            have, want = (", ".join(map(str, ts)) for ts in ([v.type for v in found], types))
            reason = f"expected {want or 'no values'}, not {have or 'nothing'}"
            raise VerifyException(f"{role}: {reason}")
        return found


def _ssa(value: Value | SSAValue) -> SSAValue:
    if isinstance(value, Value):
        return value.ssa
    if not isinstance(value, SSAValue):
        raise VerifyException(f"expected a value, not {value!r}; b.constant and b.index make one")
    return value


def _size(index: Size) -> Size:
    if not isinstance(index, int | Expr):
        advice = "b.variable makes one of an i64 scalar"
        raise VerifyException(f"expected an index expression, not {index!r}; {advice}")
    return index


def _access(offset: Size, active: Size | None) -> dict[str, Size | None]:
    return {"offset": _size(offset), "active": None if active is None else _size(active)}


def _held(buffer: SSAValue) -> DType:
    require(isinstance(buffer, SSAValue) and is_buffer(buffer), "expected a buffer first")
    return spec_of(buffer).dtype


def _tile_type(shape: TileShape, dtype: DType) -> Attribute:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise VerifyException(f"a tile's shape is (rows, lanes), not {shape!r}")
    return tile_type(Spec(tuple(shape), dtype))


def _listed(values: Value | Sequence[Value] | None) -> Values:
    return [] if values is None else list(values) if isinstance(values, Sequence) else [values]
