"""A coarser graph for the default policy, in which a run of elementwise work is one stage."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from xdsl.ir import SSAValue

from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.types.values import is_tensor, spec_of
from ....dialects.graph import PadOp
from ....dialects.graph.folding import splat_value
from ....dialects.targets.target import GPU_VECTOR_BYTES
from .access import UNREAD, Kind, Read
from .dataflow import Node
from .partition import Group, Partition


@dataclass(eq=False)
class Stage:
    """Tensors of one size that are computed together, element by element."""

    position: int
    size: Size
    nbytes: Size
    kind: Kind = Kind.VIEW
    cost: int = 0
    reduced: Shape = ()
    is_store_map: bool = True
    pads_vectors: bool = False
    """Whether it only surrounds whole vectors with zeros, as a GPU's copies can for nothing."""
    sources: dict[Stage, list[Read]] = field(default_factory=dict, repr=False)
    readers: set[Stage | None] = field(default_factory=set, repr=False)
    """`None` stands for what no group can hold, such as the function's return."""

    @property
    def reduces(self) -> bool:
        return self.kind >= Kind.REDUCTION

    @cached_property
    def traits(self) -> Hashable:
        reads = [(source.size, source.nbytes, *reads) for source, reads in self.sources.items()]
        own = self.size, self.nbytes, self.kind, self.cost, self.reduced, self.is_store_map
        return *own, self.pads_vectors, len(self.readers), *reads


def outline_of(stages: list[Stage]) -> Hashable:
    """All that decides whether they are one kernel. It is equal for equal layers of a model."""
    numbers = {stage: at for at, stage in enumerate(sorted(stages, key=attrgetter("position")))}
    return tuple(
        (
            numbers[stage],
            stage.traits,
            *[numbers.setdefault(s, len(numbers)) for s in stage.sources],
        )
        for stage in stages
    )


def stages_of(partition: Partition) -> dict[Group, list[Stage]]:
    """The stages of groups that are single primitives, or whose edges are all in place."""
    holders: dict[SSAValue, Stage] = {}

    def holder(value: SSAValue) -> Stage:
        if value not in holders:
            spec = spec_of(value)
            holders[value] = Stage(len(holders), spec.size, spec.nbytes)
        return holders[value]

    stages: dict[Group, list[Stage]] = {}
    for group in partition.in_order():
        if not group.last.access:
            for edge in group.last.inputs:
                if is_tensor(edge.value):
                    holder(edge.value).readers.add(None)
            continue
        stages[group] = [holder(result) for result in group.last.op.results]
        for index, stage in enumerate(stages[group]):
            for node in group.nodes:
                holders[node.op.results[index]] = stage
            for node in group.nodes:
                _add_node(stage, node, index, [holder(edge.value) for edge in node.inputs])
    return stages


def _add_node(stage: Stage, node: Node, result: int, sources: list[Stage]) -> None:
    assert node.access
    stage.kind = max(stage.kind, node.access.kind)
    stage.cost += node.access.cost
    stage.reduced += node.access.reduced
    stage.is_store_map &= node.access.is_store_map
    if isinstance(op := node.op, PadOp) and op.spec.rank and splat_value(op.fill) == 0:
        width = spec_of(op.input).shape[-1] * op.spec.dtype.itemsize
        stage.pads_vectors = op.low.data[-1] == op.high.data[-1] == width % GPU_VECTOR_BYTES == 0
    for source, read in zip(sources, node.access.reads[result], strict=True):
        if source is not stage and read is not UNREAD:
            source.readers.add(stage)
            reads = stage.sources.setdefault(source, [])
            if read not in reads:
                reads.append(read)
