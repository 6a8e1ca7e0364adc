"""What a forward graph saves for its backward graph, and in which layout."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node

from .randomness import describe_replays

_aten: Any = torch.ops.aten
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def differentiable_lstms(graph: Graph) -> AbstractContextManager[object]:
    """While this lasts, an LSTM is traced step by step. Only oneDNN has the gradient of its own."""
    is_trained = any(
        node.target is torch.lstm and node.meta["example_value"][0].requires_grad
        for node in graph.nodes
    )
    backends: Any = torch.backends
    return backends.mkldnn.flags(False, None, None, None) if is_trained else nullcontext()


def partition(
    joint: GraphModule, inputs: Sequence[Any], **about: Any
) -> tuple[GraphModule, GraphModule]:
    """PyTorch's minimum cut saves as few bytes as it can, and recomputes what fuses anyway."""
    with config.patch(recompute_views=True):
        forward, backward = min_cut_rematerialization_partition(joint, inputs, **about)
    for module in forward, backward:
        describe_replays(module.graph)
    if forward.graph.find_nodes(op="call_function", target=_aten.convolution.default):
        _save_channels_last(forward, backward, about["num_fwd_outputs"])
    return forward, backward


def _save_channels_last(forward: GraphModule, backward: GraphModule, first_saved: int) -> None:
    """That is how convolutions write and read them. To Braze, each `clone` here is no operation."""
    end = forward.graph.output_node()
    results: Any = end.args[0]
    results, received = list(results), {n.name: n for n in backward.graph.nodes}
    for place, saved in enumerate(results[first_saved:], first_saved):
        example, given = saved.meta.get("val"), received.get(saved.name)
        layout = _CHANNELS_LAST.get(getattr(example, "ndim", 0))
        if not layout or saved.op == "placeholder" or given is None or given.op != "placeholder":
            continue
        with example.fake_mode, example.fake_mode.shape_env.suppress_guards():
            relaid = example.clone(memory_format=layout)
        with forward.graph.inserting_before(end):
            results[place] = _clone(saved, relaid)
        with backward.graph.inserting_after(backward.graph.find_nodes(op="placeholder")[-1]):
            restored = _clone(given, example)
        given.replace_all_uses_with(restored, lambda user, restored=restored: user is not restored)
        given.meta["val"] = relaid
    end.args = (tuple(results),)


def _clone(x: Node, example: torch.Tensor) -> Node:
    """A compiled part gives each result the layout of its example."""
    clone = x.graph.call_function(_aten.clone.default, (x,))
    clone.meta["val"] = example
    return clone
