"""Plain descriptions of values. They need no xDSL, so neither does running a compiled model."""

from __future__ import annotations

from typing import NamedTuple

from ..sizes import expr
from ..sizes.expr import Shape, Size
from .dtypes import DType


class Spec(NamedTuple):
    """A shape and an element type."""

    shape: Shape
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return expr.product(self.shape)

    @property
    def nbytes(self) -> Size:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Port(NamedTuple):
    """An input or an output of a model."""

    name: str
    spec: Spec
