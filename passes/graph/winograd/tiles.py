"""One convolution as three kernels: transform the tiles, multiply, and transform back.

The result is cut into squares, say of 4x4, each of which reads 6x6 of the input. Sums and
differences of those 36 values give 36 others (see `transforms.py`). Each is multiplied by a
transformed weight and summed over the channels, which makes a batch of 36 matmuls. More sums and
differences then give the 16 results. That is 36 multiplications where the direct way has 16 * 9.

The gradient by the weights takes the same steps backwards. Each square of the result's gradient is
spread over 36 values, the matmuls sum over all the squares, and the 36 sums become 9.

A "place" is one position in a square, and is handled for all squares at once by a strided slice.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, Region, SSAValue

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.literal import Array
from ....dialects.core.types.values import spec_of
from ....dialects.graph import (
    Builder,
    CastOp,
    ConstantOp,
    ConvGradientOp,
    ConvOp,
    ElementwiseOp,
    FusionOp,
    GraphOp,
    PadOp,
    StopFusionOp,
    Tensor,
    TransposeOp,
    YieldOp,
)
from ....dialects.graph.base import replaced
from ....dialects.graph.folding import splat_value
from ...rewriting.rules import erase_if_unused, replace
from .transforms import TRANSFORMS, Line

WINDOW = 3
# Each operation of an epilogue is repeated for every place in a tile.
_MAX_EPILOGUE = 6


class Tiling(NamedTuple):
    """A result cut into squares. Those at its edges may stick out."""

    side: int
    batch: Size
    rows: int
    columns: int

    @classmethod
    def of(cls, shape: Shape, side: int) -> Tiling:
        return cls(side, shape[0], *(expr.fixed(expr.ceildiv(n, side)) for n in shape[1:3]))

    @property
    def span(self) -> int:
        """The side of the input that a tile reads."""
        return self.side + WINDOW - 1


def rewrite_conv(conv: ConvOp, tiling: Tiling, is_stored: bool) -> None:
    """`is_stored` says that the weights will be transformed only once."""
    chain = [conv, *_epilogue(conv)]
    b = Builder(chain[-1], conv.location)
    tiles = _kernel(b, lambda: _transformed_input(b.tensor(conv.input), tiling))
    product = tiles @ _transformed_weights(b, b.tensor(conv.weights), tiling, is_stored)
    whole = _kernel(b, lambda: _transformed_output(b, product, chain, tiling))
    shape = conv.spec.shape
    cropped = whole if whole.shape == shape else b.slice(whole, [0] * whole.rank, shape)
    chain[-1].results[0].replace_all_uses_with(cropped.value)
    erase_if_unused(chain[-1:], b.created)


def rewrite_gradient(op: ConvGradientOp, tiling: Tiling) -> None:
    b, transform = Builder(op), TRANSFORMS[tiling.side].gradients
    x, g = map(b.tensor, op.operands)
    tiles = _kernel(b, lambda: _transformed_input(x, tiling))
    seeds = _kernel(b, lambda: _transformed_tiles(g, tiling, transform, tiling.side))
    product = b.reshape(tiles.mT @ seeds, [tiling.span**2, x.shape[-1] * g.shape[-1]])
    taps = b.constant(_weights_matrix(tiling).T.copy()) @ product
    replace(op, [b.reshape(taps, op.spec.shape).value])


def _epilogue(conv: ConvOp) -> list[GraphOp]:
    """The chain of elementwise operations after the convolution, such as bias, residual, relu."""
    chain: list[GraphOp] = [conv]
    while isinstance(user := chain[-1].results[0].get_user_of_unique_use(), ElementwiseOp | CastOp):
        shapes = [spec_of(operand).shape for operand in user.operands]
        fits = all(shape == conv.spec.shape or set(shape[:-1]) <= {1} for shape in shapes)
        fits = fits and user.spec.shape == conv.spec.shape and user.parent is conv.parent
        if not fits or len(chain) > _MAX_EPILOGUE:
            break
        chain.append(user)
    return chain[1:]


def _transformed_weights(b: Builder, w: Tensor, tiling: Tiling, is_stored: bool) -> Tensor:
    """From `[3, 3, channels, filters]` to `[span * span, channels, filters]`."""
    if w.dtype is not DType.F32:  # The barrier keeps the wide weights from being stored.
        w = b.cast(b.build(StopFusionOp, w, by="winograd"), DType.F32)
    # If the channels lie inside the filters, they stay so until the matmul packs them.
    is_swapped = not is_stored and _has_channels_inside(w.value)
    w = w.mT if is_swapped else w
    taps = b.reshape(w, [WINDOW**2, w.shape[2] * w.shape[3]])
    matrices = b.reshape(b.constant(_weights_matrix(tiling)) @ taps, [tiling.span**2, *w.shape[2:]])
    return matrices.mT if is_swapped else matrices


def _has_channels_inside(w: SSAValue) -> bool:
    return isinstance(w.owner, TransposeOp) and w.owner.perm.data[2] > w.owner.perm.data[3]


def _weights_matrix(tiling: Tiling) -> Array:
    """The transform along both axes, from a window's 9 taps to `span * span` places."""
    line = np.array(TRANSFORMS[tiling.side].weights)
    return np.kron(line, line).astype(np.float32)


def _transformed_input(x: Tensor, tiling: Tiling) -> Tensor:
    x, top, left = _before_padding(x)
    return _transformed_tiles(x, tiling, TRANSFORMS[tiling.side].inputs, tiling.span, top, left)


def _transformed_tiles(
    x: Tensor,
    tiling: Tiling,
    transform: Callable[[Line], Line],
    read: int,
    top: int = 0,
    left: int = 0,
) -> Tensor:
    """`[span * span, tiles, channels]`. Each tile reads a square whose side is `read`."""
    b, width = x.builder, (tiling.columns - 1) * tiling.side + read
    rows = [b.cast(_rows(x, tiling, i - top, left, width), DType.F32) for i in range(read)]
    pieces = [piece for row in transform(rows) for piece in transform(_columns(row, tiling, read))]
    count = tiling.batch * tiling.rows * tiling.columns
    return b.reshape(b.concat(pieces, 0), [tiling.span**2, count, x.shape[-1]])


def _transformed_output(
    b: Builder, product: Tensor, chain: Sequence[GraphOp], tiling: Tiling
) -> Tensor:
    """The result and its epilogue, over whole tiles. Each place in a tile is a store of its own."""
    (side, batch, rows, columns), span, filters = tiling, tiling.span, product.shape[-1]
    transform = TRANSFORMS[side].outputs
    stacked = b.reshape(product, [span**2 * batch, rows, columns, filters])
    pieces = b.split(stacked, [batch] * span**2, 0)
    halfway = [transform(pieces[j::span]) for j in range(span)]
    places = [place for line in zip(*halfway, strict=True) for place in transform(line)]
    places = [b.cast(place, chain[0].spec.dtype) for place in places]
    for before, op in pairwise(chain):
        operands = [
            places if value is before.results[0] else _by_place(b.tensor(value), tiling)
            for value in op.operands
        ]
        places = [b.build(type(op), *each, **op.options) for each in zip(*operands, strict=True)]
    joined = b.reshape(b.concat(places, 0), [side, side, batch, rows, columns, filters])
    in_order = b.transpose(joined, [2, 3, 0, 4, 1, 5])
    return b.reshape(in_order, [batch, rows * side, columns * side, filters])


def _by_place(x: Tensor, tiling: Tiling) -> list[Tensor]:
    """What an operand of the epilogue holds for each place in a tile."""
    side = tiling.side
    if set(x.shape[:-1]) <= {1}:
        return [x] * side**2
    rows = [_rows(x, tiling, i, 0, tiling.columns * side) for i in range(side)]
    return [piece for row in rows for piece in _columns(row, tiling, side)]


def _rows(x: Tensor, tiling: Tiling, start: int, left: int, width: int) -> Tensor:
    """Row `start` of each tile, with zeros for rows outside `x`.

    Each row gets `left` zeros in front, and as many behind as make it `width` long.
    """
    b, side, (batch, height, columns, channels) = x.builder, tiling.side, x.shape
    indices = range(start, start + tiling.rows * side, side)
    inside = [i for i in indices if 0 <= i < expr.fixed(height)]
    if not inside:
        return b.constant(0, x.dtype, (batch, tiling.rows, width, channels))
    shape = (batch, len(inside), columns, channels)
    picked = b.slice(x, [0, inside[0], 0, 0], shape, [1, side, 1, 1])
    above = indices.index(inside[0])
    low, high = (
        [0, above, left, 0],
        [0, tiling.rows - above - len(inside), width - left - columns, 0],
    )
    return b.pad(picked, low, high) if any(low + high) else picked


def _columns(x: Tensor, tiling: Tiling, count: int) -> list[Tensor]:
    """The first `count` columns of each tile."""
    shape, steps = replaced(x.shape, 2, tiling.columns), [1, 1, tiling.side, 1]
    return [x.builder.slice(x, [0, 0, start, 0], shape, steps) for start in range(count)]


def _before_padding(x: Tensor) -> tuple[Tensor, int, int]:
    """If `x` is a pad with zeros: its input, and the padding above and to the left.

    Else `x, 0, 0`.
    """
    pad = x.value.owner
    if isinstance(pad, PadOp) and splat_value(pad.fill) == 0:
        inner, (_, top, left, _) = x.builder.tensor(pad.input), pad.low.data
        is_fixed = not expr.symbols(top, left, *inner.shape[1:])
        if is_fixed and (inner.shape[0], inner.shape[3]) == (x.shape[0], x.shape[3]):
            return inner, expr.fixed(top), expr.fixed(left)
    return x, 0, 0


def _kernel(b: Builder, build: Callable[[], Tensor]) -> Tensor:
    """Put the operations that `build` adds into one group. Fusion would not find so large a one."""
    first = len(b.created)
    result = build().value
    ops = [op for op in b.created[first:] if not isinstance(op, ConstantOp)]
    for op in ops:
        op.detach()
    body = Region(Block([*ops, YieldOp.make([result])]))
    return b.insert(FusionOp.make([], [result.type], [body]))[0]
