"""The evaluator for functions of whole tensors, which the graph and te levels share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.locations import LocatedError, error_at
from ...dialects.core.operation import used_values
from ...dialects.core.sizes import expr
from ...dialects.core.types.literal import Array
from ...dialects.graph.sizing import NEGATIVE_SIZE
from ...errors import BrazeError
from .branching import run_control_flow
from .te import evaluate_kernel


def evaluate_tensors(
    module: ModuleOp, inputs: Sequence[Array], sizes: dict[str, int]
) -> list[Array]:
    """The sizes that the data gives are added to `sizes`."""
    evaluator = _Evaluator(module, sizes)
    if init := program.init_function(module):
        evaluator.run(init.body.block, [])
    outputs = evaluator.run(program.main_function(module).body.block, inputs)
    sizes.update(evaluator.sizes)
    return [np.array(output, order="C") for output in outputs]


class _Evaluator:
    def __init__(self, module: ModuleOp, sizes: Mapping[str, int]) -> None:
        self.sizes = dict(sizes)
        self.kernels = {
            name: op.read() if isinstance(op, te.KernelOp) else op.block
            for name, op in program.definitions(module).items()
        }
        self.functions = {op.sym_name.data: op.body.block for op in program.functions(module)}
        self.globals: dict[str, Array] = {}

    def run(
        self, block: Block, arguments: Sequence[Array], outside: Mapping[SSAValue, Array] = {}
    ) -> list[Array]:
        """The operands of the block's terminator. Any other value is freed at its last use."""
        inputs = {op: _inputs(op) for op in _flattened(block)}
        *ops, terminator = inputs
        last_user = {value: op for op in inputs for value in inputs[op]}
        values: dict[SSAValue, Array] = {**outside, **dict(zip(block.args, arguments, strict=True))}
        for op in ops:
            try:
                results = self._results(op, [values[value] for value in inputs[op]])
            except LocatedError:
                raise
            except BrazeError as error:
                raise error_at(op, str(error)) from None
            values.update(zip(op.results, results, strict=True))
            for value in (*inputs[op], *op.results):
                if last_user.get(value, op) is op:
                    values.pop(value, None)
        return [values[value] for value in terminator.operands]

    def _results(self, op: Operation, arrays: list[Array]) -> Sequence[Array]:
        match op:
            case graph.GraphOp():
                return op.evaluate(arrays, self.sizes)
            case graph.FusionOp():
                return arrays
            case graph.ControlFlow():
                run = partial(self.run, outside=dict(zip(used_values(op), arrays, strict=True)))
                return run_control_flow(op, arrays[: len(op.operands)], run, self.sizes)
            case graph.DefineSizeOp():
                if (count := arrays[0].item()) < 0:
                    raise BrazeError(NEGATIVE_SIZE)
                self.sizes[op.symbol.data] = count
                return []
            case graph.RequireOp():
                if expr.evaluate(op.value.data, self.sizes) < 0:
                    raise BrazeError(op.message)
                return []
            case graph.CallOp():
                kernel = self.kernels[op.callee]
                if isinstance(kernel, Block):
                    return self.run(kernel, arrays)
                return evaluate_kernel(kernel, arrays, self.sizes)
            case func.CallOp():
                return self.run(self.functions[op.callee.string_value()], arrays)
            case graph.SetGlobalOp():
                self.globals[op.symbol.data] = arrays[0]
                return []
            case graph.GlobalOp():
                if op.symbol.data not in self.globals:
                    raise BrazeError(f"@{op.symbol.data} has not been set")
                return [self.globals[op.symbol.data]]
            case _:
                raise BrazeError("this operation cannot be evaluated among tensors")


def _flattened(block: Block) -> list[Operation]:
    """The operations in running order. A group follows its members, and passes their values on."""
    ops: list[Operation] = []
    for op in block.ops:
        if isinstance(op, graph.FusionOp):
            ops += list(op.block.ops)[:-1]
        ops.append(op)
    return ops


def _inputs(op: Operation) -> Sequence[SSAValue]:
    return op.terminator.operands if isinstance(op, graph.FusionOp) else used_values(op)
