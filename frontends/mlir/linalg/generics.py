"""A generic operation as operations on whole tensors.

Its body is run once, on values that vary along the loops (see `loops`). Without a reduced loop that
is all. With one, a result that is `combine(out, term)` becomes a `graph.reduce` of the term, or
better: a sum of products is a matmul, and if one factor is read through sliding windows it is a
convolution. Windows with nothing else are a pooling. What fits none of these, such as a body whose
results depend on each other, becomes a scan that takes the reduced loops in order.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, SSAValue

from ....dialects.core.operation import require, used_values
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import unflatten
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.types.dense import dtype_of
from ....dialects.core.types.dtypes import DType
from ....dialects.core.verification.placement import blame
from ....dialects.graph import ArgMaxOp, ArgMinOp, RequireOp, Tensor
from ....dialects.graph.folding import known_value, splat_value
from ....dialects.scalar.functions import identity
from ...common.builder import ImportBuilder
from ...common.control import Outcome, repeat
from ...common.failures import ShapeError
from .arithmetic import ELEMENTWISE, FUNCTIONS, elementwise, predicate
from .loops import Nest, Varying
from .named import Generic, size_of
from .syntax import option

_COMBINERS = {
    "arith.addf": "add", "arith.addi": "add", "arith.mulf": "mul", "arith.muli": "mul",
    "arith.maximumf": "max", "arith.maxnumf": "max", "arith.maxsi": "max",
    "arith.minimumf": "min", "arith.minnumf": "min", "arith.minsi": "min",
}  # fmt: skip
_BOOL_COMBINERS = {
    "arith.ori": "max",
    "arith.maxui": "max",
    "arith.andi": "min",
    "arith.minui": "min",
}

_ON_SIZES = {
    "arith.addi": lambda a, b: a + b, "arith.subi": lambda a, b: a - b,
    "arith.muli": lambda a, b: a * b, "arith.minsi": expr.minimum, "arith.maxsi": expr.maximum,
}  # fmt: skip

SCALAR = {*ELEMENTWISE, "arith.constant", "tensor.extract", "tensor.dim", "linalg.index"}
SCALAR |= {"affine.apply", "affine.min", "affine.max"}


class Body(Nest):
    """Computes the values of a block when they are asked for."""

    def __init__(
        self,
        b: ImportBuilder,
        outside: Mapping[SSAValue, Tensor],
        extents: Mapping[str, Size] = {},
        fixed: Mapping[str, Tensor] = {},
    ) -> None:
        super().__init__(b, extents, fixed)
        self.outside = outside
        self.values: dict[SSAValue, Varying | Size] = {}
        """An integer is kept as an expression while it can be, so that reading at it is a slice."""
        self.reads: dict[SSAValue, tuple[Tensor, Shape]] = {}
        """The arguments that are an element of a tensor."""

    def __getitem__(self, value: SSAValue) -> Varying:
        found = self._find(value)
        return found if isinstance(found, Varying) else self.index(found)

    def check_assertions(self, block: Block, is_reduced: bool = False) -> None:
        """No value depends on a `cf.assert`, so nothing would ask for it."""
        for op in [op for op in block.walk() if op.name == "cf.assert"]:
            with blame(op):
                is_plain = op.parent is block and not is_reduced
                require(is_plain, "Braze cannot check this in a reduction, or in a body's scf.if")
                end_unless(self.b, self[op.operands[0]].x, op)

    def _find(self, value: SSAValue) -> Varying | Size:
        pending = [value]
        while pending:
            each = pending[-1]
            if each in self.values:
                pending.pop()
            elif each in self.reads:
                self.values[each] = self.read(*self.reads[each])
            elif each in self.outside:
                self.values[each] = _size_or_tensor(self.outside[each])
            else:
                op = each.owner
                assert isinstance(op, Operation)
                ends = [y for region in op.regions for y in yielded(region.block)]
                if missing := [x for x in (*op.operands, *ends) if x not in self.values]:
                    pending += missing
                else:
                    with blame(op):
                        self.values.update(zip(op.results, self._compute(op), strict=True))
        return self.values[value]

    def _compute(self, op: Operation) -> Sequence[Varying | Size]:
        found = [self.values[each] for each in op.operands]
        sizes = [each for each in found if not isinstance(each, Varying)]
        is_wide = dtype_of(op.results[0].type) is DType.I64
        if len(sizes) == len(found) and is_wide and op.name in _ON_SIZES and expr.variables(*sizes):
            return [_ON_SIZES[op.name](*sizes)]
        match op.name:
            case "arith.index_cast" if sizes and is_wide:
                return sizes
            case "arith.constant":
                return [_size_or_tensor(constant(self.b, op))]
            case "linalg.index":
                return [expr.variable(f"d{option(op, 'dim')}")]
            case "tensor.dim":
                return [self[op.operands[0]].x.shape[expr.fixed(sizes[-1])]]
            case "tensor.extract":
                parent = op.parent_op()
                is_guarded = bool(self.extents) and parent is not None and parent.name == "scf.if"
                return [self.read(self[op.operands[0]].x, found[1:], is_guarded)]
            case "affine.apply" | "affine.min" | "affine.max":
                return [self._affine(op, found)]
            case "scf.if":  # Both sides are computed.
                sides = zip(*[yielded(region.block) for region in op.regions], strict=True)
                condition = self[op.operands[0]]
                return [self.apply(self.b.select, condition, self[x], self[y]) for x, y in sides]
        require(op.name in ELEMENTWISE, "Braze does not support this inside a structured operation")
        values = [self[each] for each in op.operands]
        return [self.apply(lambda *operands: elementwise(op, list(operands)), *values)]

    def _affine(self, op: Operation, found: Sequence[Varying | Size]) -> Varying | Size:
        """An operand from the data takes part as a loop that is fixed at it."""
        data = {f"v{n}": x for n, x in enumerate(found) if isinstance(x, Varying)}
        require(not any(x.loops for x in data.values()), "its operands must be affine in the loops")
        sizes = [
            expr.variable(f"v{n}") if isinstance(x, Varying) else x for n, x in enumerate(found)
        ]
        map_ = option(op, "map")
        size, *others = (size_of(each, sizes, sizes[map_.num_dims :]) for each in map_.results)
        for other in others:
            size = (expr.minimum if op.name == "affine.min" else expr.maximum)(size, other)
        fixed = {**self.fixed, **{name: value.x for name, value in data.items()}}
        return Nest(self.b, self.extents, fixed).index(size) if data else size


def end_unless(b: ImportBuilder, holds: Tensor, assertion: Operation) -> None:
    """End the run with the message of a `cf.assert`, unless every element holds."""
    slack = b.size_from(holds.min() if holds.rank else holds) - 1
    if slack == -1:
        raise ShapeError(assertion.location, option(assertion, "msg"))
    if slack != 0:
        b.insert(RequireOp.make(value=slack, reason=option(assertion, "msg")))


def constant(b: ImportBuilder, op: Operation) -> Tensor:
    type_ = op.results[0].type
    shape = type_.get_shape() if isinstance(type_, TensorType) else ()
    return b.constant(option(op, "value"), dtype_of(type_), shape)


def _size_or_tensor(x: Tensor) -> Size | Varying:
    known = known_value(x.value) if x.dtype is DType.I64 and not x.rank else None
    return Varying(x) if known is None else known.item()


def yielded(block: Block) -> Sequence[SSAValue]:
    last = block.last_op
    require(
        last and last.name.endswith((".yield", ".return", ".condition")),
        "a block must end in a terminator",
    )
    return last.operands if last else ()


class _Window(NamedTuple):
    """An axis that is read at `position * stride + offset * dilation`."""

    position: str
    stride: int
    offset: str
    dilation: int


class GenericImporter:
    def __init__(
        self, b: ImportBuilder, op: Operation, generic: Generic, outside: Mapping[SSAValue, Tensor]
    ) -> None:
        self.b, self.op, self.block, self.outside = b, op, generic.body, outside
        self.maps, operands = generic.maps, [outside[each] for each in op.operands]
        require(len(self.maps) == len(operands), "expected an indexing map for each operand")
        self.extents = _extents(operands, self.maps)
        self.operands = [
            b.conform(
                x,
                [
                    self.extents.get(expr.as_variable(i) or "", n)
                    for i, n in zip(at, x.shape, strict=True)
                ],
            )
            for x, at in zip(operands, self.maps, strict=True)
        ]
        self.first_out = len(operands) - len(op.results)
        self.outs = self.block.args[self.first_out :]
        self.results = yielded(self.block)
        require(len(self.results) == len(op.results), "expected a yielded value for each result")
        self.kept = [expr.as_variable(i) or "" for i in self.maps[-1] if i != 0]
        for at, x in zip(self.maps[self.first_out :], self.operands[self.first_out :], strict=True):
            loops = [
                expr.as_variable(i) or ""
                for i, n in zip(at, x.shape, strict=True)
                if (i, n) != (0, 1)
            ]
            is_plain = sorted(loops) == sorted({*self.kept} - {""})
            require(is_plain, "Braze needs every out to be indexed by the same loops, each once")
        self.maps = [self._with_unit_loops(index) for index in self.maps]
        self.reduced = [loop for loop in self.extents if loop not in self.kept]
        self.body = self._new_body()

    def _with_unit_loops(self, index: Shape) -> Shape:
        """An index of 0 becomes the out's loop of one step there, so the operand keeps its axes."""
        outs = self.maps[-1][len(self.maps[-1]) - len(index) :]
        if len(outs) != len(index):
            return index
        return tuple(
            out if i == 0 and out not in index and self.extents.get(str(out)) == 1 else i
            for i, out in zip(index, outs, strict=True)
        )

    def _new_body(self, fixed: Mapping[str, Tensor] = {}) -> Body:
        body = Body(self.b, self.outside, self.extents, fixed)
        reads = zip(self.operands, self.maps, strict=True)
        body.reads.update(zip(self.block.args, reads, strict=False))  # A map's body lacks the out.
        return body

    def run(self) -> list[Tensor]:
        self.body.check_assertions(self.block, bool(self.reduced))
        if not self.reduced:
            values = [self.body[each] for each in self.results]
        else:
            # torch-mlir's softmax finds an argmax that nothing reads.
            found = [
                self._reduction(n) if result.first_use else self.body[self.outs[n]]
                for n, result in enumerate(self.op.results)
            ]
            values = [each for each in found if each] if all(found) else self._serial()
        return [self._stored(value, self.first_out + n) for n, value in enumerate(values)]

    def _stored(self, value: Varying, operand: int) -> Tensor:
        groups = [list(expr.variables(i)) for i in self.maps[operand]]
        return self.b.broadcast(self.body.arranged(value, groups), self.operands[operand].shape)

    def _term(self, op: object, out: SSAValue) -> SSAValue | None:
        """The other operand of `op`, if one is `out` and no out has a part in the other."""
        if not isinstance(op, Operation) or len(op.operands) != 2 or out not in op.operands:
            return None
        term = op.operands[op.operands[0] is out]
        needed = {term}
        for inner in reversed(list(self.block.ops)):
            if not needed.isdisjoint(inner.results):
                needed.update(used_values(inner))
        return term if needed.isdisjoint(self.outs) else None

    def _reduction(self, number: int) -> Varying | None:
        b, body, op, out = self.b, self.body, self.results[number].owner, self.outs[number]
        if not isinstance(op, Operation):
            return None
        dtype = dtype_of(out.type)
        combiner = (_BOOL_COMBINERS if dtype is DType.BOOL else _COMBINERS).get(op.name)
        if not combiner or (term := self._term(op, out)) is None:
            return self._position(op, out)
        start, total = identity(combiner, dtype), None
        if (
            combiner == "add"
            and isinstance(product := term.owner, Operation)
            and product.name in ("arith.mulf", "arith.muli")
        ):
            x, y = product.operands
            total = (
                self._convolution(x, y) or self._convolution(y, x) or self._matmul(body[x], body[y])
            )
        elif "num" not in op.name:
            total = self._pooling(combiner, term)
        if total is None:
            x, loops = body.spread(body[term], self.reduced)
            x = b.select(b.ne(x, x), start, x) if "num" in op.name else x
            axes = [loops.index(each) for each in self.reduced]
            total = Varying(
                b.reduce(combiner, x, axes), tuple(n for n in loops if n not in self.reduced)
            )
        initial = splat_value(body.reads[out][0].value)
        if initial is not None and initial == start:
            return total
        return body.apply(FUNCTIONS[op.name], total, body[out])

    def _position(self, op: Operation, out: SSAValue) -> Varying | None:
        """An argmax: `select(term > peak, position, out)`, where another result keeps the peak."""
        if op.name != "arith.select" or op.operands[2] is not out or len(self.reduced) != 1:
            return None
        b, body, test, (loop,) = self.b, self.body, op.operands[0].owner, self.reduced
        if not isinstance(test, Operation) or test.name not in ("arith.cmpf", "arith.cmpi"):
            return None
        term, peak = test.operands
        combiner = {"ogt": "max", "sgt": "max", "olt": "min", "slt": "min"}.get(predicate(test))
        update = self.results[self.outs.index(peak)].owner if peak in self.outs else None
        if not isinstance(update, Operation) or self._term(update, peak) is not term:
            return None
        position = op.operands[1].owner
        while isinstance(position, Operation) and position.name == "arith.index_cast":
            position = position.operands[0].owner
        if not isinstance(position, Operation) or position.name != "linalg.index":
            return None
        if not combiner or _COMBINERS.get(update.name) != combiner:
            return None
        if f"d{option(position, 'dim')}" != loop or self.extents[loop] == 0:
            return None
        x, loops = body.spread(body[term], [loop])
        axis, rest = loops.index(loop), tuple(each for each in loops if each != loop)
        if x.dtype.is_float:  # A NaN is never chosen. It ends the search, unless it is ignored.
            is_nan = b.ne(x, x)
            is_over = is_nan if "num" in update.name else b.cumulative("max", is_nan, axis)
            x = b.select(is_over, identity(combiner, x.dtype), x)
        found = b.build(ArgMaxOp if combiner == "max" else ArgMinOp, x, axis=axis, keepdims=False)
        best, found = b.reduce(combiner, x, [axis]), b.cast(found, dtype_of(out.type))
        wins = body.apply(b.gt if combiner == "max" else b.lt, Varying(best, rest), body[peak])
        return body.apply(b.select, wins, Varying(found, rest), body[out])

    def _matmul(self, x: Varying, y: Varying) -> Varying | None:
        shared = [each for each in x.loops if each in y.loops]
        inner = [each for each in shared if each in self.reduced]
        batch = [each for each in shared if each not in inner]
        rows, columns = ([n for n in each.loops if n not in shared] for each in (x, y))
        if len(inner) < len(self.reduced) or not (rows or columns):
            return None
        if rows and columns and self.kept.index(columns[0]) < self.kept.index(rows[0]):
            x, y, rows, columns = y, x, columns, rows
        body, leading = self.body, [[each] for each in batch]
        product = body.arranged(x, [*leading, rows, inner]) @ body.arranged(
            y, [*leading, inner, columns]
        )
        loops = (*batch, *rows, *columns)
        return Varying(self.b.reshape(product, body.shape(loops)), loops)

    def _windowed(self, value: SSAValue) -> tuple[Varying, dict[str, _Window]] | None:
        """If it depends only on one operand that is read through windows: all that they cover.

        Each such axis counts as a loop of its own, which the mapping has the window for.
        """
        if not any(self._window(i) for index in self.maps for i in index):
            return None
        if isinstance(op := value.owner, Operation) and op.name in ELEMENTWISE:
            varying = {each for each in op.operands if self.body[each].loops}
            if len(varying) != 1 or (found := self._windowed(*varying)) is None:
                return None
            operands = [
                found[0].x if each in varying else self.body[each].x for each in op.operands
            ]
            return found[0]._replace(x=elementwise(op, operands)), found[1]
        if value not in self.body.reads:
            return None
        x, index = self.body.reads[value]
        windows = {f"span{axis}": self._window(i) for axis, i in enumerate(index)}
        index = tuple(
            expr.variable(name) if each else i
            for (name, each), i in zip(windows.items(), index, strict=True)
        )
        windows = {name: each for name, each in windows.items() if each}
        loops = [
            *expr.variables(*index),
            *[n for w in windows.values() for n in (w.position, w.offset)],
        ]
        if not windows or len({*loops}) < len(loops):
            return None
        for name, (position, stride, offset, dilation) in windows.items():
            span = (self.extents[position] - 1) * stride + (self.extents[offset] - 1) * dilation + 1
            whole = x.shape[index.index(expr.variable(name))]
            is_whole = (whole - span) // stride == 0  # What is left over holds no further window.
            self.body.extents[name] = whole if is_whole else span
        return self.body.read(x, index), windows

    def _window(self, index: Size) -> _Window | None:
        steps = {"".join(atoms): n for atoms, n in expr.terms_of(index).items() if len(atoms) < 2}
        positions, offsets = (
            [n for n in each if steps.get(n, 0) > 0] for each in (self.kept, self.reduced)
        )
        if len(expr.terms_of(index)) != 2 or len(positions) != 1 or len(offsets) != 1:
            return None
        is_fixed = isinstance(size := self.extents[offsets[0]], int) and size > 0
        window = _Window(positions[0], steps[positions[0]], offsets[0], steps[offsets[0]])
        return window if is_fixed and self.extents[positions[0]] != 0 else None

    def _pooling(self, combiner: str, term: SSAValue) -> Varying | None:
        if (found := self._windowed(term)) is None:
            return None
        (x, loops), windows = found
        if {each.offset for each in windows.values()} != {*self.reduced}:
            return None
        axes = [windows.get(each, _Window(each, 1, "", 1)) for each in loops]
        positions, strides, offsets, dilations = zip(*axes, strict=True)
        window = [expr.fixed(self.extents.get(each, 1)) for each in offsets]
        y = self.b.pool(combiner, x, window, strides, dilations)
        return Varying(self.b.conform(y, self.body.shape(positions)), positions)

    def _convolution(self, image: SSAValue, weights: SSAValue) -> Varying | None:
        if (found := self._windowed(image)) is None:
            return None
        (x, windows), body = found, self.body
        positions, strides, offsets, dilations = zip(*windows.values(), strict=True)
        w = body[weights]
        plain = [each for each in x.loops if each not in windows]
        channels = [each for each in plain if each in self.reduced]
        groups = [each for each in plain if each in w.loops and each not in channels]
        batch = [each for each in plain if each not in (*groups, *channels)]
        filters = [each for each in w.loops if each not in (*plain, *self.reduced)]
        count = expr.product(body.shape(groups))
        is_complete = {*offsets, *channels} == {*self.reduced} <= {*w.loops}
        if not is_complete or {*filters} & {*positions} or not isinstance(count, int):
            return None
        y = self.b.conv(
            body.arranged(x, [batch, *[[each] for each in windows], groups + channels]),
            body.arranged(w, [*[[each] for each in offsets], channels, groups + filters]),
            *(strides, dilations, count),
        )
        y = self.b.conform(y, (*body.shape(positions), y.shape[-1]))
        loops = (*batch, *positions, *groups, *filters)
        return Varying(self.b.reshape(y, body.shape(loops)), loops)

    def _serial(self) -> list[Varying]:
        b, kept, shape = self.b, tuple(self.kept), self.body.shape(self.reduced)

        def whole(value: Varying) -> Tensor:
            return self.body.arranged(self.body.spread(value, kept), [[each] for each in kept])

        def step(number: Tensor, states: list[Tensor]) -> Outcome:
            counter = Nest(b, {}, {"step": number})
            places = [counter.index(i).x for i in unflatten(expr.variable("step"), shape)]
            body = self._new_body(dict(zip(self.reduced, places, strict=True)))
            body.values.update(zip(self.outs, [Varying(x, kept) for x in states], strict=True))
            return Outcome(true, [whole(body[each]) for each in self.results])

        true, steps = b.constant(True), b.sizes([expr.product(shape)], ())
        states = repeat(b, steps, true, [whole(self.body[each]) for each in self.outs], step)
        return [Varying(x, kept) for x in states]


def _extents(operands: Sequence[Tensor], maps: Sequence[Shape]) -> dict[str, Size]:
    """Each loop's extent, in the order of the loops. A fixed size wins over an open one."""
    found: dict[str, Size] = {}
    for x, index in zip(operands, maps, strict=True):
        require(x.rank == len(index), f"{x.spec} is indexed along {len(index)} axes")
        for i, size in zip(index, x.shape, strict=True):
            if loop := expr.as_variable(i):
                known = found.setdefault(loop, size)
                is_different = isinstance(known - size, int) and known != size
                require(not is_different, f"one loop has the extents {known} and {size}")
                found[loop] = size if isinstance(size, int) else known
    is_known = found.keys() >= expr.variables(*[i for index in maps for i in index])
    require(is_known, "every loop must be the whole index of some operand's axis")
    return dict(sorted(found.items(), key=lambda item: (len(item[0]), item[0])))
