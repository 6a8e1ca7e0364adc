"""Operations on sliding windows. They have no padding of their own: `graph.pad` comes first."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from ..core.attributes import Flag, Int, Ints, Word
from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr import Shape
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import spec_of
from ..scalar import functions, terms
from ..scalar.terms import Source, Term
from .base import Point, Primitive, Reduction
from .contractions import Limits, product_dtype

Steps = tuple[int, ...]


@irdl_op_definition
class ConvOp(Primitive):
    """Cross-correlation with the channels last, in any number of dimensions.

    The input is `[batch, *space, channels]`; the weights are `[*window, channels/groups, filters]`.
    `widen` and `right_range` are as for `graph.matmul`.

    %y = graph.conv %x, %w, strides = [2, 2], dilations = [1, 1], groups = 1 : tensor<1x4x4x16xf32>
    """

    name = "graph.conv"
    input = operand_def()
    weights = operand_def()
    strides = prop_def(Ints)
    dilations = prop_def(Ints)
    groups = prop_def(Int)
    widen = opt_prop_def(Flag)
    right_range = opt_prop_def(Ints)
    result = result_def()

    @classmethod
    def infer(
        cls,
        x: Spec,
        w: Spec,
        strides: Steps,
        dilations: Steps,
        groups: int,
        widen: bool | None = None,
        right_range: Limits = None,
    ) -> Spec:
        dtype = product_dtype(x, w, widen, right_range)
        fits = x.rank == w.rank >= 3 and groups >= 1 and x.shape[-1] == w.shape[-2] * groups
        require(
            fits and w.shape[-1] % groups == 0, f"cannot convolve {x} with {w} in {groups} groups"
        )
        space = _positions(x.shape[1:-1], w.shape[:-2], strides, dilations)
        return Spec((x.shape[0], *space, w.shape[-1]), dtype)

    def numpy(
        self,
        x: Array,
        w: Array,
        strides: Steps,
        dilations: Steps,
        groups: int,
        right_range: Limits = None,
        **_: Any,
    ) -> Array:
        w = functions.assumed(w, right_range)
        x, w = (each.astype(self.spec.dtype.numpy, copy=False) for each in (x, w))
        *window, depth, filters = w.shape
        patches = _windows(x, (1, *window, 1), (1, *strides, 1), (1, *dilations, 1))
        patches = patches.reshape(*patches.shape[: x.ndim], *window)
        summed = [*range(x.ndim, patches.ndim), x.ndim - 1]
        each = filters // groups
        parts = [
            np.tensordot(
                patches.take(range(group * depth, (group + 1) * depth), x.ndim - 1),
                w[..., group * each : (group + 1) * each],
                (summed, list(range(w.ndim - 1))),
            )
            for group in range(groups)
        ]
        return np.concatenate(parts, -1).astype(x.dtype, copy=False)

    def reduction(self) -> Reduction:
        return Reduction("add", spec_of(self.weights).shape[:-1])

    def element(
        self,
        at: Point,
        x: Source,
        w: Source,
        strides: Steps,
        dilations: Steps,
        groups: int,
        right_range: Limits = None,
        **_: Any,
    ) -> Term:
        (batch, *space, filter_), (*window, channel) = at.index, at.reduced
        group = filter_ // (w.shape[-1] // groups)
        place = _inside(tuple(space), tuple(window), strides, dilations)
        left = x[(batch, *place, group * w.shape[-2] + channel)]
        right = terms.assumed(w[(*at.reduced, filter_)], right_range)
        return terms.cast(left, self.spec.dtype) * terms.cast(right, self.spec.dtype)


@irdl_op_definition
class ConvGradientOp(Primitive):
    """The gradient of a `graph.conv` by its weights, from its input and its result's gradient.

    Each weight gets the sum, over the batch and the space, of the products that it took part in.

    %dw = graph.conv_gradient %x, %g, window = [3], strides = [2], dilations = [1], groups = 1
        : tensor<3x8x16xf32>
    """

    name = "graph.conv_gradient"
    input = operand_def()
    gradient = operand_def()
    window = prop_def(Ints)
    strides = prop_def(Ints)
    dilations = prop_def(Ints)
    groups = prop_def(Int)
    result = result_def()

    @classmethod
    def infer(
        cls, x: Spec, g: Spec, window: Steps, strides: Steps, dilations: Steps, groups: int
    ) -> Spec:
        require(x.dtype.is_float and x.rank == g.rank >= 3 and groups >= 1, f"{g} does not fit {x}")
        w = Spec((*window, x.shape[-1] // groups, g.shape[-1]), x.dtype)
        y = ConvOp.infer(x, w, strides, dilations, groups)
        require(y == g, f"expected the gradient of {y}, not {g}")
        return w

    def numpy(
        self, x: Array, g: Array, window: Steps, strides: Steps, dilations: Steps, groups: int
    ) -> Array:
        patches = _windows(x, (1, *window, 1), (1, *strides, 1), (1, *dilations, 1))
        patches, summed = patches.reshape(*patches.shape[: x.ndim], *window), range(x.ndim - 1)
        pairs = zip(np.split(patches, groups, x.ndim - 1), np.split(g, groups, -1), strict=True)
        parts = [np.tensordot(*pair, (summed, summed)) for pair in pairs]
        return np.moveaxis(np.concatenate(parts, -1), 0, -2)

    def reduction(self) -> Reduction:
        return Reduction("add", spec_of(self.gradient).shape[:-1])

    def element(
        self,
        at: Point,
        x: Source,
        g: Source,
        strides: Steps,
        dilations: Steps,
        groups: int,
        **_: Any,
    ) -> Term:
        (*window, channel, filter_), (batch, *space) = at.index, at.reduced
        first = filter_ // (g.shape[-1] // groups) * (x.shape[-1] // groups)
        place = _inside(tuple(space), tuple(window), strides, dilations)
        return x[(batch, *place, first + channel)] * g[(*at.reduced, filter_)]


@irdl_op_definition
class PoolOp(Primitive):
    """Combine each window with add, mul, min or max. Every axis has a window, if only of 1.

    %y = graph.pool %x, combiner = max, window = [1, 3], strides = [1, 2], dilations = [1, 1]
        : tensor<8x4xf32>
    """

    name = "graph.pool"
    input = operand_def()
    combiner = prop_def(Word)
    window = prop_def(Ints)
    strides = prop_def(Ints)
    dilations = prop_def(Ints)
    result = result_def()

    @classmethod
    def infer(cls, x: Spec, combiner: str, window: Steps, strides: Steps, dilations: Steps) -> Spec:
        functions.check_combiner(combiner, x.dtype)
        return Spec(_positions(x.shape, window, strides, dilations), x.dtype)

    def numpy(
        self, x: Array, combiner: str, window: Steps, strides: Steps, dilations: Steps
    ) -> Array:
        patches = _windows(x, window, strides, dilations)
        return functions.reduce(combiner, patches, range(x.ndim, patches.ndim))

    def reduction(self) -> Reduction:
        return Reduction(self.combiner.data, self.window.data)

    def element(self, at: Point, x: Source, strides: Steps, dilations: Steps, **_: Any) -> Term:
        return x[_inside(at.index, at.reduced, strides, dilations)]


def _positions(extents: Shape, window: Shape, strides: Steps, dilations: Steps) -> Shape:
    """How many windows fit along each axis."""
    rank = len(extents)
    require(
        len(window) == len(strides) == len(dilations) == rank, f"expected {rank} axes of windows"
    )
    is_positive = all(isinstance(n, int) and n >= 1 for n in (*window, *strides, *dilations))
    require(is_positive, "a window, a stride and a dilation are numbers of at least 1")
    return tuple(
        expr.maximum((extent - (size - 1) * dilation - 1) // stride + 1, 0)
        if (size, stride) != (1, 1)
        else extent
        for extent, size, stride, dilation in zip(extents, window, strides, dilations, strict=True)
    )


def _inside(index: Shape, offset: Shape, strides: Steps, dilations: Steps) -> Shape:
    places = zip(index, offset, strides, dilations, strict=True)
    return tuple(i * stride + k * dilation for i, k, stride, dilation in places)


def _windows(x: Array, window: Steps, strides: Steps, dilations: Steps) -> Array:
    """A view with an axis for the position along each axis, and then one for each window."""
    positions = tuple(map(expr.hint, _positions(x.shape, window, strides, dilations)))
    if 0 in positions:
        return np.empty(positions + window, x.dtype)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]
    view = sliding_window_view(x, tuple(spans))
    return view[tuple(slice(None, None, step) for step in (*strides, *dilations))]
