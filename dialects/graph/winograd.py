"""The two ends of Winograd's convolution, which `--winograd` puts around a batch of matmuls.

Both work a tile at a time. A "place" is one position in a tile, and has a formula of its own. The
formulas of a tile share most of their work, so lowering computes them together.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def

from ..core.attributes import Int, Ints, Sizes, Word
from ..core.operation import require
from ..core.sizes.expr import Shape, Size
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import spec_of
from ..scalar import terms
from ..scalar.terms import Source, Term
from .base import Point, Primitive
from .movement import padded_element
from .winograd_transforms import TRANSFORMS, Line


class TiledOp(Primitive, ABC):
    """A primitive of one operand, whose elements are defined a tile at a time."""

    def tile_counts(self) -> Shape:
        """The extents of a tile's index."""
        raise NotImplementedError

    def places(self, tile: Shape, x: Source) -> list[tuple[Shape, Term]]:
        """For each place in a tile, its index in the result and its element."""
        raise NotImplementedError

    def locate(self, index: Shape) -> tuple[Shape, Size]:
        """The tile that an element of the result lies in, and the number of its place."""
        raise NotImplementedError

    def element(self, at: Point, x: Source, **options: Any) -> Term:
        tile, place = self.locate(at.index)
        *others, chosen = [value for _, value in self.places(tile, x)]
        for number, value in reversed(list(enumerate(others))):
            chosen = terms.select(terms.below(place, number + 1), value, chosen)
        return chosen


@irdl_op_definition
class WinogradSpreadOp(TiledOp):
    """Cut images into squares, and transform each into `(side + 2) ** 2` values in f32.

    There are `tiles` squares down and across, `side` apart, and the first begins `low` before the
    image. Outside the image lie zeros. The squares of a convolution's `inputs` overlap by 2, and
    those of its result's `gradients` do not. The result is `[place, batch, *tiles, channels]`.

    %t = graph.winograd_spread %x, kind = inputs, side = 4, low = [1, 1], tiles = [7, 7]
        : tensor<36x1x7x7x64xf32>
    """

    name = "graph.winograd_spread"
    input = operand_def()
    kind = prop_def(Word)
    side = prop_def(Int)
    low = prop_def(Ints)
    tiles = prop_def(Sizes)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, kind: str, side: int, low: Shape, tiles: Shape) -> Spec:
        require(kind in ("inputs", "gradients"), f"expected inputs or gradients, not {kind}")
        require(x.rank == 4 and len(low) == len(tiles) == 2, "expected images with two axes")
        require(all(n >= 0 for n in (*low, *tiles) if isinstance(n, int)), "a size is negative")
        return Spec((_span(side) ** 2, x.shape[0], *tiles, x.shape[3]), DType.F32)

    def numpy(self, x: Array, kind: str, side: int, low: Any, tiles: Any) -> Array:
        high = [side * count + 2 for count in tiles]
        x = np.pad(x.astype(np.float32), [(0, 0), *zip(low, high, strict=True), (0, 0)])
        rows, columns = tiles
        return np.stack(self._spread(lambda i, j: x[:, i::side, j::side][:, :rows, :columns]))

    def tile_counts(self) -> Shape:
        return self.spec.shape[1:]

    def places(self, tile: Shape, x: Source) -> list[tuple[Shape, Term]]:
        (image, row, column, channel), side = tile, self.side.data
        zero, low = terms.constant(0, x.spec.dtype), (0, *self.low.data, 0)

        def read(i: int, j: int) -> Term:
            index = (image, row * side + i, column * side + j, channel)
            return padded_element(x, index, zero, low, (0, 1, 1, 0)).cast(DType.F32)

        return [((place, *tile), value) for place, value in enumerate(self._spread(read))]

    def locate(self, index: Shape) -> tuple[Shape, Size]:
        return index[1:], index[0]

    def _spread(self, read: Callable[[int, int], Any]) -> list[Any]:
        side = self.side.data
        if self.kind.data == "inputs":
            return _along_both_axes(TRANSFORMS[side].inputs, _span(side), read)
        return _along_both_axes(TRANSFORMS[side].gradients, side, read)


@irdl_op_definition
class WinogradCollectOp(TiledOp):
    """Transform the `(side + 2) ** 2` products of each tile into a square of the result.

    The operand is `[place, batch, rows, columns, filters]`.

    %y = graph.winograd_collect %products, side = 4 : tensor<1x28x28x64xf32>
    """

    name = "graph.winograd_collect"
    input = operand_def()
    side = prop_def(Int)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, side: int) -> Spec:
        places = _span(side) ** 2
        fits = x.rank == 5 and x.shape[0] == places and x.dtype is DType.F32
        require(fits, f"expected f32[{places}, batch, rows, columns, filters], not {x}")
        _, batch, rows, columns, filters = x.shape
        return Spec((batch, rows * side, columns * side, filters), x.dtype)

    def numpy(self, x: Array, side: int) -> Array:
        _, batch, rows, columns, filters = x.shape
        places = np.stack(self._collect(x.__getitem__)).reshape(side, side, *x.shape[1:])
        in_order = places.transpose(2, 3, 0, 4, 1, 5)
        return in_order.reshape(batch, rows * side, columns * side, filters)

    def tile_counts(self) -> Shape:
        return spec_of(self.input).shape[1:]

    def places(self, tile: Shape, x: Source) -> list[tuple[Shape, Term]]:
        (image, row, column, channel), side = tile, self.side.data
        return [
            ((image, row * side + place // side, column * side + place % side, channel), value)
            for place, value in enumerate(self._collect(lambda place: x[place, *tile]))
        ]

    def locate(self, index: Shape) -> tuple[Shape, Size]:
        (image, row, column, channel), side = index, self.side.data
        return (image, row // side, column // side, channel), row % side * side + column % side

    def _collect(self, read: Callable[[int], Any]) -> list[Any]:
        span, transform = _span(self.side.data), TRANSFORMS[self.side.data].outputs
        return _along_both_axes(transform, span, lambda i, j: read(i * span + j))


def _span(side: int) -> int:
    require(side in TRANSFORMS, f"a tile's side is 2 or 4, not {side}")
    return side + 2


def _along_both_axes(
    transform: Callable[[Line], Line], size: int, read: Callable[[int, int], Any]
) -> list[Any]:
    """Transform each column of a square, and then each row. The result is in row-major order."""
    columns: Sequence[Line] = [transform([read(i, j) for i in range(size)]) for j in range(size)]
    return [value for row in zip(*columns, strict=True) for value in transform(row)]
