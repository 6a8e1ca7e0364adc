"""Convolution with fewer multiplications."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ....dialects.core import program
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape
from ....dialects.core.sizes.likely import is_typical
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.values import spec_of
from ....dialects.graph import ConvGradientOp, ConvOp
from ....dialects.graph.winograd_transforms import TRANSFORMS
from ....dialects.targets.target import is_for_gpu
from ...rewriting.base import Pass
from ..weights import Weights
from .tiles import WINDOW, Tiling, rewrite_conv, rewrite_gradient


@dataclass(frozen=True)
class Winograd(Pass):
    """Compute 3x3 convolutions in f32 by tiles of 2x2 or 4x4, where that is estimated to pay.

        %0 = graph.conv %x, %w, strides = [1, 1], dilations = [1, 1], groups = 1
            : tensor<1x28x28x128xf32>
        %y = graph.relu %0 : tensor<1x28x28x128xf32>

    becomes

        %tiles = graph.fusion -> tensor<36x49x128xf32> { graph.winograd_spread %x }
        %0 = graph.matmul %tiles, %transformed_weights : tensor<36x49x128xf32>
        %y = graph.fusion -> tensor<1x28x28x128xf32> { graph.winograd_collect %0; graph.relu }

    The weights' transform is left for `--hoist-constants`, unless they are inputs, or narrow: those
    are transformed in each run. A `graph.conv_gradient` is rewritten likewise. Costs are counted in
    multiply-adds. They are a CPU's, so a module for a GPU keeps its direct convolutions.
    """

    name = "winograd"
    assumes_finite = True

    max_tile: int = 4
    """The longest side of a tile: 2 or 4."""
    min_channels: int = 16
    """The fewest channels, and filters. The transforms use vectors along them."""
    transform_cost: int = 24
    """The cost of an element of the matmul's input or result, beyond the matmul."""
    weight_cost: int = 8
    """The cost of fetching a weight from memory."""
    decode_cost: int = 80
    """The cost of making a transformed weight in each run."""
    min_gain: float = 1.25
    """How many times the estimate must be below that of the direct convolution."""

    def run(self, module: ModuleOp) -> None:
        if is_for_gpu(module):
            return
        weights, may_round = Weights(), program.precision_of(module) != "f32"
        for function in program.functions(module):
            for op in list(program.statements(function)):
                if not isinstance(op, ConvOp | ConvGradientOp):
                    continue
                x, other = map(spec_of, op.operands)
                w, y = (other, op.spec) if isinstance(op, ConvOp) else (op.spec, other)
                is_rounded = may_round and x.dtype is DType.BF16
                if is_rounded or op.input in weights or not _is_plain(op, w, y):
                    continue
                is_stored = (
                    isinstance(op, ConvOp) and op.weights in weights and w.dtype is DType.F32
                )
                if not (tiling := self._best_tiling(w, y.shape, is_stored)):
                    continue
                if isinstance(op, ConvOp):
                    rewrite_conv(op, tiling, is_stored)
                elif w.dtype is DType.F32:
                    rewrite_gradient(op, tiling)

    def _best_tiling(self, w: Spec, shape: Shape, is_stored: bool) -> Tiling | None:
        channels, filters = map(expr.hint, w.shape[2:])
        images = expr.hint(shape[0]) if is_typical(shape[0]) else 1  # It often is.

        def multiplying(matmuls: int, rows: int) -> int:
            return matmuls * (rows + self.weight_cost) * channels * filters

        def cost(tiling: Tiling) -> int:
            matmuls, rows = tiling.span**2, images * expr.hint(tiling.rows * tiling.columns)
            transformed = matmuls * rows * (channels + filters)
            decoding = self.decode_cost * matmuls * channels * filters * (not is_stored)
            return multiplying(matmuls, rows) + self.transform_cost * transformed + decoding

        tilings = [Tiling.of(shape, side) for side in TRANSFORMS if side <= self.max_tile]
        if not tilings or min(channels, filters) < self.min_channels:
            return None
        best = min(tilings, key=cost)
        direct = multiplying(WINDOW**2, images * expr.hint(shape[1] * shape[2]))
        return best if cost(best) * self.min_gain < direct else None


def _is_plain(op: ConvOp | ConvGradientOp, w: Spec, y: Spec) -> bool:
    x = spec_of(op.input)
    is_dense = op.strides.data == op.dilations.data == (1, 1) and op.groups.data == 1
    is_sized = not expr.symbols(x.shape[-1], *w.shape) and 0 not in (*x.shape, *y.shape)
    is_f32 = y.dtype is DType.F32 or y.dtype.is_half
    return is_dense and is_sized and w.shape[:2] == (WINDOW, WINDOW) and is_f32
