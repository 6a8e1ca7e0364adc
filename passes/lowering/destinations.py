"""Values that must end up in a given place, and making sure that a kernel writes each one there.

A result goes in the caller's buffer and a global in its own. What a loop starts from, and what its
body yields, go in the loop's carried buffers and stacks. Both branches of an if yield into one.
An update goes in its box. A value that is made in place goes where its operand was put.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, OpResult, SSAValue

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.attributes import Symbol
from ...dialects.core.sizes import expr
from ...dialects.core.types.values import spec_of
from ...dialects.scalar.terms import Source
from ...dialects.te.definition import numbered_axes
from ..rewriting.in_place import home_of, in_place
from ..rewriting.kernels import (
    Names,
    add_kernel,
    call_before,
    call_sites,
    replace_kernel,
    storage_of,
)
from ..rewriting.rules import erase_if_unused, replace


def placed_operands(op: Operation) -> list[int]:
    """The positions of those that have a destination, and are not in it from the start."""
    if isinstance(op, graph.UpdateSliceOp):
        return [1] if in_place(op) else []
    count, there, parent = len(op.operands), (), op.parent_op()
    if isinstance(op, graph.AnyLoop):
        count, there = len(op.carried(op.operands)), in_place(op)
    elif isinstance(op, graph.YieldOp) and parent:
        there = in_place(parent)
    elif isinstance(op, ReturnOp) and isinstance(parent, FuncOp):
        block, pairs = parent.body.block, program.donations(parent).items()
        there = [n for n, given in pairs if home_of(op.operands[n], block) is block.args[given]]
    elif not isinstance(op, graph.SetGlobalOp):
        return []
    return [position for position in range(count) if position not in there]


def can_write_in_place(value: SSAValue, user: Operation) -> bool:
    """Whether what computes `value` can put it where `user` wants it, if nothing else asks."""
    storage = home_of(value, user.parent)
    if not isinstance(storage, OpResult) or storage.op.parent is not user.parent:
        return False
    # A step overwrites what a loop starts from, and no other reader expects an update in its box.
    if isinstance(user, graph.AnyLoop | graph.UpdateSliceOp) and not _has_one_reader(value):
        return False
    if isinstance(storage.op, graph.ScanOp):
        return storage.index >= storage.op.carries.data
    # A value of changing size is written before it is known to fit, so it needs a roomier buffer.
    shape = spec_of(storage).shape
    if isinstance(storage.op, graph.IfOp):
        return expr.symbols(*shape).isdisjoint(storage.op.defined_sizes)
    if isinstance(storage.op, graph.WhileOp):
        is_even = expr.symbols(*shape[1:]).isdisjoint(storage.op.defined_sizes)
        is_stack = storage.index >= len(storage.op.operands)
        return is_stack and is_even and isinstance(user, ReturnOp)
    return isinstance(storage.op, graph.CallOp | graph.UpdateSliceOp)


def separate_results(module: ModuleOp) -> None:
    """Give each destination a value of its own: one more store of a kernel, or else a copy."""
    writers = Writers(module)
    for function in program.functions(module):
        writers.separate(function)
    writers.define_variants()


def copy_stage(source: Source) -> te.Stage:
    axes = numbered_axes("i", source.shape)
    return te.Stage.of(axes, [source[tuple(map(expr.variable, axes))]])


class Writers:
    def __init__(
        self, module: ModuleOp, copies: Iterable[te.Kernel] = (), is_flat: bool = False
    ) -> None:
        """`copies` may be called again. `is_flat` gives new ones one axis, as aligning would."""
        self.module, self.is_flat = module, is_flat
        self.names = Names(module)
        self.copies = {k.results[0]: k for k in copies if k.results == [k.arguments[0].spec]}
        self.repeats: dict[Operation, tuple[int, ...]] = {}
        """For a call that has more results than its kernel, the ones that they repeat."""

    def separate(self, function: FuncOp) -> list[tuple[Operation, int]]:
        """See `separate_results`. Gives the operations and positions that needed a copy."""
        claimed, copied = set[SSAValue](), list[tuple[Operation, int]]()
        for op in program.statements(function):
            for position in placed_operands(op):
                value = op.operands[position]
                is_taken = home_of(value, op.parent) in claimed or not can_write_in_place(value, op)
                if is_taken and not self._store_again(op, position, claimed):
                    op.operands[position] = self.copy(value, op)
                    copied.append((op, position))
                claimed.add(home_of(op.operands[position], op.parent))
        return copied

    def copy(self, value: SSAValue, before: Operation, keeps_axes: bool = False) -> SSAValue:
        b, spec = graph.Builder(before), spec_of(value)
        shape = (spec.size,) if self.is_flat and not keeps_axes else spec.shape
        given = b.reshape(b.tensor(value), shape).value
        (result,) = call_before(before, self._copy(given), [given]).results
        return b.reshape(b.tensor(result), spec.shape).value

    def _store_again(self, user: Operation, position: int, claimed: set[SSAValue]) -> bool:
        value = user.operands[position]
        storage, b = storage_of(value), graph.Builder(user)
        call = storage.owner
        if isinstance(call, graph.CallOp) and call.parent is user.parent and not in_place(call):
            *results, extra = self._with_repeat(call, call.results.index(storage)).results
            claimed.update(n for o, n in zip(call.results, results, strict=True) if o in claimed)
            user.operands[position] = b.reshape(b.tensor(extra), spec_of(value).shape).value
            replace(call, results)
            erase_if_unused([value.owner] if isinstance(value.owner, graph.ReshapeOp) else [])
            return True
        return False

    def define_variants(self) -> None:
        """A kernel for each set of repeats that its calls ask for. The first keeps the name."""
        sites, kernels = call_sites(self.module), program.definitions(self.module)
        for name in [name for name in sites if not self.repeats.keys().isdisjoint(sites[name])]:
            op, calls = kernels[name], defaultdict[tuple[int, ...], list[graph.CallOp]](list)
            assert isinstance(op, te.KernelOp)
            for call in sites[name]:
                calls[self.repeats.get(call, ())].append(call)
            variants = [_storing_again(op.read(), repeats) for repeats in calls]
            for variant, its_calls in list(zip(variants, calls.values(), strict=True))[1:]:
                variant.name = self.names.fresh(f"{name}_")
                for call in its_calls:
                    call.symbol = Symbol(variant.name)
            replace_kernel(op, variants)

    def _with_repeat(self, call: graph.CallOp, number: int) -> graph.CallOp:
        types = [*call.result_types, call.result_types[number]]
        longer = graph.CallOp.make(call.operands, types, symbol=call.callee)
        graph.Builder(call).insert(longer)
        repeats = self.repeats.pop(call, ())
        self.repeats[longer] = (*repeats, number)
        return longer

    def _copy(self, value: SSAValue) -> te.Kernel:
        if (spec := spec_of(value)) not in self.copies:
            stage = copy_stage(source := Source(spec))
            output = te.Output(stage.results[0], 0, stage.index)
            name = self.names.fresh("copy")
            self.copies[spec] = te.Kernel(name, [source], [spec], [stage], [output])
            add_kernel(self.module, self.copies[spec])
        return self.copies[spec]


def _storing_again(kernel: te.Kernel, repeats: tuple[int, ...]) -> te.Kernel:
    for number in repeats:
        stores = [output for output in kernel.outputs if output.number == number]
        kernel.outputs += [output._replace(number=len(kernel.results)) for output in stores]
        kernel.results.append(kernel.results[number])
    return kernel


def _has_one_reader(value: SSAValue) -> bool:
    while value.has_one_use() and isinstance(value.owner, graph.ReshapeOp):
        value = value.owner.input
    return value.has_one_use()
