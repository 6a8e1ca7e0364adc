"""Sequences and optionals. They exist only while importing, so their lengths must be known then."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import TensorProto, TypeProto

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....dialects.graph.base import replaced
from .....dialects.graph.folding import known_value
from .....errors import BrazeError, OpenSizeError
from ....common.builder import checked_axis
from ....common.movement import stacked
from ...builder import NodeBuilder
from ...limits import MAX_SEQUENCE_LENGTH
from ...table import operator
from ...tensors import dtype_of
from ...values import EmptyOptional, TensorList, Value


@operator("SequenceEmpty")
def sequence_empty(b: NodeBuilder, *, dtype: int = TensorProto.FLOAT) -> TensorList:
    return TensorList(dtype_of(dtype), ())


@operator("SequenceConstruct")
def sequence_construct(b: NodeBuilder, *items: Tensor) -> TensorList:
    return _sequence(items[0].dtype, items)


@operator("SequenceInsert")
def sequence_insert(
    b: NodeBuilder, sequence: TensorList, item: Tensor, position: Tensor | None = None
) -> TensorList:
    items = sequence.items
    place = len(items) if position is None else _place(b, position, len(items), len(items))
    return _sequence(sequence.dtype, (*items[:place], item, *items[place:]))


@operator("SequenceErase")
def sequence_erase(
    b: NodeBuilder, sequence: TensorList, position: Tensor | None = None
) -> TensorList:
    length = len(sequence.items)
    place = _place(b, b.sizes([-1]) if position is None else position, length, length - 1)
    return TensorList(sequence.dtype, replaced(sequence.items, place))


@operator("SequenceAt")
def sequence_at(b: NodeBuilder, sequence: TensorList, position: Tensor) -> Tensor:
    items = sequence.items
    if known_value(position.value) is None and len({item.shape for item in items}) == 1:
        return b.gather(stacked(b, items), b.reshape(position, ()))
    return items[_place(b, position, len(items), len(items) - 1)]


@operator("SequenceLength")
def sequence_length(b: NodeBuilder, sequence: TensorList) -> Tensor:
    return b.sizes([len(sequence.items)], ())


@operator("SplitToSequence")
def split_to_sequence(
    b: NodeBuilder, x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int
) -> TensorList:
    """Limits: the number of pieces cannot depend on an open size."""
    axis = checked_axis(axis, x.rank)
    if split is not None and split.rank:
        sizes = b.extents(split)
    else:
        sizes = _even_pieces(x.shape[axis], 1 if split is None else b.size_list(split)[0])
    _check_length(len(sizes))
    x = b.conform(x, replaced(x.shape, axis, expr.total(sizes)))
    pieces = b.split(x, sizes, axis) if sizes or x.shape[axis] else []
    if split is None and not keepdims:
        pieces = [b.reshape(piece, replaced(x.shape, axis)) for piece in pieces]
    return _sequence(x.dtype, pieces)


@operator("ConcatFromSequence")
def concat_from_sequence(
    b: NodeBuilder, sequence: TensorList, *, axis: int, new_axis: int
) -> Tensor:
    if not sequence.items:
        raise BrazeError("the sequence is empty")
    return stacked(b, sequence.items, axis) if new_axis else b.concat(sequence.items, axis)


@operator("Optional")
def optional(b: NodeBuilder, value: Value | None = None, *, type: TypeProto | None = None) -> Value:
    return EmptyOptional() if value is None else value


@operator("OptionalHasElement")
def optional_has_element(b: NodeBuilder, value: Value | None = None) -> Tensor:
    return b.constant(isinstance(value, Tensor | TensorList))


@operator("OptionalGetElement")
def optional_get_element(b: NodeBuilder, value: Value) -> Value:
    if isinstance(value, EmptyOptional):
        raise BrazeError("the optional is empty")
    return value


def _sequence(dtype: DType, items: Sequence[Tensor]) -> TensorList:
    _check_length(len(items))
    if others := [item.dtype for item in items if item.dtype is not dtype]:
        raise BrazeError(f"a sequence of {dtype} cannot hold {others[0]}")
    return TensorList(dtype, tuple(items))


def _check_length(length: int) -> None:
    if length > MAX_SEQUENCE_LENGTH:
        raise BrazeError(
            f"a sequence holds at most {MAX_SEQUENCE_LENGTH:,} tensors, not {length:,}"
        )


def _place(b: NodeBuilder, position: Tensor, length: int, last: int) -> int:
    (place,) = b.int_list(b.reshape(position, ()))
    if not -length <= place <= last:
        raise BrazeError(f"a sequence of {length} tensors has no position {place}")
    return place + length if place < 0 else place


def _even_pieces(total: Size, piece: Size) -> list[Size]:
    if not isinstance(total, int) or not isinstance(piece, int):
        raise OpenSizeError(f"the number of pieces depends on {total}")
    if piece < 1:
        raise BrazeError(f"a piece cannot have the size {piece}")
    _check_length(-(-total // piece))
    return [min(piece, total - start) for start in range(0, total, piece)]
