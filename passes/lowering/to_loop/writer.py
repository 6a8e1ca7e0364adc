"""Adding loop operations, with indices written over named counters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ....dialects import loop, scalar
from ....dialects.core.attributes import Flag, SizeAttr
from ....dialects.core.operation import Op
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Expr, Size
from ....dialects.core.sizes.expr_syntax import slot
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.values import spec_of, tile_shape, tile_type
from ....dialects.loop.indexing import INDEX_TYPE
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.te import Loop

Values: TypeAlias = list[SSAValue]
Step: TypeAlias = Callable[[SSAValue, Values], Values]
TileShape: TypeAlias = tuple[int, int]


class Writer:
    def __init__(self, block: Block, location: LocationAttr) -> None:
        self.block = block
        self.location = location
        self.extents: dict[str, Size] = {}
        """What is known of the counters: `0 <= counter < extent`."""
        self._counters: dict[str, SSAValue] = {}

    def add(self, op: Operation) -> Operation:
        op.location = self.location
        self.block.add_op(op)
        return op

    def value(self, op: Operation) -> SSAValue:
        return self.add(op).results[0]

    def counter(self, value: SSAValue, extent: Size | None = None) -> Expr:
        """A variable that stands for an i64 scalar."""
        name = f"c{len(self._counters)}"
        self._counters[name] = value
        if extent is not None:
            self.extents[name] = extent
        return expr.variable(name)

    def indexed(
        self,
        kind: type[Op],
        operands: Sequence[SSAValue],
        types: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        /,
        **expressions: Size | None,
    ) -> Operation:
        """Add an operation, with the counters in its expressions turned into operands."""
        given = {key: value for key, value in expressions.items() if value is not None}
        names = sorted(expr.variables(*given.values()) & self._counters.keys())
        indices = list(dict.fromkeys(self._counters[name] for name in names))
        slots = {name: slot(indices.index(self._counters[name])) for name in names}
        options = {key: expr.substitute(value, slots) for key, value in given.items()}
        return self.add(kind.make([*operands, *indices], types, regions, **options))

    def index(self, value: Size, shape: TileShape = (1, 1), dtype: DType = DType.I64) -> SSAValue:
        if isinstance(value, int):
            return self.constant(value, dtype)
        known = self._counters.get(expr.as_variable(value) or "")
        if known is not None and dtype is DType.I64:
            return known
        used = expr.variables(value)
        shape = (shape[0] if "row" in used else 1, shape[1] if "lane" in used else 1)
        return self.indexed(loop.IndexOp, [], [tile_type(Spec(shape, dtype))], value=value).results[
            0
        ]

    def constant(self, value: object, dtype: DType) -> SSAValue:
        return self.value(scalar.ConstantOp.of(value, dtype))

    def apply(self, function: str, *operands: SSAValue) -> SSAValue:
        return self.value(scalar.apply(function, *operands))

    def cast(self, value: SSAValue, dtype: DType) -> SSAValue:
        return (
            value if spec_of(value).dtype is dtype else self.value(scalar.CastOp.of(value, dtype))
        )

    def reshaped(
        self, kind: type[Op], tile: SSAValue, shape: TileShape, **options: Any
    ) -> SSAValue:
        """An operation from one tile to another of the same element type."""
        return self.value(
            kind.make([tile], [tile_type(Spec(shape, spec_of(tile).dtype))], **options)
        )

    def broadcast(self, tile: SSAValue, shape: TileShape) -> SSAValue:
        return tile if tile_shape(tile) == shape else self.reshaped(loop.BroadcastOp, tile, shape)

    def shuffled(self, tile: SSAValue, lanes: Sequence[int]) -> SSAValue:
        shape = (tile_shape(tile)[0], len(lanes))
        return self.reshaped(loop.ShuffleOp, tile, shape, lanes=tuple(lanes))

    def transposed(self, tile: SSAValue) -> SSAValue:
        rows, lanes = tile_shape(tile)
        return self.reshaped(loop.TransposeOp, tile, (lanes, rows))

    def compute(
        self,
        roots: Sequence[Term],
        given: Mapping[Term, SSAValue] = {},
        other: Callable[[Term, Values], SSAValue] | None = None,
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
                case terms.Bitcast():
                    values[term] = self.value(scalar.BitcastOp.of(operands[0], term.dtype))
                case _:
                    assert other is not None
                    values[term] = other(term, operands)
        return [values[root] for root in roots]

    def apart(self, body: Callable[[], object]) -> Block:
        """What `body` writes, in a block of its own."""
        outer, self.block = self.block, Block()
        body()
        block, self.block = self.block, outer
        return block

    def repeat(self, name: str, bounds: tuple[Size, Size], carried: Values, body: Step) -> Values:
        """A counted loop. `body` gets the counter and the carried values, and updates those."""
        return list(self._count(loop.ForOp, name, bounds, carried, body).results)

    def share(self, name: str, tasks: Size, how: Loop, body: Step) -> None:
        op = self._count(loop.ParallelOp, name, (0, tasks), [], body)
        if how.balanced:
            op.properties["balanced"] = Flag(True)
        if how.work is not None:
            op.properties["work"] = SizeAttr(how.work)

    def when(
        self, low: Size, high: Size, carried: Values, body: Callable[[Values], Values]
    ) -> Values:
        """Run `body` if `low < high`."""
        if isinstance(slack := high - low, int):
            return body(carried) if slack > 0 else carried
        block = Block(arg_types=[value.type for value in carried])
        self._fill(block, lambda: body(list(block.args)))
        return list(self._close(loop.IfOp, block, carried, low=low, high=high).results)

    def _fill(self, block: Block, body: Callable[[], Values]) -> None:
        outer, self.block = self.block, block
        if yielded := body():
            self.add(loop.YieldOp.make(yielded))
        self.block = outer

    def _count(
        self, kind: type[Op], name: str, bounds: tuple[Size, Size], carried: Values, body: Step
    ) -> Operation:
        block = Block(arg_types=[INDEX_TYPE, *[value.type for value in carried]])
        block.args[0].name_hint = name
        self._fill(block, lambda: body(block.args[0], list(block.args[1:])))
        return self._close(kind, block, carried, start=bounds[0], stop=bounds[1])

    def _close(self, kind: type[Op], block: Block, carried: Values, **bounds: Size) -> Operation:
        types = [value.type for value in carried]
        return self.indexed(kind, carried, types, [Region(block)], **bounds)
