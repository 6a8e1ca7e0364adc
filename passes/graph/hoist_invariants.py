"""What is the same in every step of a loop is computed once, before it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import Pure

from ...dialects.core import program
from ...dialects.core.operation import used_values
from ...dialects.core.sizes.open_sizes import defined_sizes, mentioned_sizes
from ...dialects.graph import AnyLoop, BroadcastOp, Builder, IotaOp, WhileOp
from ...dialects.graph.sizing import settled_sizes
from ..rewriting.base import Pass
from ..rewriting.rules import erase_if_unused
from .control_flow import can_fail, drop_from, surely_runs
from .cse import merge_equal_operations


@dataclass(frozen=True)
class HoistInvariants(Pass):
    """Move what a body computes from outside values alone to before its loop.

        %last, %same = graph.scan 9 carry(%h = %h0, %s = %scale) -> ... {
          %e = graph.exp %s : tensor<8xf32>
          %next = graph.mul %h, %e : tensor<8xf32>
          graph.yield %next, %s
        }

    becomes

        %e = graph.exp %scale : tensor<8xf32>
        %last = graph.scan 9 carry(%h = %h0) -> tensor<8xf32> {
          %next = graph.mul %h, %e : tensor<8xf32>
          graph.yield %next
        }

    A carried value that never changes counts as an outside one. Broadcasts stay, as they cost
    nothing inside a kernel, and so does what could fail when there may be no step. Nothing
    leaves the branch of a `graph.if`, though the whole of one may move.
    """

    name = "hoist-invariants"

    def run(self, module: ModuleOp) -> None:
        for function in program.functions(module):
            loops = [op for op in program.statements(function) if isinstance(op, AnyLoop)]
            # Inner loops go first, so that a value can leave several at once.
            for loop in [_without_unchanged_carries(loop) for loop in reversed(loops)]:
                _hoist(loop)
            if loops:
                merge_equal_operations(function)


def _without_unchanged_carries(loop: AnyLoop) -> AnyLoop:
    unchanged: set[int] = set()
    for position, initial in enumerate(loop.carried(loop.operands)):
        argument = loop.block.args[position]
        is_condition = isinstance(loop, WhileOp) and position == 0
        can_go = argument.type == initial.type and not is_condition
        if can_go and loop.terminator.operands[position] in (initial, argument):
            unchanged.add(position)
            for value in (argument, loop.results[position]):
                value.replace_all_uses_with(initial)
    return drop_from(loop, unchanged, unchanged)


def _hoist(loop: AnyLoop) -> None:
    varying = set[SSAValue](loop.block.args)
    # The sizes that the body defines or checks. An operation that mentions one must stay in it.
    inner_sizes = set(defined_sizes(loop))
    has_a_step = surely_runs(loop)
    moved: list[Operation] = []
    for op in list(loop.block.ops):
        can_move = op.has_trait(Pure) and (has_a_step or not can_fail(op))
        can_move = can_move and not (inner_sizes and inner_sizes & mentioned_sizes(op))
        if can_move and varying.isdisjoint(used_values(op)):
            op.detach()
            Builder(loop, op.location).insert(op)
            moved.append(op)
        else:
            varying.update(op.results)
            inner_sizes.update(settled_sizes(op))
    for op in reversed(moved):
        if isinstance(op, BroadcastOp | IotaOp):
            _copy_into(loop, op)
    erase_if_unused(op for op in moved if isinstance(op, BroadcastOp | IotaOp))


def _copy_into(loop: AnyLoop, op: Operation) -> None:
    """Give the users inside the loop a copy of their own."""
    assert loop.block.first_op is not None
    (copy,) = Builder(loop.block.first_op, op.location).insert(op.clone())
    op.results[0].replace_uses_with_if(copy.value, lambda use: loop.is_ancestor(use.operation))
    erase_if_unused([loop.block.first_op])
