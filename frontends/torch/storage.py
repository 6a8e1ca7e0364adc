"""Where the elements of a tensor lie in PyTorch's memory, which `as_strided` addresses.

Our tensors are values without a layout. But `x.T[1:].as_strided(...)` can read any element of `x`,
by its place in memory. So the views are followed back to the tensor that owns the memory, and the
layout that PyTorch inferred for that one says which of its elements lies at each place.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.fx.node import map_arg

from ...dialects.core.sizes.expr import Shape, Size
from .sizes import Symbols

ADDRESSING = ("as_strided", "as_strided_copy", "as_strided_scatter")
"""Their converters get the owner of the first operand's memory in its place."""


class Layout(NamedTuple):
    """Element `i` lies at `offset + sum(i * strides)`."""

    shape: Shape
    strides: Shape
    offset: Size


class Storage(NamedTuple):
    """The layouts count from the owner's first element."""

    owner: Layout
    view: Layout
    start: Size | None
    """Where that element lies, unless only a call tells."""


def storage_of(node: Node, symbols: Symbols) -> tuple[Node, Storage]:
    """The node that owns the memory of this one's result, and the layouts of both."""

    def layout(example: torch.Tensor, offset: Any) -> Layout:
        shape, strides = (
            tuple(map(symbols.size, each)) for each in (example.shape, example.stride())
        )
        return Layout(shape, strides, symbols.size(offset))

    owner, moved = node, 0
    while (step := _viewed(owner)) is not None:
        owner, moved = step[0], moved + step[1]
    whole, part = owner.meta["val"], node.meta["val"]
    start = None if symbols.unknown(offset := whole.storage_offset()) else symbols.size(offset)
    return owner, Storage(layout(whole, 0), layout(part, moved), start)


def _viewed(node: Node) -> tuple[Node, Any] | None:
    """The node that this one is a view of, and how much further on it starts.

    The operator is run again on the examples. A schema does not tell whether `reshape` copies, and
    the examples of a saved program no longer share their memory.
    """
    call = node.all_input_nodes[0] if node.target is operator.getitem else node
    if not isinstance(call.target, OpOverload) or call.target._schema.is_mutable or not call.args:
        return None
    examples: Any = map_arg((call.args, call.kwargs), lambda each: each.meta.get("val"))
    if not isinstance(source := call.args[0], Node):
        return None
    if not isinstance(given := examples[0][0], FakeTensor):
        return None
    with given.fake_mode, enable_python_dispatcher():
        result = call.target(*examples[0], **examples[1])
    result = result if call is node else result[node.args[1]]
    if result.dtype != given.dtype or result.untyped_storage() is not given.untyped_storage():
        return None
    return source, result.storage_offset() - given.storage_offset()
