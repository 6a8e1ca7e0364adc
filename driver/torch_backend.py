"""`torch.compile(module, backend="braze")`, for inference. PyTorch finds it by an entry point.

Parameters are passed to the compiled code at every call, like any other input. Nothing tells us
reliably when one changes: a write through `parameter.data` leaves no trace.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import torch
from torch.fx import GraphModule, Node

from ..dialects.core.types.literal import Array
from ..errors import BrazeError
from ..frontends.torch import array_of, tensor_of
from . import api

_OPTIONS = (
    "target", "threads", "fuse", "max_depth", "pipeline", "cache", "tuning", "precision", "weights",
)  # fmt: skip

# How many shapes of one graph stay compiled. Each holds its code and its scratch memory.
_SHAPES_KEPT = 64


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Sequence[Any]]:
    """The graph is compiled for each set of shapes, when it is first called with them."""
    options = options or {}
    if unknown := [name for name in options if name not in _OPTIONS] + ["mode"] * bool(mode):
        raise BrazeError(f"there is no option {unknown[0]!r}; Braze takes {', '.join(_OPTIONS)}")
    unwrapped = _unwrap_numbers(graph)

    @lru_cache(_SHAPES_KEPT, typed=True)
    def compiled_for(*kinds: Any) -> Callable[..., tuple[Any, ...]]:
        return _compile(graph, kinds, options)

    def run(*arguments: Any) -> Any:
        given = [each.item() if n in unwrapped else each for n, each in enumerate(arguments)]
        function = compiled_for(*map(_kind, given))
        tensors = [each for each in given if isinstance(each, torch.Tensor)]
        return _WithoutGradients.apply(function, *tensors)

    return run


def _unwrap_numbers(graph: GraphModule) -> set[int]:
    """Make the graph take numbers where it takes a tensor only for its `item()`; return where.

    That is how dynamo passes a float that may change, even one that is an option, as an epsilon is.
    """
    positions: set[int] = set()
    for position, argument in enumerate(graph.graph.find_nodes(op="placeholder")):
        users = list(argument.users)
        if users and all((user.op, user.target) == ("call_method", "item") for user in users):
            positions.add(position)
            for user in users:
                user.replace_all_uses_with(argument)
                graph.graph.erase_node(user)
    graph.recompile()
    return positions


class _TensorKind(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    """They decide whether `reshape` and `contiguous` give a view or a copy."""
    dtype: torch.dtype

    def example(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype)


def _kind(argument: Any) -> Any:
    """What compiled code depends on: a tensor's type, or a number's value."""
    is_tensor = isinstance(argument, torch.Tensor)
    return _TensorKind(argument.shape, argument.stride(), argument.dtype) if is_tensor else argument


def _compile(
    graph: GraphModule, kinds: Sequence[Any], options: Mapping[str, Any]
) -> Callable[..., tuple[Any, ...]]:
    examples = [kind.example() if isinstance(kind, _TensorKind) else kind for kind in kinds]
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            program = torch.export.export(graph, tuple(examples), strict=False)
            if torch.is_autocast_enabled("cpu"):  # an export leaves out the casts that it causes
                program = program.run_decompositions({})
    except Exception as error:
        raise BrazeError(f"PyTorch cannot export what dynamo captured: {error}") from error
    assert not program.state_dict, "dynamo passes parameters as arguments"
    model = api.compile(program, **options)
    names = [port.name for port in model.inputs]
    results: Any = program.graph.output_node().args[0]
    returned = [each.meta["val"] if isinstance(each, Node) else each for each in results]

    def function(*tensors: torch.Tensor) -> tuple[Any, ...]:
        arrays = iter(model.run(dict(zip(names, map(array_of, tensors), strict=True))))
        return tuple(None if each is None else _like(each, next(arrays)) for each in returned)

    return function


def _like(example: Any, array: Array) -> Any:
    """A result in the form of `example`: a number, or a tensor with the same order of strides.

    A later `view` may rely on that order.
    """
    if not isinstance(example, torch.Tensor):
        return array.item()
    result = tensor_of(array)
    if example.is_contiguous():
        return result
    return torch.empty_permuted(result.shape, example.dim_order(), dtype=result.dtype).copy_(result)


class _WithoutGradients(torch.autograd.Function):
    """Keeps the results in the autograd graph, so that a gradient is refused and not just lost."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], *tensors: torch.Tensor) -> Any:
        return function(*tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> NoReturn:
        raise BrazeError('backend="braze" is for inference, and cannot compute gradients')
