"""One block as a graph of nodes and edges, which is what a policy looks at."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from ....dialects.core.operation import used_values
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.open_sizes import mentioned_sizes
from ....dialects.core.types.values import spec_of
from ....dialects.graph import (
    ConstantOp,
    GlobalOp,
    GraphOp,
    Primitive,
    SetGlobalOp,
    StopFusionOp,
    UpdateSliceOp,
)
from ....dialects.graph.sizing import settled_sizes
from ....errors import BrazeError
from .access import Behaviour, Read, study


@dataclass(eq=False, slots=True)
class Node:
    """An operation. It has an `access` if it can share a group, which only primitives can."""

    op: Operation
    position: int
    access: Behaviour | None
    inputs: list[Edge] = field(default_factory=list, repr=False)
    outputs: list[Edge] = field(default_factory=list, repr=False)
    after: list[Node] = field(default_factory=list, repr=False)
    """Those that define or check a size that it mentions."""

    @property
    def computes(self) -> bool:
        """Whether it belongs in a group, if only alone."""
        idle = ConstantOp | StopFusionOp | UpdateSliceOp
        return isinstance(self.op, GraphOp) and not isinstance(self.op, idle)


@dataclass(eq=False, slots=True)
class Edge:
    """One use of a value. Arguments, constants and weights have no producer."""

    value: SSAValue
    producer: Node | None
    consumer: Node
    operand: int

    @property
    def read(self) -> Read:
        """How the first result of the consumer, a primitive, reads the value."""
        if not self.consumer.access:
            name = self.consumer.op.name
            raise BrazeError(f"an edge into {name} has no read: its consumer.access is None")
        return self.consumer.access.reads[0][self.operand]


def nodes_of(block: Block) -> list[Node]:
    """A node for each operation, in order."""
    nodes: list[Node] = []
    producers: dict[SSAValue, Node] = {}
    setters: dict[str, Node] = {}
    settlers: dict[str, Node] = {}
    accesses: dict[Hashable, Behaviour] = {}
    for position, op in enumerate(block.ops):
        node = Node(op, position, _access(op, accesses) if isinstance(op, Primitive) else None)
        nodes.append(node)
        for value in used_values(op):
            _connect(value, producers.get(value), node)
        if settlers:
            node.after += [settlers[name] for name in sorted(mentioned_sizes(op) & settlers.keys())]
        settlers.update(dict.fromkeys(settled_sizes(op), node))
        if isinstance(op, SetGlobalOp):
            setters[op.symbol.data] = node
        elif isinstance(op, GlobalOp) and op.symbol.data in setters:
            _connect(op.result, setters[op.symbol.data], node)
        if node.inputs or not isinstance(op, ConstantOp | GlobalOp):
            for result in op.results:
                producers[result] = node
    return nodes


def arguments_of(nodes: Collection[Node]) -> list[SSAValue]:
    """The tensors that a group of these nodes would read from memory."""
    inside = set(nodes)
    read = (edge.value for node in nodes for edge in node.inputs if edge.producer not in inside)
    return [value for value in dict.fromkeys(read) if is_stored(value)]


def results_of(nodes: Collection[Node]) -> list[SSAValue]:
    """The tensors that a group of these nodes would write to memory."""
    inside = set(nodes)
    used = {edge.value for node in nodes for edge in node.outputs if edge.consumer not in inside}
    return [result for node in nodes for result in node.op.results if result in used]


def bytes_of(values: Iterable[SSAValue]) -> expr.Size:
    return expr.total([spec_of(value).nbytes for value in values])


def is_stored(value: SSAValue) -> bool:
    """A constant with one element becomes part of the code instead."""
    return not (isinstance(value.owner, ConstantOp) and value.owner.is_splat)


def _connect(value: SSAValue, producer: Node | None, consumer: Node) -> None:
    edge = Edge(value, producer, consumer, len(consumer.inputs))
    consumer.inputs.append(edge)
    if producer:
        producer.outputs.append(edge)


def _access(op: Primitive, known: dict[Hashable, Behaviour]) -> Behaviour:
    key = (type(op), *op.properties.items(), *map(spec_of, op.operands), *map(spec_of, op.results))
    if (access := known.get(key)) is None:
        access = known[key] = study(op)
    return access
