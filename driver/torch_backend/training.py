"""What a forward graph saves for its backward graph, and in which layout."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

_aten: Any = torch.ops.aten
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def partition(
    joint: GraphModule, inputs: Sequence[Any], **about: Any
) -> tuple[GraphModule, GraphModule]:
    """PyTorch's minimum cut saves as few bytes as it can, and recomputes what fuses anyway."""
    with config.patch(recompute_views=True):
        forward, backward = min_cut_rematerialization_partition(joint, inputs, **about)
    if forward.graph.find_nodes(op="call_function", target=_aten.convolution.default):
        _save_channels_last(forward, backward, about["num_fwd_outputs"])
    return forward, backward


@contextmanager
def lstm_by_steps() -> Iterator[None]:
    """PyTorch otherwise traces an LSTM into oneDNN's operator, whose gradient only oneDNN has."""
    was_enabled = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(was_enabled)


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
