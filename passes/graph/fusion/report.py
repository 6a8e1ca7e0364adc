"""What `--remarks` and `--print-kernels` say."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import NameLoc
from xdsl.ir import Block, Operation

from ....dialects.core.locations import describe, first_place
from ....dialects.graph import FusionOp, StopFusionOp
from ...rewriting.reporting import remark
from .dataflow import Edge, Node, arguments_of, bytes_of, nodes_of
from .partition import Partition


def separations(partition: Partition) -> Iterator[tuple[Operation, Operation, str]]:
    """Each producer and consumer that are in different groups, and the reason."""
    for consumer in filter(_is_reported, partition.nodes):
        for producer, edge in {edge.producer: edge for edge in consumer.inputs}.items():
            if not producer or not _is_reported(producer):
                continue
            if partition.group_of(producer) is not partition.group_of(consumer):
                yield producer.op, consumer.op, _reason(partition, producer, edge)


def unfused_edges(partition: Partition) -> None:
    for producer, consumer, reason in separations(partition):
        remark(consumer, f"{_label(producer)} is not fused into {_label(consumer)}: {reason}")


def kernels(block: Block) -> None:
    """A remark for each `graph.fusion`, with its operations and the bytes that it moves."""
    for fusion in block.ops:
        if isinstance(fusion, FusionOp):
            nodes = [node for node in nodes_of(fusion.block) if node.computes]
            names = ", ".join(node.op.name.removeprefix("graph.") for node in nodes)
            if all(node.access and node.access.is_reshape for node in nodes):
                remark(fusion, f"view of {names}: moves nothing")
            else:
                read, written = bytes_of(arguments_of(nodes)), bytes_of(fusion.results)
                remark(fusion, f"kernel of {names}: reads {read} bytes, writes {written}")


def _is_reported(node: Node) -> bool:
    return node.computes or isinstance(node.op, FusionOp | StopFusionOp)


def _reason(partition: Partition, producer: Node, edge: Edge) -> str:
    for op in (producer.op, edge.consumer.op):
        if isinstance(op, StopFusionOp):
            return f"{op.options.get('by', 'the source')} placed this barrier"
    recorded = partition.reasons.get(edge) if producer.access and edge.consumer.access else None
    return recorded or partition.obstacle(producer, edge.consumer) or "the policy keeps them apart"


def _label(op: Operation) -> str:
    name = op.results[0].name_hint if op.results else None
    label = f"{op.name} %{name}" if name else op.name
    place = first_place(op.location)
    return f"{label} ({describe(place)})" if isinstance(place, NameLoc) else label
