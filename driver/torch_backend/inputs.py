"""What only dynamo's graph tells of the inputs: where in the user's program each comes from."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import TensorProperty, TensorPropertySource
from torch._functorch._aot_autograd.descriptors import PlainAOTInput
from torch.fx import Graph, Node

from ...frontends.torch.mutation import writes


def guard_offsets(graph: Graph) -> None:
    """`as_strided` counts from the start of the storage, and dynamo does not guard the offset."""
    if not any(map(_has_offset, graph.nodes)):
        return
    for node in graph.find_nodes(op="placeholder"):
        example, source = node.meta.get("example_value"), getattr(node, "_dynamo_source", None)
        if source and isinstance(example, torch.Tensor) and type(example.storage_offset()) is int:
            offset = TensorPropertySource(source, TensorProperty.STORAGE_OFFSET)
            install_guard(offset.make_guard(GuardBuilder.EQUALS_MATCH))


def _has_offset(node: Node) -> bool:
    return "as_strided" in str(node.target) and len(node.args) + len(node.kwargs) > 3


def parameters(graph: Graph, examples: Sequence[Any]) -> dict[int, bool]:
    """The places of the parameters and buffers, and whether each requires a gradient.

    PyTorch's own list of static inputs is longer: it has a static key-value cache too.
    """
    sources = [getattr(node, "_dynamo_source", None) for node in graph.find_nodes(op="placeholder")]
    return {
        place: example.requires_grad
        for place, (source, example) in enumerate(zip(sources, examples, strict=False))
        if isinstance(example, torch.nn.Parameter)
        or (isinstance(example, torch.Tensor) and source and "._buffers[" in source.name)
    }


def unwritten(graph: Graph, places: Collection[int]) -> set[Node]:
    """The inputs at these places of dynamo's graph, if AOTAutograd's graph only reads them."""
    written = {node.args[0] for node in graph.nodes if writes(node.target)}
    return {
        node
        for node in graph.find_nodes(op="placeholder")
        if isinstance(origin := node.meta.get("desc"), PlainAOTInput) and origin.idx in places
    } - written
