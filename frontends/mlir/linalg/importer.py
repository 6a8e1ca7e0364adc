"""Functions, control flow and the tensor dialect."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ....dialects.core import program
from ....dialects.core.locations import LocatedError
from ....dialects.core.operation import require
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Expr, Shape, Size
from ....dialects.core.text import parse_with
from ....dialects.core.types.dense import dtype_of
from ....dialects.core.types.spec import Port, Spec
from ....dialects.core.verification.placement import blame
from ....dialects.graph import ElementwiseOp, PadOp, SoftmaxOp, Tensor
from ....dialects.graph.base import replaced
from ....dialects.graph.folding import known_value, splat_value
from ....dialects.graph.movement import slice_slacks
from ...common.assumptions import Assumptions
from ...common.builder import ImportBuilder
from ...common.control import Outcome, branch, repeat
from .arithmetic import ELEMENTWISE, elementwise
from .generics import SCALAR, Body, GenericImporter, constant, end_unless, yielded
from .named import generalize, is_structured, loop
from .syntax import LinalgParser, option

_TENSOR = (
    "cast collapse_shape concat empty expand_shape extract_slice from_elements generate insert"
    " insert_slice pad reshape splat yield"
)
_OTHERS = {
    *(f"tensor.{name}" for name in _TENSOR.split()),
    *(f"scf.{name}" for name in ("for", "if", "while", "condition", "yield")),
    *(f"{dialect}.{name}" for dialect in ("func", "util") for name in ("func", "call", "return")),
    *("builtin.module", "cf.assert", "linalg.softmax", "linalg.yield", "ml_program.global"),
}

# Each import may find more open sizes to be equal, which makes the next one simpler.
_MAX_IMPORTS = 8


def import_linalg(text: str, filename: str) -> ModuleOp:
    module = parse_with(partial(LinalgParser, is_supported=_is_supported), text, filename)
    functions = {op.sym_name.data: op for op in module.walk() if isinstance(op, FuncOp)}
    public = [op for op in functions.values() if option(op, "sym_visibility", "") != "private"]
    if (main := functions.get("main") or (public[0] if len(public) == 1 else None)) is None:
        raise LocatedError(module.location, "expected @main, or exactly one public function")
    assumptions = Assumptions()
    with blame(main):
        imported = _Importer(functions, main, assumptions).run()
        for _ in takewhile(lambda _: assumptions.learned, range(_MAX_IMPORTS)):
            assumptions.start_over()
            imported = _Importer(functions, main, assumptions).run()
    return program.new_module(imported)


def _is_supported(name: str) -> bool:
    return name in _OTHERS or name in SCALAR or is_structured(name)


class _Importer:
    def __init__(
        self, functions: dict[str, FuncOp], main: FuncOp, assumptions: Assumptions
    ) -> None:
        self.functions, self.main, self.calls = functions, main, [main]
        require(main.body.blocks, "the function has no body")
        arguments = main.body.block.args
        names = option(main, "inputs", [x.name_hint or f"arg{x.index}" for x in arguments])
        ports = []
        for name, value in zip(names, arguments, strict=True):
            shape = [
                assumptions.representative(expr.symbol(f"{name}_{axis}")) if size is None else size
                for axis, size in enumerate(_shape_of(value.type))
            ]
            ports.append(Port(name, Spec(tuple(shape), dtype_of(value.type))))
        self.b = ImportBuilder(ports, assumptions)
        self.values: dict[SSAValue, Tensor] = {}

    def run(self) -> FuncOp:
        outputs = self._block(self.main.body.block, [self.b.tensor(x) for x in self.b.block.args])
        names = option(self.main, "outputs", [f"output{n}" for n in range(len(outputs))])
        function = self.b.finish(outputs, names)
        function.location = self.main.location
        return function

    def _block(self, block: Block, arguments: Sequence[Tensor]) -> list[Tensor]:
        """The operands of its terminator."""
        ends, outer = yielded(block), self.b.location
        for value in (each for op in block.walk() for each in op.results):
            self.values.pop(value, None)  # A function or a loop's body may be imported again.
        self.values.update(zip(block.args, arguments, strict=True))
        for op in list(block.ops)[:-1]:
            self.b.location = op.location
            with blame(op):
                results = self._operation(op, [self.values[each] for each in op.operands])
                for value, x in zip(op.results, results, strict=True):
                    self.values[value] = self._declared(x, value.type)
        self.b.location = outer
        return [self.values[each] for each in ends]

    def _declared(self, x: Tensor, type_: Attribute) -> Tensor:
        """`x`, which must fit the type. An open size is required to be the type's number."""
        declared = _shape_of(type_)
        if fits := x.rank == len(declared) and x.dtype is dtype_of(type_):
            shape = [size if n is None else n for size, n in zip(x.shape, declared, strict=True)]
            fits = (x := self.b.conform(x, shape)).shape == tuple(shape)
        require(fits, f"the result is {x.spec}, not {type_}")
        return x

    def _operation(self, op: Operation, operands: list[Tensor]) -> Sequence[Tensor]:
        b = self.b
        if op.name in ELEMENTWISE:
            return [elementwise(op, operands)]
        if is_structured(op.name):
            require(op.results, "Braze reads linalg on tensors, and not on memrefs")
            generic = generalize(op, [x.rank for x in operands])
            return GenericImporter(b, op, generic, self.values).run()
        match op.name:
            case "arith.constant":
                return [constant(b, op)]
            case "linalg.softmax":
                return [b.build(SoftmaxOp, operands[0], axis=option(op, "dimension"))]
            case "cf.assert":
                self._assert(op, operands[0].value)
                return []
            case "func.call":
                name = option(op, "callee")
                require(
                    name in self.functions and self.functions[name].body.blocks,
                    f"@{name} is not defined",
                )
                require(self.functions[name] not in self.calls, f"@{name} is recursive")
                self.calls.append(callee := self.functions[name])
                results = self._block(callee.body.block, operands)
                self.calls.pop()
                return results
            case "scf.if":
                sides = [
                    partial(self._block, r.block, []) if r.blocks else list for r in op.regions
                ]
                results = branch(b, operands[0], *sides)
                require(results is not None, "the branches give different types")
                return results or []
            case "scf.for":
                return self._for(op, *operands)
            case "scf.while":
                return self._while(op, operands)
        if op.name in SCALAR:
            return [Body(b, self.values)[op.results[0]].x]
        require(op.name.startswith("tensor.") and op.results, "this cannot stand here")
        return [self._tensor(op, operands, op.results[0].type)]

    def _assert(self, op: Operation, condition: SSAValue) -> None:
        """A comparison of sizes becomes a requirement. Anything else is checked in the run."""
        if splat_value(condition) is None and isinstance(test := condition.owner, ElementwiseOp):
            match test.FUNCTION.name, [self._start(self.b.tensor(x)) for x in test.operands]:
                case "eq", [int() | Expr() as x, int() | Expr() as y]:
                    if self.b.assumptions.equate(x, y):
                        return
                case "ge" | "gt" | "le" | "lt" as name, [int() | Expr() as x, int() | Expr() as y]:
                    self.b.assumptions.require(
                        (x - y if name[0] == "g" else y - x) - (name[1] == "t")
                    )
                    return
        end_unless(self.b, self.b.tensor(condition), op)

    def _for(
        self, op: Operation, low: Tensor, high: Tensor, stride: Tensor, *states: Tensor
    ) -> list[Tensor]:
        def step(number: Tensor, states: list[Tensor]) -> Outcome:
            at = self.b.cast(number, low.dtype)
            at = at if splat_value(stride.value) == 1 else at * stride
            at = at if splat_value(low.value) == 0 else at + low
            return Outcome(true, self._block(op.regions[0].block, [at, *states]))

        true = self.b.constant(True)
        return repeat(self.b, (high - low + stride - 1) / stride, true, states, step)

    def _while(self, op: Operation, operands: list[Tensor]) -> list[Tensor]:
        """The first region runs once before the loop, and then at the end of each step."""
        test, body = (region.block for region in op.regions)

        def step(_: Tensor, states: list[Tensor]) -> Outcome:
            goes_on, *states = self._block(test, self._block(body, states))
            return Outcome(goes_on, states)

        goes_on, *states = self._block(test, operands)
        return repeat(self.b, None, goes_on, states, step)

    def _tensor(self, op: Operation, operands: list[Tensor], type_: Attribute) -> Tensor:
        b, dtype = self.b, dtype_of(type_)
        match op.name.removeprefix("tensor."), operands:
            case "empty", sizes:
                return b.constant(0, dtype, self._shape(type_, sizes))
            case "splat", [x, *sizes]:
                return b.broadcast(x, self._shape(type_, sizes))
            case "generate", sizes:
                return self._generated(op.regions[0].block, self._shape(type_, sizes))
            case "from_elements", [_, *_]:
                return b.reshape(
                    b.concat([b.reshape(x, [1]) for x in operands], 0), self._shape(type_, [])
                )
            case "cast", [x]:
                return x
            case "concat", _:
                return b.concat(operands, option(op, "dim"))
            case "collapse_shape", [x]:
                groups = option(op, "reassociation")
                return b.reshape(
                    x, [expr.product([x.shape[axis] for axis in each]) for each in groups]
                )
            case "expand_shape", [x, *sizes]:
                return b.reshape(x, self._shape(type_, sizes))
            case "reshape", [x, shape]:
                return b.reshape(x, [
                    b.size_from(b.slice(shape, [axis], [1])) if size is None else size
                    for axis, size in enumerate(_shape_of(type_))
                ])  # fmt: skip
            case "insert", [element, x, *index]:
                return b.update_slice(
                    x, b.reshape(element, [1] * x.rank), list(map(self._start, index))
                )
            case "extract_slice", [x, *rest]:
                return self._slice(x, *self._box(op, rest), type_)
            case "insert_slice", [part, x, *rest]:
                starts, shape, steps = self._box(op, rest)
                require(set(steps) <= {1}, "Braze supports only strides of 1 here")
                return self._inserted(x, b.reshape(part, shape), starts)
            case "pad", [x, *rest]:
                low, high = (self._sizes(each) for each in self._lists(op, rest, "low", "high"))
                block = op.regions[0].block
                require(
                    not any(each.first_use for each in block.args), "Braze pads only with one value"
                )
                return b.pad(x, low, high, Body(b, self.values)[yielded(block)[0]].x)
        raise LocatedError(op.location, f"{op.name}: these operands do not fit it")

    def _generated(self, block: Block, shape: Shape) -> Tensor:
        body = Body(self.b, self.values, {str(loop(n)): size for n, size in enumerate(shape)})
        body.values.update((each, loop(each.index)) for each in block.args)
        body.check_assertions(block)
        value = body[yielded(block)[0]]
        return self.b.broadcast(body.arranged(value, [[each] for each in body.extents]), shape)

    def _slice(
        self,
        x: Tensor,
        starts: Sequence[Size | Tensor],
        shape: Shape,
        steps: Sequence[int],
        type_: Attribute,
    ) -> Tensor:
        b = self.b
        fixed = [0 if isinstance(at, Tensor) else at for at in starts]
        box, strides = list(shape), list(steps)
        moving = {axis: at for axis, at in enumerate(starts) if isinstance(at, Tensor)}
        for axis in moving:
            box[axis], strides[axis] = x.shape[axis], 1
        for slack in slice_slacks(x.shape, tuple(fixed), strides, tuple(box)) if any(fixed) else ():
            b.assumptions.require(slack)
        x = b.slice(x, fixed, box, strides)
        for axis, at in reversed(moving.items()):
            x = b.gather(
                x, at if shape[axis] == 1 else at + b.iota(shape[axis]) * steps[axis], axis
            )
        # The result may lack axes of one element.
        kept, declared = list(shape), _shape_of(type_)
        for axis in range(len(declared) + 1):
            while (
                len(kept) > len(declared) and kept[axis] == 1 and declared[axis : axis + 1] != [1]
            ):
                del kept[axis]
        return b.reshape(x, kept)

    def _inserted(self, x: Tensor, part: Tensor, starts: Sequence[Size | Tensor]) -> Tensor:
        """An insert into a blank tensor becomes a pad or a concat, as an update cannot fuse."""
        b, low = self.b, [at for at in starts if not isinstance(at, Tensor)]
        high = [whole - at - n for whole, at, n in zip(x.shape, low, part.shape, strict=False)]
        if len(low) < x.rank or not all(map(expr.is_nonnegative, (*low, *high))):
            return b.update_slice(x, part, starts)
        fill = None if (number := splat_value(x.value)) is None else b.constant(number)
        if isinstance(pad := x.value.owner, PadOp) and x.rank and not any(pad.low.data):
            first, axis = b.tensor(pad.input), next((n for n, at in enumerate(low) if at != 0), 0)
            if (first.shape, tuple(low)) == (
                replaced(part.shape, axis, low[axis]),
                replaced([0] * x.rank, axis, low[axis]),
            ):
                part, low, fill = b.concat([first, part], axis), [0] * x.rank, b.tensor(pad.fill)
        if part.shape == x.shape:
            return part
        return b.update_slice(x, part, starts) if fill is None else b.pad(part, low, high, fill)

    def _box(
        self, op: Operation, operands: list[Tensor]
    ) -> tuple[list[Size | Tensor], Shape, list[int]]:
        starts, shape, strides = self._lists(op, operands, "offsets", "sizes", "strides")
        steps = [each for each in map(self._start, strides) if isinstance(each, int)]
        require(len(steps) == len(strides), "Braze needs strides that are constants")
        return list(map(self._start, starts)), self._sizes(shape), steps

    def _lists(self, op: Operation, operands: list[Tensor], *keys: str) -> list[list[int | Tensor]]:
        """Lists of numbers in which the next operand stands for each dynamic one."""
        rest = iter(operands)
        return [
            [next(rest) if n == DYNAMIC_INDEX else n for n in option(op, f"static_{key}")]
            for key in keys
        ]

    def _start(self, at: int | Tensor) -> Size | Tensor:
        known = known_value(at.value) if isinstance(at, Tensor) else None
        return at if known is None else known.item()

    def _sizes(self, sizes: Sequence[int | Tensor]) -> Shape:
        return tuple(self.b.size_from(n) if isinstance(n, Tensor) else n for n in sizes)

    def _shape(self, type_: Attribute, sizes: list[Tensor]) -> Shape:
        shape, rest = _shape_of(type_), iter(sizes)
        require(shape.count(None) == len(sizes), f"expected a size for each ? of {type_}")
        return self._sizes([next(rest) if size is None else size for size in shape])


def _shape_of(type_: Attribute) -> list[int | None]:
    if not isinstance(type_, TensorType):
        require("<" not in str(type_), f"Braze reads ranked tensors and scalars, not {type_}")
        return []
    return [None if size == DYNAMIC_INDEX else size for size in type_.get_shape()]
