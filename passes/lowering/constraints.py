"""What kernels assume of the open sizes, as checks for the call or the run to make."""

from __future__ import annotations

from collections.abc import Collection
from itertools import product

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects import graph
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Expr, Shape, Size
from ...dialects.core.sizes.open_sizes import data_sizes
from ...dialects.core.types.values import spec_of
from ...dialects.defined import DefinedOp
from ...dialects.graph.conditional import Conditional
from ...dialects.graph.movement import slice_slacks, view_slacks
from ...dialects.graph.serial import scatter_slacks
from ...dialects.graph.updates import update_slacks
from ..rewriting.kernels import call_sites


def record_constraints(module: ModuleOp) -> None:
    """Below this level nothing says that an index must stay in range, so the call checks it.

    The run does, for a size from the data or a kernel that a condition may skip.
    """
    sites, from_data = call_sites(module), data_sizes(module)

    def record(slack: Size, op: Operation, reason: str | None = None) -> None:
        if is_checked_at_the_call(slack, op, from_data):
            program.add_constraint(program.main_function(module), slack, reason)
        elif not isinstance(op, graph.UpdateSliceOp):  # It is checked where it is stored.
            graph.Builder(op).insert(graph.RequireOp.make(value=slack, reason=reason))

    for op in [op for each in program.functions(module) for op in program.statements(each)]:
        for slack in _slacks(op) if isinstance(op, graph.UpdateSliceOp | graph.ViewOp) else ():
            record(slack, op)
    for kernel in [op for op in module.ops if isinstance(op, graph.KernelOp)]:
        slacks = dict.fromkeys(slack for op in kernel.block.ops for slack in _slacks(op))
        defined = [op for op in kernel.block.ops if isinstance(op, DefinedOp)]
        reasons = {slack: text for op in defined for slack, text in op.reasons().items()}
        for slack, call in product(slacks, sites[kernel.symbol_name]):
            record(slack, call, reasons.get(slack))


def is_checked_at_the_call(slack: Size, op: Operation, data_sizes: Collection[str]) -> bool:
    return not _is_conditional(op) and expr.symbols(slack).isdisjoint(data_sizes)


def call_constraints(module: ModuleOp) -> Shape:
    """All that a call must satisfy, whether or not `record_constraints` has run."""
    main, from_data = program.main_function(module), data_sizes(module)
    given = expr.symbols(*(size for port in program.signature(main)[0] for size in port.spec.shape))
    ops = [op for op in module.walk() if isinstance(op, graph.GraphOp) and not _is_conditional(op)]
    implied = [m for op in ops for m in _slacks(op) if expr.symbols(m) <= given - {*from_data}]
    return (*program.constraints(main), *implied)


def divisor_constraints(module: ModuleOp) -> Shape:
    """That no size divides by 0, but for those that a condition may skip."""
    ops = [op for op in module.walk() if not _is_conditional(op)]
    return tuple(slack for op in ops for slack in _divisor_slacks(op))


def has_run_time_check(op: Operation) -> bool:
    """Whether it assumes something of the sizes that need hold only if a condition reaches it."""
    return _is_conditional(op.parent_op()) and bool(_slacks(op))


def _is_conditional(op: Operation | None) -> bool:
    return op is not None and (isinstance(op, Conditional) or _is_conditional(op.parent_op()))


def _slacks(op: Operation) -> list[Size]:
    """What must be at least 0, and is not plainly so, to stay in range and not divide by 0."""
    shapes = [spec_of(operand).shape for operand in op.operands]
    is_filled: Size = 1
    if isinstance(op, graph.SliceOp):
        slacks = slice_slacks(shapes[0], **op.options)
        is_filled = expr.minimum(op.spec.size, 1)
    elif isinstance(op, graph.ViewOp):
        slacks = view_slacks(shapes[0], **op.options)
    elif isinstance(op, graph.UpdateSliceOp):
        slacks = update_slacks(shapes[0], shapes[1], **op.options)
    elif isinstance(op, graph.ScatterOp):
        slacks = scatter_slacks(shapes[0], shapes[1], shapes[2], op.axis.data)
    else:
        slacks = op.slacks() if isinstance(op, DefinedOp) else ()
    needed = [slack * is_filled for slack in slacks if not expr.is_nonnegative(slack)]
    return needed + _divisor_slacks(op)


def _divisor_slacks(op: Operation) -> list[Size]:
    """Every new size comes from an option, which a stated shape is too."""
    options = op.options.values() if isinstance(op, graph.GraphOp) else ()
    items = [item for each in options for item in (each if type(each) is tuple else (each,))]
    slacks = expr.divisor_slacks(*[item for item in items if isinstance(item, Expr)])
    return [slack for slack in slacks if not expr.is_nonnegative(slack)]
