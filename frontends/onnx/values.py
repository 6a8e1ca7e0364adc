"""What a name in a graph can stand for. Only tensors reach the IR."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Tensor


@dataclass(frozen=True, eq=False)
class TensorList:
    """An ONNX sequence whose length is known while compiling."""

    dtype: DType
    items: tuple[Tensor, ...]


class EmptyOptional:
    """An ONNX optional that holds nothing. One that holds a value is that value."""


@dataclass(frozen=True, eq=False)
class NarrowTensor:
    """Stored integers of 2 or 4 bits, which the IR holds as bytes."""

    code: int
    """ONNX's number for the element type."""
    widened: Tensor
    packed: Tensor | None = None
    """The bytes as they are stored, unless the elements have been moved since."""


Value: TypeAlias = Tensor | TensorList | EmptyOptional | NarrowTensor


def kind_of(value: Value) -> str:
    """As ONNX's type constraints spell it."""
    if isinstance(value, Tensor | NarrowTensor):
        return "tensor"
    return "seq" if isinstance(value, TensorList) else "optional"


def described(value: Value | None) -> str:
    if isinstance(value, Tensor):
        return "a tensor"
    if isinstance(value, NarrowTensor):
        return "packed integers"
    return "a sequence" if isinstance(value, TensorList) else "empty"
