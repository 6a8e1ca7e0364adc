"""The blocks of an exported program: `with torch.no_grad()` and the like, and `vmap`.

Tracing the whole program again would remove them, but takes a second for each layer of a language
model. So a block that changes no value is imported in its place, and a `vmap` is traced alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torch._functorch.predispatch import lazy_load_decompositions
from torch.fx import Graph, GraphModule, Node

from .table import name_of

_VMAP_DEPTHS = {"python._vmap_increment_nesting": 1, "python._vmap_decrement_nesting": -1}


class Block(NamedTuple):
    module: GraphModule
    operands: Sequence[Any]


def plain_block(node: Node) -> Block | None:
    """The block that the node runs, if it only switches gradients, or switches autocast off."""
    match name_of(node.target), node.args:
        case ("higher_order.wrap_with_set_grad_enabled", (_, Node() as graph, *operands)) | (
            "higher_order.wrap_with_autocast",
            (_, _, False, _, Node() as graph, *operands),
        ):
            return Block(getattr(node.graph.owning_module, str(graph.target)), operands)
        case _:
            return None


def statements(graph: Graph) -> Iterator[list[Node]]:
    """Each node alone, but those of an outermost `vmap` together."""
    run, depth = list[Node](), 0
    for node in graph.nodes:
        if name_of(node.target) == "python.lazy_load_decompositions" and not depth:
            continue  # it only loads rules for `vmap`, and `outlined` sees to that
        run.append(node)
        if (depth := depth + _VMAP_DEPTHS.get(name_of(node.target), 0)) == 0:
            yield run
            run = []


def outlined(nodes: Sequence[Node]) -> tuple[Block, list[Node]]:
    """The nodes as a block, and those of them that it returns."""
    lazy_load_decompositions()
    graph, copies, operands = Graph(), dict[Node, Node](), list[Node]()
    for node in dict.fromkeys(x for each in nodes for x in each.all_input_nodes):
        if node.op != "get_attr" and node not in nodes:
            copies[node] = graph.placeholder(node.name)
            operands.append(node)
        elif node not in nodes:
            copies[node] = graph.node_copy(node)
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    results = [node for node in nodes if not node.users.keys() <= set(nodes)]
    graph.output([copies[node] for node in results])
    root: Any = nodes[0].graph.owning_module
    return Block(GraphModule(root, graph), operands), results
