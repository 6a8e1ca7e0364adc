"""From a module at the loop level to its launch plan."""

from __future__ import annotations

from itertools import count

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.locations import error_at
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.expr_syntax import slot_names
from ...dialects.core.types.literal import Literal
from ...dialects.core.types.values import spec_of
from ...dialects.loop.indexing import INDEX_TYPE, Indexed
from ...runtime.cuda import plan
from ...runtime.cuda.plan import LaunchPlan, Pointer, Routine, Step, Temporary
from ..llvm.emitter import planned_offset
from ..signatures import signature_of
from .codegen import DeviceCode, emit_kernels


def plan_launches(module: ModuleOp, is_simulated: bool = False) -> LaunchPlan:
    code, literals, global_bytes = emit_kernels(module), dict[Literal, int](), dict[str, int]()
    main, init = program.main_function(module), program.init_function(module)
    return LaunchPlan(
        code.ptx,
        signature_of(main),
        _Planner(code, literals, global_bytes).routine(main),
        init and _Planner(code, literals, global_bytes).routine(init),
        list(map(_bytes_of, literals)),
        global_bytes,
        code.messages,
        is_simulated,
    )


def _bytes_of(literal: Literal) -> NDArray[np.uint8]:
    data = np.empty(literal.size * literal.dtype.itemsize, np.uint8)
    literal.copy_into(data)
    return data


class _Planner:
    def __init__(
        self, code: DeviceCode, literals: dict[Literal, int], global_bytes: dict[str, int]
    ) -> None:
        self.code = code
        self.literals = literals
        self.global_bytes = global_bytes
        self.numbers = count()
        self.pointers: dict[SSAValue, Pointer] = {}
        self.variables: dict[SSAValue, Size] = {}
        self.temporaries: dict[int, Temporary] = {}
        self.constants: dict[int, int] = {}
        self.globals: dict[int, str] = {}

    def routine(self, function: FuncOp) -> Routine:
        self.function = function
        for argument in function.body.block.args:
            self._new_buffer(argument)
        steps = self._steps(function.body.block)
        return Routine(steps, self.temporaries, self.constants, self.globals)

    def _steps(self, block: Block) -> list[Step]:
        return [step for op in block.ops if (step := self._step(op))]

    def _step(self, op: Operation) -> Step | None:
        match op:
            case loop.AllocOp():
                temporary = Temporary(planned_offset(op), spec_of(op.result).nbytes)
                self.temporaries[self._new_buffer(op.result)] = temporary
            case loop.ConstantOp():
                place = self.literals.setdefault(op.value.data, len(self.literals))
                self.constants[self._new_buffer(op.result)] = place
            case loop.GlobalOp():
                name, nbytes = op.symbol.data, expr.fixed(spec_of(op.result).nbytes)
                if self.global_bytes.setdefault(name, nbytes) != nbytes:
                    raise error_at(op, f"@{name} has another size elsewhere")
                self.globals[self._new_buffer(op.result)] = name
            case loop.ViewOp():
                whole = self.pointers[op.buffer]
                offset = self._size(op, op.offset.data) * spec_of(op.result).dtype.itemsize
                self.pointers[op.result] = Pointer(whole.buffer, whole.offset + offset)
            case loop.CallOp():
                return self._launch(op)
            case loop.ForOp() if not op.results:
                start, stop = self._size(op, op.start.data), self._size(op, op.stop.data)
                counter = self._new_variable(op.block.args[0])
                return plan.Repeat(counter, start, stop, self._steps(op.block))
            case loop.ReadOp():
                nbytes = spec_of(op.buffer).dtype.itemsize
                return plan.Read(self._new_variable(op.result), self.pointers[op.buffer], nbytes)
            case loop.IfOp() if not op.results:
                slack = self._size(op, op.high.data - op.low.data)
                return plan.Branch(slack, self._steps(op.block))
            case loop.WhileOp():
                counter = self._new_variable(op.block.args[0], op.result)
                body, (again,) = self._steps(op.block), op.terminator.operands
                return plan.While(
                    counter, self.variables[op.condition], self.variables[again], body
                )
            case loop.ResidentOp():
                calls = [call for call in self.function.walk() if isinstance(call, loop.CallOp)]
                if all(call.callee != op.callee for call in calls):
                    raise error_at(op, f"@{op.callee} is not called here")
                name = plan.resident_variable(self.code.kernels[op.callee].entry)
                self.variables[op.result] = expr.variable(name)
            case loop.SizeOp():
                return plan.Resize({k: self._size(op, size) for k, size in op.assignments.items()})
            case loop.StopOp():
                return plan.Stop(op.message.data)
            case loop.IndexOp() if op.result.type == INDEX_TYPE:
                self.variables[op.result] = self._size(op, op.value.data)
            case loop.BarrierOp() | loop.YieldOp() | ReturnOp():
                pass  # The launches of one stream never overlap.
            case _:
                raise error_at(op, "on a GPU, this operation must be inside a kernel")
        return None

    def _launch(self, op: loop.CallOp) -> plan.Launch:
        kernel = self.code.kernels[op.callee]
        return plan.Launch(
            op.callee,
            kernel.entry,
            kernel.blocks,
            kernel.threads,
            [self.pointers[buffer] for buffer in op.buffers],
            [*(self.variables[index] for index in op.indices), *map(expr.symbol, kernel.sizes)],
            kernel.scratch_bytes,
            kernel.shared_bytes,
            kernel.is_cooperative,
        )

    def _new_buffer(self, value: SSAValue) -> int:
        pointer = self.pointers[value] = Pointer(next(self.numbers))
        return pointer.buffer

    def _new_variable(self, *values: SSAValue) -> str:
        name = f"v{len(self.variables)}"
        self.variables |= dict.fromkeys(values, expr.variable(name))
        return name

    def _size(self, op: Indexed, size: Size) -> Size:
        """An operation's expression, in the plan's variables."""
        values = [self.variables[index] for index in op.indices]
        return expr.substitute(size, dict(zip(slot_names(len(values)), values, strict=True)))
