"""`precision="bf16"`: contractions round their operands, for faster instructions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import spec_of
from ...dialects.graph import (
    Builder,
    ConvOp,
    MatMulOp,
    PadOp,
    ReshapeOp,
    SliceOp,
    Tensor,
    TransposeOp,
)
from ...dialects.targets.target import target_of
from ..rewriting.base import Pass
from ..rewriting.reporting import count, remark
from ..rewriting.rules import erase_if_unused, replace
from .projections import NARROWABLE
from .weights import Weights

# With fewer channels, rounding an element costs as much as its products save.
_MIN_CHANNELS = 16
# Two activations are both rounded and packed in every call. This is above any attention's heads.
_MIN_SIDE_WITHOUT_WEIGHTS = 384
# A slice that keeps this share, as a stride of 2 in an image does, is taken after the rounding.
_MIN_SLICED_SHARE = 1 / 4

_Move = ReshapeOp | TransposeOp | SliceOp | PadOp


@dataclass(frozen=True)
class LowerPrecision(Pass):
    """Round the operands of matmuls and convolutions to bf16. The sums stay f32.

        %y = graph.matmul %x, %w : tensor<128x64xf32>

    becomes

        %0 = graph.cast %x : tensor<128x64xbf16>
        %1 = graph.cast %w : tensor<64x64xbf16>
        %y = graph.matmul %0, %1, widen = true : tensor<128x64xf32>

    `precision="bf16"` adds this pass. It leaves alone what would not gain: few channels, as in a
    depthwise convolution, and products of two activations unless they are large. The module gets
    the attribute `braze.precision`, which allows instructions that flush denormals to zero.
    On a target without such an instruction, the pass only makes a remark.
    """

    name = "lower-precision"
    needs_target = True
    approximates = True

    to: Literal["bf16"] = "bf16"
    """The type of the operands."""
    always: bool = False
    """Round whatever the target is, to see the error that another processor would give."""

    def run(self, module: ModuleOp) -> None:
        dtype, target, weights = DType(self.to), target_of(module), Weights()
        ops = [op for function in program.functions(module) for op in program.statements(function)]
        products = [op for op in ops if isinstance(op, MatMulOp | ConvOp) and _gains(op, weights)]
        if not self.always and all(row.operands != (dtype, dtype) for row in target.instructions):
            if products:
                remark(products[0], f"precision stays f32: {target.cpu} has no {dtype} instruction")
            return
        program.set_precision(module, self.to)
        for op in products:
            b, sources = Builder(op), [each.owner for each in op.operands]
            operands = [_rounded(b.tensor(each), dtype, weights) for each in op.operands]
            product = b.build(type(op), *operands, **op.options | {"widen": True})
            replace(op, [b.cast(product, op.spec.dtype).value])
            erase_if_unused(each for each in sources if isinstance(each, _Move))
        count("contractions rounded", len(products))


def _gains(op: MatMulOp | ConvOp, weights: Weights) -> bool:
    left, right = map(spec_of, op.operands)
    constants = sum(each in weights for each in op.operands)
    if constants == 2 or left.dtype not in NARROWABLE or right.dtype not in NARROWABLE:
        return False
    depth, columns = map(expr.hint, right.shape[-2:])
    if constants == 0 and isinstance(op, MatMulOp):
        return min(expr.hint(left.shape[-2]), depth, columns) >= _MIN_SIDE_WITHOUT_WEIGHTS
    return depth >= _MIN_CHANNELS


def _rounded(x: Tensor, dtype: DType, weights: Weights) -> Tensor:
    """The cast goes before an activation's views and padding, to join its producer's kernel."""
    b, moves = x.builder, list[_Move]()
    while x.dtype is not dtype and isinstance(move := x.value.owner, _Move):
        if x.value in weights or not _is_better_after_cast(move):
            break
        moves.append(move)
        x = b.tensor(move.input)
    x = b.cast(x, dtype)
    for move in reversed(moves):
        fill = [b.cast(b.tensor(each), dtype) for each in move.operands[1:]]
        x = b.build(type(move), x, *fill, **move.options)
    return x


def _is_better_after_cast(move: _Move) -> bool:
    if isinstance(move, PadOp):  # It copies anyway, which only helps if it is the one reader.
        return move.input.has_one_use() and move.result.has_one_use()
    return expr.hint(move.spec.size) >= _MIN_SLICED_SHARE * expr.hint(spec_of(move.input).size)
