"""Operators that write in place.

Most, such as `x += y` on an intermediate, can simply be read as `x + y`. Only a program with
others goes through PyTorch's functionalization, which traces it all again and takes seconds.
"""

from __future__ import annotations

import copy
import operator
import warnings
from collections.abc import Container
from typing import Any

import torch
from torch._export.utils import _get_decomp_for_cia
from torch._ops import HigherOrderOperator, OpOverload
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from ...errors import BrazeError
from .blocks import plain_block, statements
from .table import converter_of, is_among

_aten: Any = torch.ops.aten

# Operators that return views without saying so, and their twins that say so.
_DECLARED_VIEWS = {
    _aten.unsafe_chunk.default: _aten.chunk.default,
    _aten.unsafe_split.Tensor: _aten.split.Tensor,
    _aten.unsafe_split_with_sizes.default: _aten.split_with_sizes.default,
}

_BOX_UPDATES = (_aten.select_scatter.default, _aten.slice_scatter.default)

# A composite operator may return its own argument whatever its schema says, as `dropout` does.
# These are known never to.
_MAKE_NEW_TENSORS = {
    "linear", "matmul", "conv1d", "conv2d", "conv3d", "batch_norm", "layer_norm", "group_norm",
}  # fmt: skip


def functionalized(program: ExportedProgram) -> ExportedProgram:
    """A program that `is_functional`. It also loses its blocks of autocast."""
    if _needs_no_trace(program.graph, set(program.graph_signature.inputs_to_buffers)):
        return program
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about its own code
            return _functionalize(program)
    except Exception as error:
        raise BrazeError(f"PyTorch cannot remove the program's writes in place: {error}") from error


def _needs_no_trace(graph: Graph, buffers: Container[str] = ()) -> bool:
    if any(map(_updates_statistics, graph.nodes)):
        return False
    for node, *_ in statements(graph):  # and so not those within a `vmap`
        is_block = isinstance(node.target, HigherOrderOperator)
        if is_block and not ((block := plain_block(node)) and _needs_no_trace(block.module.graph)):
            return False
    return is_functional(graph, buffers)


def _updates_statistics(node: Node) -> bool:
    """These norms write to their running statistics in training, and their schemas do not say."""
    if not is_among(node.target, ("batch_norm", "native_batch_norm", "instance_norm")):
        return False
    return node.args[3] is not None and bool(node.args[5])


def _functionalize(program: ExportedProgram) -> ExportedProgram:
    """Run PyTorch's functionalization, which trusts each schema to say what is a view.

    So the operators that hide a view are replaced first. Any composite one may, as `einsum` does.
    Those outside the table are decomposed now, as they would be later anyway.
    """
    module, table = copy.deepcopy(program.graph_module), dict[Any, Any]()
    for new, old in zip(module.graph.nodes, program.graph.nodes, strict=True):
        new.name = old.name  # a copy renames `input`, which the signature then misses
    for part in [each for each in module.modules() if isinstance(each, GraphModule)]:
        for node in part.graph.nodes:
            node.target = target = _DECLARED_VIEWS.get(node.target, node.target)
            if target is _aten.dropout.default and not all(node.args[1:]):  # it drops nothing
                node.target, node.args = _aten.alias.default, node.args[:1]
            elif _is_composite(target) and (not converter_of(target) or _updates_statistics(node)):
                table[target] = _get_decomp_for_cia(target)
        part.recompile()
    return program._update(module, program.graph_signature).run_decompositions(table)


def _is_composite(target: Any) -> bool:
    return isinstance(target, OpOverload) and target._can_decompose()


def is_functional(graph: Graph, buffers: Container[str] = ()) -> bool:
    """Whether each operator means the same as its `out_of_place` form.

    A write to one of the inputs named in `buffers` is allowed, since `last_write` finds it.
    """
    return all(_writes_unseen(node, buffers) for node in graph.nodes if writes(node.target))


def last_write(node: Node) -> Node:
    """In a functional graph, the node with the final value of this one's tensor."""
    while writers := [x for x in node.users if writes(x.target) and x.args[0] is node]:
        (node,) = writers
    return node


def is_updated_again(node: Node) -> bool:
    """Whether `y[...] = ...` is applied to its result."""
    return any(user.target in _BOX_UPDATES and user.args[0] is node for user in node.users)


def out_of_place(target: Any) -> Any:
    """`aten.add.Tensor` for `aten.add_.Tensor`. An operator with no such twin is returned as is."""
    if not writes(target) or target.namespace != "aten":
        return target
    twins = getattr(_aten, target.overloadpacket.__name__.removesuffix("_"), None)
    twin = getattr(twins, target._overloadname, target)
    return twin if _argument_names(twin) == _argument_names(target) else target


def type_before_write(node: Node) -> torch.dtype | None:
    """What `x += y` computes in, if that may be wider than `x`: the type of `x + y`."""
    target: Any = node.target
    if not writes(target) or torch.Tag.pointwise not in (twin := out_of_place(target)).tags:
        return None
    args, kwargs = map_arg((node.args, node.kwargs), lambda each: each.meta.get("val"))
    tensors: list[Any] = [each for each in (*args, *kwargs.values()) if torch.is_tensor(each)]
    if len({each.dtype for each in tensors}) < 2:
        return None
    with tensors[0].fake_mode:
        return twin(*args, **kwargs).dtype


def _argument_names(target: OpOverload) -> list[str]:
    return [argument.name for argument in target._schema.arguments]


def writes(target: Any) -> bool:
    return isinstance(target, OpOverload) and target._schema.is_mutable


def _writes_unseen(node: Node, buffers: Container[str]) -> bool:
    """Whether nothing can see this node's write, except through the node's own result."""
    target: Any = node.target
    if writes(out_of_place(target)) or not isinstance(written := node.args[0], Node):
        return False
    others = [user for user in written.users if user is not node]
    is_last_reader = all(user < node and _makes_new_tensor(user) for user in others)
    is_state = written.name in buffers and torch.Tag.inplace_view not in target.tags
    return is_last_reader and (_makes_new_tensor(written) or writes(written.target) or is_state)


def _makes_new_tensor(node: Node) -> bool:
    if node.target is operator.getitem:
        node = node.all_input_nodes[0]
    if not isinstance(target := node.target, OpOverload):
        return False
    name = target.overloadpacket.__name__
    if _is_composite(target) or "unsafe" in name:
        return name in _MAKE_NEW_TENSORS
    return all(result.alias_info is None for result in target._schema.returns)
