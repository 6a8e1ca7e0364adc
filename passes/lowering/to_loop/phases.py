"""Kernels that run in phases, because their threads must wait for each other on the way.

Threads wait only between calls. So the serial loops around such a kernel's parallel ones go to its
callers, and each thing that they hold becomes a kernel, which is told the counters.

    loop.kernel @k0(%x, %y) {                  loop.for %k = 0 to 4 {
      loop.for %k = 0 to 4 {                     loop.call @k0_0(%x, %y, %k)
        loop.parallel %i = 0 to 22 { ... }     }
      }
    }

A buffer that several phases use is the caller's, and so is shared by all threads.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects import loop
from ....dialects.core.types.values import is_buffer
from .scope import Scope


class Phases:
    def __init__(self, kernel: loop.KernelOp, own: Collection[SSAValue], name: Callable[[], str]):
        """`own` are the buffers and numbers of which each phase has its own."""
        self.kernels: list[loop.KernelOp] = []
        self._outer, self._own, self._name = kernel, own, name

    def outline(self, body: Block) -> loop.CallOp:
        """Make a kernel of a block that uses values from around it, and return its call."""
        operands = (value for op in body.walk() for value in op.operands)
        used = [value for value in dict.fromkeys(operands) if not body.is_ancestor(value.owner)]
        # A thread's number comes first, whether it is used or not: it gives the size of a block.
        first = self._outer.block.first_op
        inside = [first] if isinstance(first, loop.ThreadOp) else []
        inside += [op for op in self._outer.block.ops if self._is_own_buffer(op, used)]
        given = sorted((v for v in used if v.owner not in inside), key=lambda v: not is_buffer(v))
        block = Block(arg_types=[value.type for value in given])
        values: dict[SSAValue, SSAValue] = dict(zip(given, block.args, strict=True))
        for outer, inner in values.items():
            inner.name_hint = outer.name_hint
        block.add_ops([op.clone(values) for op in (*inside, *body.ops)])
        for op in body.ops:
            op.drop_all_references()
        kernel = loop.KernelOp.make([], [], [Region(block)], symbol=self._name())
        kernel.location = self._outer.location
        self.kernels.append(kernel)
        return loop.CallOp.make(given, symbol=kernel.symbol_name)

    def call(self, scope: Scope, buffers: list[SSAValue], origin: Operation) -> None:
        """Write the loops and the calls that stand for one call of the whole kernel."""
        values: dict[SSAValue, SSAValue] = dict(zip(self._outer.block.args, buffers, strict=True))
        for op in self._outer.block.ops:
            if isinstance(op, loop.AllocOp) and op.result not in self._own:
                memory = scope.memory_for(op.result, origin)
                values[op.result] = scope.fitted(memory, op.result, origin)
                memory.name_hint = op.result.name_hint
            elif not isinstance(op, loop.AllocOp | loop.ThreadOp):
                for inner in scope.add(op.clone(values), origin).walk():
                    inner.location = origin.location

    def _is_own_buffer(self, op: Operation, used: list[SSAValue]) -> bool:
        return isinstance(op, loop.AllocOp) and op.result in self._own and op.result in used
