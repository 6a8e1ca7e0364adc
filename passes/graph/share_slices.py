"""Making groups equal that differ only in where they slice a tensor, as unrolled steps do.

Each such group gets a view of the run of elements that it reads, and slices that from its start:

                                                   %run = graph.view %x, offset = 40, strides = [1]
    graph.fusion {                                 graph.fusion {
      graph.slice %x, starts = [5, 0], ...    =>     graph.view %run, offset = 0, strides = [8, 1]
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import flatten
from ...dialects.core.sizes.expr import Shape, Size
from ...dialects.core.types.values import spec_of
from ...dialects.graph import Builder, ConstantOp, FusionOp, GlobalOp, ReshapeOp, SliceOp, ViewOp
from ...dialects.graph.movement import slice_slacks, span_of
from ..rewriting.kernels import storage_of
from ..rewriting.rules import replace

# Slices at fewer places than this make few kernels, and stay as they are.
_MIN_PLACES = 4


class _Read(NamedTuple):
    """A slice, as `graph.view` states it."""

    offset: Size
    strides: Shape
    shape: Shape


class _Slicing(NamedTuple):
    """All that one group reads of a tensor. The reads' offsets count from `first`."""

    group: FusionOp
    tensor: SSAValue
    slices: list[SliceOp]
    first: Size
    reads: list[_Read]


def share_slices(ops: Iterable[Operation]) -> None:
    alike: dict[object, list[_Slicing]] = defaultdict(list)
    for group in [op for op in ops if isinstance(op, FusionOp)]:
        for tensor, slices in _sliced(group).items():
            if found := _from_first(slices):
                alike[tensor.type, *found[1]].append(_Slicing(group, tensor, slices, *found))
    for members in alike.values():
        if len({member.first for member in members}) >= _MIN_PLACES:
            for member in members:
                _read_through_view(*member)


def _sliced(group: FusionOp) -> dict[SSAValue, list[SliceOp]]:
    """The outside tensors that a group reads only by slices. Weights are packed whole instead."""
    readers: dict[SSAValue, list[Operation]] = defaultdict(list)
    for op in group.block.ops:
        for operand in () if isinstance(op, ReshapeOp) else op.operands:
            readers[storage_of(operand)].append(op)
    return {
        tensor: slices
        for tensor, ops in readers.items()
        if len(slices := [op for op in ops if isinstance(op, SliceOp)]) == len(ops)
        and not group.is_ancestor(tensor.owner)
        and not isinstance(tensor.owner, ConstantOp | GlobalOp)
    }


def _from_first(slices: list[SliceOp]) -> tuple[Size, list[_Read]] | None:
    """Where the earliest slice starts, and each slice from there, if all are plainly in range."""
    reads: list[_Read] = []
    for op in slices:
        whole, starts, steps = spec_of(op.input).shape, op.starts.data, op.steps.data
        slacks = slice_slacks(whole, starts, steps, op.spec.shape)
        if min(steps, default=0) < 1 or 0 in op.spec.shape or op.spec.shape != slices[0].spec.shape:
            return None
        if expr.symbols(*starts) or not all(map(expr.is_nonnegative, slacks)):
            return None
        strides = tuple(a * b for a, b in zip(expr.strides(whole), steps, strict=True))
        reads.append(_Read(flatten(starts, whole), strides, op.spec.shape))
    first = min((read.offset for read in reads), key=expr.hint)
    reads = [read._replace(offset=read.offset - first) for read in reads]
    is_even = all(read.strides == reads[0].strides for read in reads)
    return (first, reads) if is_even and all(expr.is_nonnegative(r.offset) for r in reads) else None


def _read_through_view(
    group: FusionOp, tensor: SSAValue, slices: list[SliceOp], first: Size, reads: list[_Read]
) -> None:
    _, strides, shape = reads[0]
    # An empty tensor has no room for any offset.
    is_filled = expr.minimum(expr.product(shape), 1) if expr.symbols(*shape) else 1
    last = reduce(expr.maximum, [read.offset for read in reads])
    size = last * is_filled + span_of(shape, strides)
    b = Builder(group)
    run = b.build(ViewOp, b.tensor(tensor), offset=first * is_filled, strides=(1,), shape=(size,))
    for op, read in zip(slices, reads, strict=True):
        offset = read.offset * is_filled
        replace(
            op, [Builder(op).build(ViewOp, run, offset=offset, strides=strides, shape=shape).value]
        )
