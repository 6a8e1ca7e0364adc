"""The operations that work in any order of axes, and how to restate them in another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import Operation, SSAValue

from ....dialects import graph
from ....dialects.core.sizes.expr import Shape
from ....dialects.core.types.values import spec_of
from ....dialects.graph import Builder, GraphOp, Tensor
from ....dialects.graph.base import inverse

Perm: TypeAlias = tuple[int, ...]
T = TypeVar("T")

_PERMUTABLE = (
    *(graph.ElementwiseOp, graph.CastOp, graph.BroadcastOp, graph.PadOp, graph.PoolOp),
    *(graph.SliceOp, graph.SplitOp, graph.ConcatOp, graph.ReduceOp),
)
_OPTIONS_BY_AXIS = ("shape", "low", "high", "starts", "steps", "window", "strides", "dilations")


def is_permutable(op: Operation) -> bool:
    if isinstance(op, graph.GatherOp):
        return spec_of(op.operands[1]).rank == 1
    return isinstance(op, _PERMUTABLE)


def aligned_operands(op: GraphOp) -> Sequence[SSAValue]:
    """The leading operands, whose axes correspond to the result's."""
    return op.operands[:1] if isinstance(op, graph.PadOp | graph.GatherOp) else op.operands


def full_shape(op: GraphOp) -> Shape:
    """The first result's shape, with the axes that a reduction drops."""
    if not isinstance(op, graph.ReduceOp):
        return op.spec.shape
    sizes = enumerate(spec_of(op.input).shape)
    return tuple(1 if axis in op.axes.data else size for axis, size in sizes)


def restate(b: Builder, op: GraphOp, perm: Perm) -> list[Tensor]:
    """The results of `op`, computed from operands transposed by `perm` and transposed back."""
    operands = [b.tensor(value) for value in op.operands]
    for position, x in enumerate(operands[: len(aligned_operands(op))]):
        if x.spec.size != 1:
            operands[position] = transposed(b.reshape(x, with_rank(x.shape, len(perm))), perm)
    results = b.build_many(type(op), *operands, **_permuted_options(op.options, perm))
    return [
        b.reshape(transposed(new, inverse(perm)), spec_of(old).shape)
        for new, old in zip(results, op.results, strict=True)
    ]


def transposed(x: Tensor, perm: Perm) -> Tensor:
    """One transpose at most, and none if it would undo the one that made `x`."""
    b = x.builder
    if isinstance(source := x.value.owner, graph.TransposeOp):
        x, perm = b.tensor(source.input), permuted(source.perm.data, perm)
    x = b.reshape(x, with_rank(x.shape, len(perm)))
    return x if list(perm) == sorted(perm) else b.transpose(x, perm)


def permuted(values: Sequence[T], perm: Perm) -> tuple[T, ...]:
    return tuple(values[axis] for axis in perm)


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _permuted_options(options: dict[str, Any], perm: Perm) -> dict[str, Any]:
    changed = {name: permuted(options[name], perm) for name in _OPTIONS_BY_AXIS if name in options}
    if "axis" in options:
        return options | {"axis": perm.index(options["axis"])}
    if "axes" in options:
        return options | {"axes": tuple(sorted(map(perm.index, options["axes"]))), "keepdims": True}
    return options | changed
