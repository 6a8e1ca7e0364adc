"""The builder that operators are written with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import torch

from ...dialects.core.sizes.expr import Expr, Shape
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.spec import Spec
from ...dialects.graph import Tensor
from ..common.builder import ImportBuilder
from .sizes import Condition
from .storage import Storage
from .tensors import TORCH_DTYPES, dtype_of

Value: TypeAlias = Tensor | Expr | float
"""What PyTorch takes as an operand: a tensor, an open size or a Python number."""


class AtenBuilder(ImportBuilder):
    """Knows the type that PyTorch inferred for the node, so no converter infers it again."""

    result: Spec
    """The type of the node being imported, or of its first result."""
    results: Sequence[Spec] = ()
    """The types of all its tensors."""
    storage: Storage
    """Where its first operand lies in memory, if it is an operator that addresses that."""
    is_updated_again = False
    """Whether a later node replaces a part of that result."""

    @property
    def shape(self) -> Shape:
        return self.result.shape

    @property
    def dtype(self) -> DType:
        return self.result.dtype

    def operand(self, value: Value | Condition, dtype: DType) -> Tensor:
        """As a tensor of that type. Integers wrap, as they do in PyTorch."""
        if isinstance(value, Expr):
            value = self.sizes([value], ())
        elif isinstance(value, Condition):
            value = self.sizes([value.slack], ()) >= 0
        elif not isinstance(value, Tensor):
            value = self.constant(value, DType.F64 if isinstance(value, float) else None)
        return self.cast(value, dtype)

    def promoted(self, *values: Value) -> list[Tensor]:
        """In the type that PyTorch computes the result in, which is f32 for a 16-bit float."""
        wide = DType.F32 if self.dtype.is_half else self.dtype
        return [self.operand(value, wide) for value in values]

    def comparable(self, left: Value, right: Value) -> list[Tensor]:
        """In their common type, which the result of a comparison does not tell."""
        dtype = dtype_of(torch.result_type(_stand_in(left), _stand_in(right)))
        return [self.rounded(self.operand(each, dtype)) for each in (left, right)]

    def axis(self, dim: int, x: Tensor) -> int:
        """Counted from the front. PyTorch has checked it."""
        return dim % max(x.rank, 1)

    def axes(self, dims: int | Sequence[int] | None, x: Tensor) -> list[int]:
        """A reduction's axes. Naming none means all. A scalar has none, whatever is named."""
        named = [dims] if isinstance(dims, int) else dims
        return [dim % x.rank for dim in named] if named and x.rank else list(range(x.rank))


def _stand_in(value: Value) -> torch.Tensor | float:
    if isinstance(value, Tensor):
        return torch.empty([0] * value.rank, dtype=TORCH_DTYPES[value.dtype], device="meta")
    return 0 if isinstance(value, Expr) else value
