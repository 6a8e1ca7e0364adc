"""One convolution as three kernels: transform the tiles, multiply, and transform back.

The result is cut into squares, say of 4x4, each of which reads 6x6 of the input. Sums and
differences of those 36 values give 36 others. Each is multiplied by a transformed weight and
summed over the channels, which makes a batch of 36 matmuls. More sums and differences then give the
16 results. That is 36 multiplications where the direct way has 16 * 9.

The gradient by the weights takes the same steps backwards. Each square of the result's gradient is
spread over 36 values, the matmuls sum over all the squares, and the 36 sums become 9.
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
    WinogradCollectOp,
    WinogradSpreadOp,
    YieldOp,
)
from ....dialects.graph.folding import splat_value
from ....dialects.graph.winograd_transforms import TRANSFORMS
from ...rewriting.rules import erase_if_unused, replace

WINDOW = 3
# Each operation of an epilogue is repeated for every place in a tile.
_MAX_EPILOGUE = 6


class Tiling(NamedTuple):
    """A result cut into squares. Those at its edges may stick out."""

    side: int
    batch: Size
    rows: Size
    columns: Size

    @classmethod
    def of(cls, shape: Shape, side: int) -> Tiling:
        return cls(side, shape[0], *(expr.ceildiv(n, side) for n in shape[1:3]))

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
    b = Builder(op)
    x, g = map(b.tensor, op.operands)
    tiles = _kernel(b, lambda: _transformed_input(x, tiling))
    seeds = _kernel(b, lambda: _spread(g, tiling, "gradients"))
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
    return _spread(x, tiling, "inputs", (top, left))


def _spread(x: Tensor, tiling: Tiling, kind: str, low: tuple[int, int] = (0, 0)) -> Tensor:
    """`[span * span, tiles, channels]`"""
    b, (side, batch, rows, columns) = x.builder, tiling
    places = b.build(WinogradSpreadOp, x, kind=kind, side=side, low=low, tiles=(rows, columns))
    return b.reshape(places, [tiling.span**2, batch * rows * columns, x.shape[-1]])


def _transformed_output(
    b: Builder, product: Tensor, chain: Sequence[GraphOp], tiling: Tiling
) -> Tensor:
    """The result and its epilogue, over whole tiles."""
    side, batch, rows, columns = tiling
    places = b.reshape(product, [tiling.span**2, batch, rows, columns, product.shape[-1]])
    y = b.cast(b.build(WinogradCollectOp, places, side=side), chain[0].spec.dtype)
    for before, op in pairwise(chain):
        operands = [
            y if value is before.results[0] else _padded_to(b.tensor(value), y.shape)
            for value in op.operands
        ]
        y = b.build(type(op), *operands, **op.options)
    return y


def _padded_to(x: Tensor, shape: Shape) -> Tensor:
    if set(x.shape[:-1]) <= {1} or x.shape == shape:
        return x
    return x.builder.pad(x, [0] * x.rank, [a - b for a, b in zip(shape, x.shape, strict=True)])


def _before_padding(x: Tensor) -> tuple[Tensor, int, int]:
    """If `x` is a pad with zeros: its input, and the padding above and to the left.

    Else `x, 0, 0`.
    """
    pad = x.value.owner
    if isinstance(pad, PadOp) and splat_value(pad.fill) == 0:
        inner, (_, top, left, _) = x.builder.tensor(pad.input), pad.low.data
        is_fixed = not expr.symbols(top, left)
        if is_fixed and (inner.shape[0], inner.shape[3]) == (x.shape[0], x.shape[3]):
            return inner, expr.fixed(top), expr.fixed(left)
    return x, 0, 0


def _kernel(b: Builder, build: Callable[[], Tensor]) -> Tensor:
    """Put the operations that `build` adds into one group. Fusion would misjudge its cost."""
    first = len(b.created)
    result = build().value
    ops = [op for op in b.created[first:] if not isinstance(op, ConstantOp)]
    for op in ops:
        op.detach()
    body = Region(Block([*ops, YieldOp.make([result])]))
    return b.insert(FusionOp.make([], [result.type], [body]))[0]
