"""Quantised models compute on their integers.

Front ends state a quantised layer as a float layer between `graph.dequantize` and `graph.quantize`.
`sinking.py` moves each dequantisation down to the operation that needs the floats. If that is a
matmul or a convolution, `products.py` multiplies the integers and scales the sums instead.
`requantizing.py` then merges that scale with the next quantisation's.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ....dialects.graph import DequantizeOp, QuantizeOp
from ...rewriting.base import Pass
from ...rewriting.rules import rewrite
from . import products, requantizing, sinking
from .operands import Facts


@dataclass(frozen=True)
class FoldQuantization(Pass):
    """Multiply quantised tensors as integers, and keep quantised weights narrow.

        %a = graph.dequantize %x, %sx, %zx : tensor<4x64xf32>
        %b = graph.dequantize %w, %sw : tensor<64x8xf32>
        %y = graph.matmul %a, %b : tensor<4x8xf32>

    becomes

        %p = graph.matmul %x, %w, widen = true : tensor<4x8xi32>
        %t = graph.add %p, (-%zx * the sum of each column of %w) : tensor<4x8xi32>
        %y = graph.dequantize %t, (%sx * %sw) : tensor<4x8xf32>

    The work in parentheses is left for `--hoist-constants`. If only the weights are quantised, the
    matmul reads them as they are, and scales for blocks of them make it a `graph.scaled_matmul`.
    """

    name = "fold-quantization"
    assumes_finite = True

    def run(self, module: ModuleOp) -> None:
        facts = Facts()
        rules = [sinking.cast_after_gather(facts)]
        if any(isinstance(op, QuantizeOp | DequantizeOp) for op in module.walk()):
            rules += [*sinking.rules(facts), *products.rules(facts), *requantizing.rules(facts)]
        rewrite(module, rules)
