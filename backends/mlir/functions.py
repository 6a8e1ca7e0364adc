"""`@main` as one function. Groups, kernels and `@init` are written in line, and loops as scf."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import graph
from ...dialects.core import program, state
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dense import dense_text
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import spec_of
from ...dialects.core.verification.placement import blame
from ...dialects.scalar import terms
from ...errors import BrazeError
from .preparing import prepare
from .scalars import type_text
from .tensors import TensorWriter, Value, typed, types


def linalg_text(module: ModuleOp, elide_above: int | None = None) -> str:
    """Of graph IR without composites. Constants larger than `elide_above` lose their data."""
    prepare(module := module.clone())
    return _ModuleWriter(module, elide_above).text()


class _ModuleWriter(TensorWriter):
    def __init__(self, module: ModuleOp, elide_above: int | None) -> None:
        super().__init__()
        self._module, self._elide_above = module, elide_above
        self._kernels = program.definitions(module)
        self._values: dict[SSAValue, Value] = {}
        self._globals: dict[str, Value] = {}

    def text(self) -> str:
        main = program.main_function(self._module)
        if state.states(main):
            raise BrazeError("linalg has no state: leave out --carry-state")
        inputs, outputs = program.signature(main)
        arguments = [Value(f"%arg{n}", port.spec) for n, port in enumerate(inputs)]
        ports = ", ".join(
            f"{key} = [{', '.join(str(StringAttr(port.name)) for port in each)}]"
            for key, each in (("inputs", inputs), ("outputs", outputs))
        )
        results = types([Value("", port.spec) for port in outputs])
        opening = (
            f"func.func @main({_declared(arguments)}) -> ({results}) attributes {{{ports}}} {{"
        )
        with self.region("module {"), self.region(opening):
            self._measure(arguments)
            if init := program.init_function(self._module):
                self._block(init.body.block, [])
            self.line(f"return {typed(self._block(main.body.block, arguments))}")
        return "".join(f"{line.rstrip()}\n" for line in self.lines)

    def _block(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Write all but the terminator, and return that one's operands."""
        self._values.update(zip(block.args, arguments, strict=True))
        *ops, terminator = block.ops
        for op in ops:
            with blame(op):
                results = self._operation(op, [self._values[each] for each in op.operands])
            self._values.update(zip(op.results, results, strict=True))
        return [self._values[each] for each in terminator.operands]

    def _operation(self, op: Operation, operands: list[Value]) -> list[Value]:
        specs = [spec_of(result) for result in op.results]
        match op:
            case graph.GraphOp() if all(spec.size == 0 for spec in specs):
                return [self.empty(spec) for spec in specs]
            case graph.ConstantOp():
                return [self._constant(op)]
            case graph.Primitive():
                return self.primitive(op, operands)
            case graph.UpdateSliceOp():
                starts = list[Size | str](op.starts.data)
                for axis, position in zip(op.options.get("axes", ()), operands[2:], strict=True):
                    moved = self.as_index(self.element(position), DType.I64)
                    starts[axis] = self.on_indices("addi", moved, self.index(op.starts.data[axis]))
                return [self.insert(operands[0], operands[1], starts)]
            case graph.StopFusionOp():
                return operands
            case graph.FusionOp():
                return self._block(op.block, [])
            case graph.CallOp():
                return self._block(self._kernels[op.callee].block, operands)
            case graph.GlobalOp():
                return [self._globals[op.symbol.data]]
            case graph.SetGlobalOp():
                self._globals[op.symbol.data] = operands[0]
            case graph.DefineSizeOp():
                size = self.as_index(self.element(operands[0]), DType.I64)
                self.known[str(expr.symbol(op.symbol.data))] = size
            case graph.RequireOp():
                holds = self._is_nonnegative(op.value.data)
                self.line(f"cf.assert {holds}, {StringAttr(op.message)}")
            case graph.ScanOp():
                return self._scan(op, operands, specs)
            case graph.IfOp():
                holds = self.element(operands[0]) if operands else self._is_nonnegative(op.slack)
                return self._if(op, holds, specs)
            case graph.WhileOp():
                return self._while(op, operands, specs)
            case _:
                raise BrazeError("this has no form in linalg")
        return []

    def _is_nonnegative(self, size: Size) -> str:
        return self.on_indices("cmpi sge,", self.index(size), self.index(0))

    def _constant(self, op: graph.ConstantOp) -> Value:
        spec, literal = op.spec, op.value.data
        splat = terms.constant(literal.array, spec.dtype) if op.is_splat else None
        if splat and all(isinstance(use.operation, graph.ElementwiseOp) for use in op.result.uses):
            return Value("", spec, splat)
        if expr.symbols(*spec.shape):
            return self.filled(spec, self.constant(literal.array, spec.dtype))
        data = dense_text(literal, list(map(expr.fixed, spec.shape)), self._elide_above)
        return Value(self.new(f"arith.constant {data} : {type_text(spec)}"), spec, splat)

    def _scan(self, op: graph.ScanOp, operands: list[Value], specs: list[Spec]) -> list[Value]:
        count, steps = op.carries.data, op.steps.data
        starts = [*operands[:count], *map(self.empty, specs[count:])]
        if steps == 0:
            return starts
        carried, step = self._fresh(specs), self.name()
        opening = f"scf.for {step} = {self.index(0)} to {self.index(steps)} step {self.index(1)}"
        opening += f" iter_args({_paired(carried, starts)}) -> ({types(carried)})" * bool(specs)
        with self.region(f"{opening} {{", results=len(specs)) as results:
            at = self.on_indices("subi", self.index(steps - 1), step) if op.is_reversed else step
            slices = [
                self.slice(x, _row(x, at), (1, *x.spec.shape[1:]), drop=1) for x in operands[count:]
            ]
            yielded = self._block(op.block, [*carried[:count], *slices])
            stacks = zip(carried[count:], yielded[count:], strict=True)
            yielded[count:] = [self.insert(stack, y, _row(stack, at)) for stack, y in stacks]
            self.line(f"scf.yield {typed(yielded)}")
        return list(map(Value, results, specs))

    def _if(self, op: graph.IfOp, condition: str, specs: list[Spec]) -> list[Value]:
        def branch(holds: bool) -> None:
            yielded = self._block(op.branch(holds), [])
            self.line(f"scf.yield {typed(list(map(self.cast, yielded, specs)))}")

        opening = f"scf.if {condition} -> ({types([Value('', spec) for spec in specs])}) {{"
        with self.region(opening, "", len(specs)) as results:
            branch(True)
        with self.region("} else {"):
            branch(False)
        return self._measure(list(map(Value, results, specs)))

    def _while(self, op: graph.WhileOp, operands: list[Value], specs: list[Spec]) -> list[Value]:
        """A stack starts empty, and is copied into a longer one at each step."""
        count = len(operands)
        if op.slice_extents():
            raise BrazeError("linalg needs the shape of what a loop stacks before the loop")
        empty = [self.empty(spec._replace(shape=(0, *spec.shape[1:]))) for spec in specs[count:]]
        starts = list(map(self.cast, [*operands, *empty], specs))
        tested, carried = self._fresh(specs), self._fresh(specs)
        opening = (
            f"scf.while ({_paired(tested, starts)}) : ({types(starts)}) -> ({types(starts)}) {{"
        )
        with self.region(opening, "", len(specs)) as results:
            self.line(f"scf.condition({self.element(tested[0])}) {typed(tested)}")
        with self.region("} do {"):
            self.line(f"^bb0({_declared(carried)}):")
            yielded = self._block(op.block, self._measure(carried)[:count])
            for n, stack in enumerate(carried[count:], count):
                length, *rest = stack.spec.shape
                longer = self.empty(stack.spec._replace(shape=(length + 1, *rest)))
                longer = self.insert(longer, stack, _row(stack, 0))
                yielded[n] = self.insert(longer, yielded[n], _row(stack, length))
            self.line(f"scf.yield {typed(list(map(self.cast, yielded, specs)))}")
        return self._measure(list(map(Value, results, specs)))

    def _fresh(self, specs: Sequence[Spec]) -> list[Value]:
        return [Value(self.name(), spec) for spec in specs]

    def _measure(self, values: list[Value]) -> list[Value]:
        """Read the open sizes that are not known yet from these tensors."""
        for x in values:
            for axis, size in enumerate(x.spec.shape):
                if expr.as_symbol(size) and (atom := expr.as_atom(size)) not in self.known:
                    self.known[atom] = self.new(
                        f"tensor.dim {x.name}, {self.index(axis)} : {x.type}"
                    )
        return values


def _row(stack: Value, at: Size | str) -> list[Size | str]:
    return [at, *[0] * (stack.spec.rank - 1)]


def _declared(arguments: Sequence[Value]) -> str:
    return ", ".join(f"{each.name}: {each.type}" for each in arguments)


def _paired(arguments: Sequence[Value], values: Sequence[Value]) -> str:
    return ", ".join(f"{a.name} = {x.name}" for a, x in zip(arguments, values, strict=True))
