"""The rewrite: put each group of a partition into a `graph.fusion`."""

from __future__ import annotations

from operator import attrgetter

from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects.core.locations import fused
from ....dialects.graph import FusionOp, YieldOp
from .dataflow import Node, results_of
from .partition import Partition


def wrap_groups(block: Block, partition: Partition) -> None:
    for node in partition.nodes:
        block.detach_op(node.op)
    yielded: dict[SSAValue, SSAValue] = {}
    for group in partition.in_order():
        nodes = sorted(group.nodes, key=attrgetter("position"))
        for node in nodes:
            if any(edge.value in yielded for edge in node.inputs):
                _replace_operands(node.op, yielded)
        block.add_op(_fusion_of(nodes, yielded) if group.last.computes else group.last.op)


def _fusion_of(nodes: list[Node], yielded: dict[SSAValue, SSAValue]) -> FusionOp:
    last = nodes[-1].op
    # A group that nothing uses still gets a result, so that every kernel has one.
    results = results_of(nodes) or last.results
    terminator = YieldOp.make(results)
    body = Region(Block([*(node.op for node in nodes), terminator]))
    fusion = FusionOp.make([], [result.type for result in results], [body])
    fusion.location = terminator.location = fused(last.location, *(n.op.location for n in nodes))
    for inner, outer in zip(results, fusion.results, strict=True):
        outer.name_hint = inner.name_hint
        yielded[inner] = outer
    return fusion


def _replace_operands(op: Operation, replacements: dict[SSAValue, SSAValue]) -> None:
    # All at once: assigning a single operand costs as much as assigning them all.
    for user in op.walk():
        user.operands = [replacements.get(operand, operand) for operand in user.operands]
