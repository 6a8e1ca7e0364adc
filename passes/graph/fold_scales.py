"""Batch norm, and any other scaling by weights, costs nothing after a projection."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.types.dtypes import DType
from ...dialects.graph import Builder, ElementwiseOp, MatMulOp, Tensor
from ..rewriting.base import Pass
from ..rewriting.patterns import constant, op
from ..rewriting.rules import rewrite, rule
from .projections import is_per_channel, projection_of
from .weights import Weights

# A 16-bit weight would lose too much by a second rounding, and a 16-bit product may overflow.
_WIDE_FLOATS = (DType.F32, DType.F64)
# A larger scale, or its inverse, may be there to keep a product in range.
_MAX_MOVED_SCALE = 2**10


@dataclass(frozen=True)
class FoldScales(Pass):
    """Move scales and shifts of each channel into the weights and the bias that precede them.

        %0 = graph.matmul %x, %w : tensor<4x8xf32>
        %1 = graph.sub %0, %mean : tensor<4x8xf32>
        %y = graph.mul %1, %scale : tensor<4x8xf32>

    becomes

        %0 = graph.matmul %x, (%w * %scale) : tensor<4x8xf32>
        %y = graph.add %0, (-%mean * %scale) : tensor<4x8xf32>

    The work in parentheses is left for `--hoist-constants`. A number that scales an operand of a
    matmul moves after it, so that attention reads its queries and keys where they are.
    """

    name = "fold-scales"
    assumes_finite = True

    def run(self, module: ModuleOp) -> None:
        weights = Weights()

        @rule(op(("add", "sub", "mul", "div"), op(("add", "conv", "matmul"), name="y"), "c"))
        def fold(b: Builder, root: ElementwiseOp, y: Tensor, c: Tensor) -> Tensor | None:
            return _folded(b, root.FUNCTION.name, y, c, weights)

        scaled = op(
            "mul", "x", constant(_is_moderate, name="scale"), single_use=True, name="operand"
        )

        def scale_last(
            b: Builder, root: MatMulOp, operand: Tensor, x: Tensor, scale: Tensor
        ) -> Tensor | None:
            if x.dtype not in _WIDE_FLOATS or scale.rank or x.value in weights:
                return None
            left, right = (x if each is operand.value else b.tensor(each) for each in root.operands)
            return b.build(MatMulOp, left, right, **root.options) * scale

        sides = (op("matmul", scaled, "_"), op("matmul", "_", scaled))
        rewrite(module, [fold, _merge_numbers, *(rule(side)(scale_last) for side in sides)])


def _is_moderate(number: float) -> bool:
    return 1 / _MAX_MOVED_SCALE <= abs(number) <= _MAX_MOVED_SCALE


@rule(
    op(
        "mul",
        op("mul", op("matmul", name="y"), constant(_is_moderate, name="first"), single_use=True),
        constant(_is_moderate, name="second"),
    )
)
def _merge_numbers(b: Builder, y: Tensor, first: Tensor, second: Tensor) -> Tensor | None:
    return y * (first * second) if y.dtype in _WIDE_FLOATS else None


def _folded(b: Builder, function: str, y: Tensor, c: Tensor, weights: Weights) -> Tensor | None:
    """`function(y, c)`, with `c` folded into the weights and the bias of `y`, if possible."""
    if y.dtype not in _WIDE_FLOATS or not y.value.has_one_use():
        return None
    projection = projection_of(y.value, weights)
    if projection is None or not is_per_channel(c.value, y.value, weights):
        return None
    if projection.product.options.get("widen"):  # its weights are narrow
        return None
    if function == "add" and projection.bias is None:
        return None
    op, c = projection.product, b.reshape(c, c.shape[-1:])
    product, bias = b.tensor(op.result), projection.bias and b.tensor(projection.bias)
    if function in ("mul", "div"):
        x, w = map(b.tensor, op.operands)
        product = b.build(type(op), x, b.apply(function, w, c), **op.options)
    if bias is not None:
        return product + b.apply(function, bias, c)
    return product + -c if function == "sub" else product
