"""The pass: a policy chooses among the legal groups, and each becomes a `graph.fusion`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ....dialects.core.program import functions
from ....dialects.graph import FusionOp
from ....errors import BrazeError
from ...analysis.cost import CostModel
from ...pipelines import DEFAULT_MAX_DEPTH
from ...rewriting.base import Pass
from . import report
from .dataflow import nodes_of
from .default_policy import SharedRows
from .partition import Limits, Partition
from .policy import policy_named
from .rewrite import wrap_groups


@dataclass(frozen=True)
class FuseOps(Pass):
    """Group the operations that are to be one kernel, and change nothing else.

    Every computing operation ends up in a `graph.fusion`, even alone. Existing groups stay.

        %e = graph.exp %x : tensor<8xf32>
        %y = graph.neg %e : tensor<8xf32>

    becomes

        %y = graph.fusion -> tensor<8xf32> {
          %e = graph.exp %x : tensor<8xf32>
          %y_1 = graph.neg %e : tensor<8xf32>
          graph.yield %y_1
        }
    """

    name = "fuse-ops"

    max_depth: int = DEFAULT_MAX_DEPTH
    """The most operations in a group, each counted once. Constants do not count."""
    max_args: int | None = None
    """The most tensors that a group of several operations reads from outside."""
    policy: str = SharedRows.name
    """Who decides: shared-rows, post-dominator, or a plug-in's policy."""
    remarks: bool = False
    """Say on standard error why each unfused edge is so."""
    print_kernels: bool = False
    """List each group's operations and the bytes that it moves, on standard error."""

    def __post_init__(self) -> None:
        _check_limit("max-depth", self.max_depth)
        if self.max_args is not None:
            _check_limit("max-args", self.max_args)

    def run(self, module: ModuleOp) -> None:
        for block, partition in self.decisions(module):
            if self.remarks:
                report.unfused_edges(partition)
            wrap_groups(block, partition)
            if self.print_kernels:
                report.kernels(block)

    def decisions(self, module: ModuleOp) -> Iterator[tuple[Block, Partition]]:
        """The groups of each block. Deciding them changes nothing."""
        policy, costs = policy_named(self.policy), CostModel.of(module)
        for block in [each for function in functions(module) for each in _blocks(function)]:
            partition = Partition(nodes_of(block), Limits(self.max_depth, self.max_args), costs)
            policy.decide(partition)
            yield block, partition


def _blocks(op: Operation) -> Iterator[Block]:
    """The body of a function, and those of the control flow inside it."""
    for region in op.regions:
        for block in region.blocks:
            yield block
            for inner in block.ops:
                if inner.regions and not isinstance(inner, FusionOp):
                    yield from _blocks(inner)


def _check_limit(option: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise BrazeError(f"{option} must be a whole number of at least 1, not {value!r}")
