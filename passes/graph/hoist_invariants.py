"""What is the same in every step of a scan is computed once, before it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import Pure

from ...dialects import expr, program
from ...dialects.graph import BroadcastOp, Builder, IotaOp, ScanOp
from ...dialects.graph.gathers import GatheringOp
from ...dialects.operation import used_values
from ..base import Pass
from ..rewriting import erase_if_unused
from .cse import merge_equal_operations
from .scans import drop_from_scan


@dataclass(frozen=True)
class HoistInvariants(Pass):
    """Move what a body computes from outside values alone to before its scan.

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
    nothing inside a kernel, and so does a gather that could fail when there may be no step.
    """

    name = "hoist-invariants"

    def run(self, module: ModuleOp) -> None:
        for function in program.functions(module):
            scans = [op for op in program.statements(function) if isinstance(op, ScanOp)]
            # Inner scans go first, so that a value can leave several at once.
            for scan in [_without_unchanged_carries(scan) for scan in reversed(scans)]:
                _hoist(scan)
            if scans:
                merge_equal_operations(function)


def _without_unchanged_carries(scan: ScanOp) -> ScanOp:
    unchanged: set[int] = set()
    for position, initial in enumerate(scan.carried(scan.operands)):
        if scan.terminator.operands[position] in (initial, scan.block.args[position]):
            unchanged.add(position)
            for value in (scan.block.args[position], scan.results[position]):
                value.replace_all_uses_with(initial)
    return drop_from_scan(scan, unchanged, unchanged)


def _hoist(scan: ScanOp) -> None:
    varying = set[SSAValue](scan.block.args)
    has_a_step = expr.is_nonnegative(scan.steps.data - 1)
    moved: list[Operation] = []
    for op in list(scan.block.ops):
        can_move = op.has_trait(Pure) and (has_a_step or not _can_fail(op))
        if can_move and varying.isdisjoint(used_values(op)):
            op.detach()
            Builder(scan, op.location).insert(op)
            moved.append(op)
        else:
            varying.update(op.results)
    for op in reversed(moved):
        if isinstance(op, BroadcastOp | IotaOp):
            _copy_into(scan, op)
    erase_if_unused(op for op in moved if isinstance(op, BroadcastOp | IotaOp))


def _can_fail(op: Operation) -> bool:
    return any(isinstance(inner, GatheringOp) and not inner.in_bounds for inner in op.walk())


def _copy_into(scan: ScanOp, op: Operation) -> None:
    """Give the users inside the scan a copy of their own."""
    assert scan.block.first_op is not None
    (copy,) = Builder(scan.block.first_op, op.location).insert(op.clone())
    op.results[0].replace_uses_with_if(copy.value, lambda use: scan.is_ancestor(use.operation))
    erase_if_unused([scan.block.first_op])
