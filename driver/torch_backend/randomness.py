"""Random numbers come from PyTorch's generator, so that they are the ones that eager mode draws.

Most random operators take a tensor only for its shape. Once they no longer read it, all of a
graph's numbers can be drawn before its compiled code starts, and that code stays in one piece.
"""

from __future__ import annotations

import operator
from itertools import dropwhile
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import TracingContext
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from ...frontends.torch.captured import memory_order
from ...frontends.torch.table import converter_of, name_of

_aten: Any = torch.ops.aten

_READ_ONLY_A_SHAPE = {
    "rand_like", "randn_like", "randint_like", "uniform", "normal_functional", "exponential",
    "cauchy", "geometric", "log_normal", "random",
}  # fmt: skip
# A checkpoint repeats its draws through these.
_REPLAYING = (
    "higher_order.run_and_save_rng_state",
    "higher_order.run_with_rng_state",
    "higher_order.graphsafe_run_with_rng_state",
)


def is_draw(node: Node) -> bool:
    if node.target in (_blank, _dropout_mask) or name_of(node.target) in _REPLAYING:
        return True
    is_seeded = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    # Attention has the tag too, for its dropout.
    return is_seeded and not converter_of(node.target)


def describe_replays(graph: Graph) -> None:
    """PyTorch's partitioner makes these nodes without the examples that give their types."""
    for node in graph.nodes:
        if name_of(node.target) in _REPLAYING[1:] and "val" not in node.meta:
            examples: Any = map_arg((node.args, node.kwargs), lambda each: each.meta.get("val"))
            draw, *args = dropwhile(lambda each: not isinstance(each, OpOverload), examples[0])
            kwargs = {name: each for name, each in examples[1].items() if name != "rng_state"}
            mode: Any = TracingContext.get().fake_mode
            with mode, enable_python_dispatcher():
                node.meta["val"] = draw(*args, **kwargs)


def separate_draws(graph: Graph) -> None:
    for node in [each for each in graph.nodes if isinstance(each.target, OpOverload)]:
        name = name_of(node.target)
        with graph.inserting_before(node):
            if name == "aten.native_dropout.default" and node.args[2] is not False:
                _separate_dropout(node)
            elif name == "aten.bernoulli.p" or name.split(".")[1] in _READ_ONLY_A_SHAPE:
                node.update_arg(0, _blank_like(node.all_input_nodes[0]))


def _separate_dropout(node: Node) -> None:
    x, probability, _ = node.args
    assert isinstance(x, Node) and isinstance(probability, int | float)
    graph, scale = node.graph, 0.0 if probability == 1 else 1 / (1 - probability)
    mask = graph.call_function(_dropout_mask, (_blank_like(x), probability))
    # The operator for the gradient is just what is needed: `x * mask * scale`.
    kept = graph.call_function(_aten.native_dropout_backward.default, (x, mask, scale))
    for result, example in zip((kept, mask), node.meta["val"], strict=True):
        result.meta = node.meta | {"val": example}
    for user in list(node.users):
        assert user.target is operator.getitem
        user.replace_all_uses_with(mask if user.args[1] else kept)
        graph.erase_node(user)
    graph.erase_node(node)


def _blank_like(x: Node) -> Node:
    example, shape = x.meta["val"], list[Any]()
    for axis, size in enumerate(example.shape):
        shape.append(
            size if type(size) is int else x.graph.call_function(_aten.size.int, (x, axis))
        )
        if isinstance(shape[-1], Node):
            shape[-1].meta["val"] = size
    arguments = shape, memory_order(example), example.dtype, example.device
    blank = x.graph.call_function(_blank, arguments)
    blank.meta["val"] = example
    return blank


def _blank(
    shape: list[int], order: list[int], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    return torch.empty_permuted(shape, order, dtype=dtype, device=device)


def _dropout_mask(blank: torch.Tensor, probability: float) -> torch.Tensor:
    if probability in (0, 1):  # Eager mode draws nothing then.
        return torch.full_like(blank, probability == 0, dtype=torch.bool)
    if blank.is_cuda:  # There, dropout has a kernel with a sequence of numbers of its own.
        return torch.native_dropout(blank, probability, True)[1]
    return torch.empty_like(blank, dtype=torch.bool).bernoulli_(1 - probability)
