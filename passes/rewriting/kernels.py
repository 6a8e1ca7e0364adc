"""Finding, adding and replacing a module's kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.linking import walk
from ...dialects.core.sizes import expr
from ...dialects.core.types.values import spec_of, tensor_type
from ...dialects.targets.target import is_for_gpu

# Packing a matrix costs about as much as two steps that read it, and saves each step a part of one.
_STEPS_FOR_PACKING = 8


def needs_kernel(op: Operation) -> bool:
    """Whether it computes something when it stands outside any group."""
    idle = graph.ConstantOp | graph.ReshapeOp | graph.StopFusionOp | graph.UpdateSliceOp
    is_view = isinstance(op, graph.ViewOp) and op.is_dense
    return isinstance(op, graph.GraphOp) and not isinstance(op, idle) and not is_view


def unscheduled_kernels(module: ModuleOp) -> list[te.KernelOp]:
    """The te kernels that are still open to change. A schedule names stages, so it fixes them."""
    return [op for op in module.ops if isinstance(op, te.KernelOp) and not op.is_scheduled]


def transform_kernels(module: ModuleOp, transform: Callable[[te.Kernel], None]) -> None:
    for op in unscheduled_kernels(module):
        kernel = op.peek()
        transform(kernel)
        replace_kernel(op, [kernel])


def replace_kernel(old: Operation, kernels: Sequence[te.Kernel]) -> None:
    Rewriter.replace_op(old, [te.KernelOp.of(kernel) for kernel in kernels], ())


def add_kernel(module: ModuleOp, kernel: te.Kernel) -> None:
    module.body.block.insert_op_before(te.KernelOp.of(kernel), program.functions(module)[0])


def call_sites(module: ModuleOp) -> dict[str, list[graph.CallOp]]:
    sites: dict[str, list[graph.CallOp]] = defaultdict(list)
    for function in program.functions(module):
        for op in walk(function):
            if isinstance(op, graph.CallOp):
                sites[op.callee].append(op)
    return sites


def call_before(place: Operation, kernel: te.Kernel, operands: Sequence[SSAValue]) -> graph.CallOp:
    types = [tensor_type(spec) for spec in kernel.results]
    call = graph.CallOp.make(operands, types, symbol=kernel.name)
    call.location = place.location
    assert place.parent is not None
    place.parent.insert_op_before(call, place)
    return call


def storage_of(value: SSAValue) -> SSAValue:
    """The value that a chain of reshapes is a view of."""
    while isinstance(value.owner, graph.ReshapeOp):
        value = value.owner.input
    return value


def is_known(value: SSAValue) -> bool:
    """Whether a tensor is known before a run."""
    return isinstance(storage_of(value).owner, graph.ConstantOp | graph.GlobalOp)


def constant_arguments(calls: Sequence[graph.CallOp], main: Operation) -> set[int]:
    """The positions at which every call, in `main`, passes a tensor that can be packed ahead.

    That is one known before a run or, on a CPU, one that no step of a long scan changes.
    """
    if not calls or not all(main.is_ancestor(call) for call in calls):
        return set()

    def is_constant(call: graph.CallOp, value: SSAValue) -> bool:
        scan, module = call.parent_op(), main.parent_op()
        if is_known(value):
            return True
        if not isinstance(scan, graph.ScanOp) or scan.is_ancestor(value.owner):
            return False
        is_long = expr.is_nonnegative(scan.steps.data - _STEPS_FOR_PACKING)
        is_fixed = not expr.symbols(*spec_of(value).shape)
        return is_long and is_fixed and isinstance(module, ModuleOp) and not is_for_gpu(module)

    positions = range(len(calls[0].operands))
    return {n for n in positions if all(is_constant(call, call.operands[n]) for call in calls)}


def weight_bytes(block: Block) -> int:
    """The size of the constants and globals that the calls in a block are given."""
    calls = [op for op in block.walk() if isinstance(op, graph.CallOp)]
    given = {storage_of(value).owner for call in calls for value in call.operands}
    sizes = {
        op.symbol.data if isinstance(op, graph.GlobalOp) else op: spec_of(op.results[0]).nbytes
        for op in given
        if isinstance(op, graph.ConstantOp | graph.GlobalOp)
    }
    return sum(map(expr.hint, sizes.values()))


class Names:
    """Hands out symbols that no kernel or global of a module has."""

    def __init__(self, module: ModuleOp) -> None:
        self._taken = set(program.definitions(module))
        for function in program.functions(module):
            self._taken.update(
                op.symbol.data for op in walk(function) if isinstance(op, graph.SetGlobalOp)
            )
        self._numbers: dict[str, count[int]] = defaultdict(count)

    def fresh(self, prefix: str) -> str:
        while (name := f"{prefix}{next(self._numbers[prefix])}") in self._taken:
            pass
        self._taken.add(name)
        return name
