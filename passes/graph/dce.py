"""Dead code elimination.

Each block is walked backwards, erasing what nothing uses. Loops need more: a carried value can be
used only to compute its own next value, and is then dead although it has a user. So a loop's needed
values are traced back from its used results, and all others are dropped.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.traits import Pure

from ...dialects.core import program
from ...dialects.core.linking import operations, walk
from ...dialects.core.operation import used_values
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import data_sizes, defined_sizes, own_sizes
from ...dialects.core.types.values import spec_of
from ...dialects.graph import (
    AnyLoop,
    Builder,
    CallOp,
    FusionOp,
    GlobalOp,
    IfOp,
    SetGlobalOp,
    WhileOp,
)
from ...dialects.graph.structure import TensorKernel
from ..rewriting.base import Pass
from ..rewriting.rules import erase, is_unused
from .control_flow import drop_from


@dataclass(frozen=True)
class Dce(Pass):
    """Erase what no result depends on: operations, results of fusions, globals and kernels.

        %y, %unused = graph.fusion -> tensor<8xf32>, tensor<8xf32> {
          %0 = graph.exp %x : tensor<8xf32>
          %1 = graph.neg %0 : tensor<8xf32>
          graph.yield %0, %1
        }

    becomes

        %y = graph.fusion -> tensor<8xf32> {
          %0 = graph.exp %x : tensor<8xf32>
          graph.yield %0
        }

    A loop loses the stacks that nothing reads, and the carried and scanned values that feed no
    result. An `@init` that is left with nothing to do goes too, as does a size that nothing uses.
    An operation of any other dialect goes if its traits say that it writes no memory.
    """

    name = "dce"

    def run(self, module: ModuleOp) -> None:
        init = program.init_function(module)
        read = _Read(set(), set() if data_sizes(module) else None)
        # Kernels come first, and `@init` last, when it is known which globals the others read.
        for each in sorted(module.ops, key=lambda each: (each is init, isinstance(each, FuncOp))):
            _sweep(each, read)
        if init and all(block.first_op is block.last_op for block in init.body.blocks):
            erase(init)
        called = {op.callee for op in walk(module) if isinstance(op, CallOp)}
        for name, kernel in program.definitions(module).items():
            if isinstance(kernel, TensorKernel) and name not in called:
                erase(kernel)


class _Read(NamedTuple):
    """The globals and the open sizes that the surviving operations use."""

    globals: set[str]
    sizes: set[str] | None
    """`None` if no size comes from the data, as there is then none to erase."""


def _sweep(scope: Operation, read: _Read) -> None:
    """Backwards, so that every user of an operation has been judged before it is."""
    ops = [op for region in scope.regions for block in region.blocks for op in operations(block)]
    for op in reversed(ops):
        if _is_dead(op, read):
            erase(op)
            continue
        if isinstance(op, GlobalOp):
            read.globals.add(op.symbol.data)
        elif isinstance(op, AnyLoop):
            op = _sweep_loop(op, read)
        elif op.regions:
            if isinstance(op, IfOp):
                op = drop_from(op, (), set(range(len(op.results))) - _used_results(op, read))
            elif isinstance(op, FusionOp):
                op = _without_unused_results(op)
            _sweep(op, read)
        if read.sizes is not None:
            read.sizes.update(own_sizes(op))


def _is_dead(op: Operation, read: _Read) -> bool:
    if isinstance(op, SetGlobalOp):
        return op.symbol.data not in read.globals
    if (defined := defined_sizes(op)) and op.has_trait(Pure):
        return not _used_results(op, read) and (read.sizes or set()).isdisjoint(defined)
    return is_unused(op)


def _used_results(op: Operation, read: _Read) -> set[int]:
    """The positions of the results that are used, or that define a size that is used."""
    sizes = (read.sizes or set[str]()).intersection(defined_sizes(op))
    return {r.index for r in op.results if r.first_use or sizes & expr.symbols(*spec_of(r).shape)}


def _sweep_loop(loop: AnyLoop, read: _Read) -> Operation:
    """Drop a loop's dead values. That can make more of them dead, so it repeats until none is."""
    before = None
    while (uses := sum(len(op.operands) for op in loop.walk())) != before:
        before, dead = uses, set(range(len(loop.results))) - _needed_results(loop, read)
        carries = {position for position in dead if position < len(loop.carried(loop.results))}
        loop = drop_from(loop, (), dead - carries)
        # A dead carry is made to pass itself on, which leaves what computed it unused.
        loop.terminator.operands = [
            loop.block.args[position] if position in carries else value
            for position, value in enumerate(loop.terminator.operands)
        ]
        _sweep(loop, read)
        slices = loop.block.args[len(loop.carried(loop.results)) :]
        unread = {argument.index for argument in slices if not argument.first_use}
        loop = drop_from(loop, carries | unread, carries)
    return loop


def _needed_results(loop: AnyLoop, read: _Read) -> set[int]:
    """The positions of a loop's used results, and of the carried values that they depend on."""
    yielded, needed = loop.terminator.operands, _used_results(loop, read)
    if isinstance(loop, WhileOp):  # The condition, and those whose sizes the body may use.
        changing, arguments = set(loop.defined_sizes), loop.block.args
        needed |= {0, *(a.index for a in arguments if changing & expr.symbols(*spec_of(a).shape))}
    pending, seen = [yielded[position] for position in needed], set[SSAValue]()
    pending += [value for op in loop.block.ops if defined_sizes(op) for value in used_values(op)]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(value.owner, Operation):
            pending += used_values(value.owner) if value.owner.parent is loop.block else ()
        elif isinstance(value, BlockArgument) and value in loop.carried(loop.block.args):
            needed.add(value.index)
            pending.append(yielded[value.index])
    return needed


def _without_unused_results(fusion: FusionOp) -> FusionOp:
    used = [result for result in fusion.results if result.first_use]
    if len(used) == len(fusion.results):
        return fusion
    fusion.terminator.operands = [fusion.terminator.operands[result.index] for result in used]
    smaller = FusionOp.make([], [result.type for result in used], [fusion.detach_region(0)])
    smaller.attributes.update(fusion.attributes)
    Builder(fusion).insert(smaller)
    for old, new in zip(used, smaller.results, strict=True):
        old.replace_all_uses_with(new)
    erase(fusion)
    return smaller
