"""A complex tensor, as a pair of real ones. The IR has no complex type."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ...dialects.graph import Tensor
from ..common.movement import stacked, unstacked


@dataclass(frozen=True, eq=False)
class Complex:
    real: Tensor
    imag: Tensor

    @staticmethod
    def of(parts: Tensor) -> Complex:
        """From a tensor whose last axis has the two parts."""
        return Complex(*unstacked(parts, parts.rank - 1))

    def stacked(self) -> Tensor:
        return stacked(self.real.builder, [self.real, self.imag], -1)

    def map(self, function: Callable[[Tensor], Tensor]) -> Complex:
        return Complex(function(self.real), function(self.imag))


def has_complex(tree: Any) -> bool:
    """Among a node's arguments, or its examples."""
    return any(
        each.is_complex() if torch.is_tensor(each) else isinstance(each, Complex | complex)
        for each in pytree.tree_leaves(tree)
    )
