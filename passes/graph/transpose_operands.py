"""A product that sums down the columns of both operands first transposes one of them."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Shape, Size
from ...dialects.core.sizes.likely import longest
from ...dialects.graph import (
    Builder,
    ConvGradientOp,
    ConvOp,
    MatMulOp,
    StopFusionOp,
    Tensor,
    TransposeOp,
)
from ...dialects.targets.target import KIB, is_for_gpu
from ..rewriting.base import Pass
from ..rewriting.rules import replace
from .weights import Weights


@dataclass(frozen=True)
class TransposeOperands(Pass):
    """Store the smaller operand of `transpose(x) @ g` transposed, as in a weight's gradient.

        %t = graph.transpose %x, perm = [1, 0] : tensor<256x1024xf32>
        %y = graph.matmul %t, %g : tensor<256x768xf32>

    becomes

        %t = graph.transpose %x, perm = [1, 0] : tensor<256x1024xf32>
        %stored = graph.stop_fusion %t : tensor<256x1024xf32>
        %y = graph.matmul %stored, %g : tensor<256x768xf32>

    A CPU's tile takes single elements of one operand, a step of the sum at a time. Down a column,
    each would come from another cache line, and often from the same few sets of the cache. The
    operands of a `graph.conv_gradient` lie in the same way, and so does an unpadded input of a
    `graph.conv` with its channels first. A GPU's tiles can read either layout.
    """

    name = "transpose-operands"

    min_bytes: int = 512 * KIB
    """A smaller matrix stays in cache as it is."""
    min_stride: int = KIB
    """With fewer bytes from one step to the next, a column spreads over enough sets."""
    min_filters: int = 128
    """A convolution with fewer does not read its input often enough to pay for a copy."""

    def run(self, module: ModuleOp) -> None:
        if is_for_gpu(module):
            return
        weights = Weights()
        for function in program.functions(module):
            for op in list(program.statements(function)):
                b = Builder(op)
                if isinstance(op, MatMulOp) and not any(x in weights for x in op.operands):
                    self._of_matmul(b, op)
                elif isinstance(op, ConvGradientOp) and op.groups.data == 1:
                    self._of_gradient(b, op)
                elif isinstance(op, ConvOp) and op.groups.data == 1:
                    self._of_convolution(b, op)

    def _of_matmul(self, b: Builder, op: MatMulOp) -> None:
        left, right = map(b.tensor, op.operands)
        if not _is_transposed(left) or _is_transposed(right):
            return
        rows, columns = expr.hint(left.shape[-2]), expr.hint(right.shape[-1])
        if not self._thrashes(left.shape[-2:], rows, left):
            return
        if rows <= columns:
            op.operands[0] = self._stored(left).value
        else:
            op.operands[1] = self._stored(right.mT).mT.value

    def _of_convolution(self, b: Builder, op: ConvOp) -> None:
        x, w = map(b.tensor, op.operands)
        is_pointwise = expr.product(w.shape[:-2]) == 1  # Its lanes can run along the positions.
        if is_pointwise or expr.hint(w.shape[-1]) < self.min_filters:
            return
        if isinstance(source := x.value.owner, TransposeOp):
            step = expr.product(b.tensor(source.input).shape[source.perm.data[-1] + 1 :])
            if self._thrashes((longest(expr.product(x.shape)),), longest(step), x):
                op.operands[0] = self._stored(x).value

    def _of_gradient(self, b: Builder, op: ConvGradientOp) -> None:
        x, g = map(b.tensor, op.operands)
        if self._thrashes(x.shape, x.shape[-1] * op.strides.data[-1], x):
            y = b.build(ConvGradientOp, x, self._stored_by_filter(g), **op.options)
            # The lanes now run along the channels, so the result is stored with those last.
            replace(op, [self._stored_by_filter(y).value])

    def _stored_by_filter(self, x: Tensor) -> Tensor:
        """The same tensor, with its last axis outermost in memory."""
        return self._stored(x.transpose(-1, *range(x.rank - 1))).transpose(*range(1, x.rank), 0)

    def _thrashes(self, shape: Shape, step: Size, x: Tensor) -> bool:
        nbytes, stride = (expr.hint(n) * x.dtype.itemsize for n in (expr.product(shape), step))
        return nbytes >= self.min_bytes and stride >= self.min_stride

    def _stored(self, x: Tensor) -> Tensor:
        return x.builder.build(StopFusionOp, x, by=self.name)


def _is_transposed(x: Tensor) -> bool:
    """Whether its rows, and not its columns, are neighbours in memory."""
    source = x.value.owner
    return isinstance(source, TransposeOp) and source.perm.data[-2] == x.rank - 1
