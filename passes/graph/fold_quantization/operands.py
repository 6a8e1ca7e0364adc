"""A dequantised tensor as its parts, and what is known of those while compiling."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ....dialects.core.sizes.expr import Shape
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import ConstantOp, DequantizeOp, FusionOp, ReshapeOp, Tensor, TransposeOp
from ....dialects.graph.quantization import with_rank
from ...analysis.ranges import Ranges
from ..weights import Weights

# Between this and its inverse, a scale keeps every 16-bit step a normal f32.
_LARGEST_SCALE = 2.0**100


class Facts:
    """The analyses that the rules share."""

    def __init__(self) -> None:
        self.weights = Weights()
        self.ranges = Ranges()

    def number(self, x: Tensor) -> int | None:
        """The one integer that fills a tensor, if that is known."""
        low, high = self.ranges.of(x.value)
        return low if low == high else None


class Quantized(NamedTuple):
    """The operands and the options of a `graph.dequantize`."""

    x: Tensor
    scale: Tensor
    zero: Tensor | None
    dtype: DType
    axis: int | None = None
    block: int | None = None

    @staticmethod
    def behind(y: Tensor) -> Quantized | None:
        """What `y` is dequantised from. A loop may look outside itself, but a fusion may not."""
        op, b = y.value.owner, y.builder
        if not isinstance(op, DequantizeOp):
            return None
        if isinstance(b.place.parent_op(), FusionOp) and op.parent is not b.place.parent:
            return None
        x, scale, *zero = map(b.tensor, op.operands)
        found = Quantized(x, scale, zero[0] if zero else None, **op.options)
        is_one_block = found.axis is not None and found.is_uniform_along([found.axis])
        return found._replace(axis=None, block=None) if is_one_block else found

    @property
    def parameters(self) -> list[Tensor]:
        return [self.scale] if self.zero is None else [self.scale, self.zero]

    @property
    def grid(self) -> Shape:
        """The shape that holds both parameters. It has as many axes as `x`."""
        shapes = [(1,) * (self.x.rank - each.rank) + each.shape for each in self.parameters]
        return tuple(next((n for n in sizes if n != 1), 1) for sizes in zip(*shapes, strict=True))

    def is_uniform_along(self, axes: Iterable[int]) -> bool:
        grid = self.grid
        return all(grid[axis] == 1 for axis in axes)

    def moved(self, x: Tensor, move: Callable[[Tensor], Tensor]) -> Quantized:
        """With other integers. `move` gets each parameter that is not one number, as a grid."""
        b, grid = x.builder, self.grid

        def follow(parameter: Tensor) -> Tensor:
            if parameter.spec.size == 1:
                return b.reshape(parameter, ())
            return move(b.broadcast(with_rank(parameter, len(grid)), grid))

        zero = None if self.zero is None else follow(self.zero)
        return self._replace(x=x, scale=follow(self.scale), zero=zero)

    def build(self) -> Tensor:
        options = {"dtype": self.dtype, "axis": self.axis, "block": self.block}
        return self.x.builder.build(DequantizeOp, self.x, *self.parameters, **options)


def is_ordinary(scale: Tensor) -> bool:
    """Whether a scale is a constant of positive numbers, none of them extreme."""
    op = scale.value.owner
    while isinstance(op, ReshapeOp | TransposeOp):
        op = op.input.owner
    if not isinstance(op, ConstantOp):
        return False
    numbers = op.value.data.array.astype(np.float64)
    return bool(np.all((numbers > 1 / _LARGEST_SCALE) & (numbers < _LARGEST_SCALE)))
