"""Giving a contraction's narrow operands the types that the target's instructions take.

An instruction multiplies bytes of one signedness by bytes of another, and some are exact only for
small values. An operand that has other values can be shifted by a number `s`, since

    sum(a * b) = sum((a + s) * b) - s * sum(b)

The correction costs nothing if `b` is weights, and one pass over `b` otherwise. Of the target's
instructions, the fastest is taken for which both operands can be shifted or widened to fit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import spec_of
from ...dialects.graph import (
    Builder,
    CastOp,
    ConvOp,
    GatherOp,
    MatMulOp,
    ReshapeOp,
    ScaledMatMulOp,
    StopFusionOp,
    Tensor,
    TransposeOp,
)
from ...dialects.graph.base import replaced
from ...dialects.graph.contractions import optional_operands
from ...dialects.targets import Instruction
from ...dialects.targets.target import GPU_WORD_BYTES, has_target, target_of
from ..analysis.ranges import Range, Ranges
from ..rewriting.base import Pass
from ..rewriting.rules import erase_if_unused, replace
from .weights import Weights

Product = MatMulOp | ConvOp | ScaledMatMulOp

# The ranges that `--hoist-packing` stores in 2 and in 4 bits. Promising one of these few, and not
# the exact range, keeps the kernels of equal layers equal.
_PACKED_RANGES = (Range(0, 3), Range(-2, 1), Range(0, 15), Range(-8, 7))
# Padding may at most double the depth, or the padded weights would not be worth storing.
_MOST_PADDING = 2


@dataclass(frozen=True)
class FitOperands(Pass):
    """Shift, widen and pad the operands of narrow contractions for the target's instructions.

        %y = graph.matmul %x, %w, widen = true : tensor<4x8xi32>          %x and %w are i8

    becomes, where bytes are multiplied as unsigned by signed,

        %0 = graph.matmul (%x + 128), %w, widen = true, right_range = [-64, 64] : tensor<4x8xi32>
        %y = graph.sub %0, (128 * the sums of %w's columns) : tensor<4x8xi32>

    A cast of narrow weights moves into the contraction, and 16-bit activations are widened before
    it. On a GPU, only a `graph.scaled_matmul` is changed, and a convolution's narrow channels are
    padded to whole words. Without a target, nothing is.
    """

    name = "fit-operands"

    def run(self, module: ModuleOp) -> None:
        if not has_target(module):
            return
        target = target_of(module)
        rows = [
            row
            for row in target.instructions
            if not target.is_gpu
            if row.is_product and row.depth > 1 and (row.lanes or 1) <= target.lanes
            if row.term.dtype.is_integer or program.precision_of(module) == "bf16"
        ]
        fitter = _Fitter(rows)
        ops = [op for function in program.functions(module) for op in program.statements(function)]
        for op in ops:
            if target.is_gpu and isinstance(op, ConvOp):
                _pad_channels(op)
            elif target.is_gpu and not isinstance(op, ScaledMatMulOp):
                continue
            elif isinstance(op, Product) and (result := fitter.fitted(op)) is not None:
                op.result.replace_all_uses_with(result.value)
                erase_if_unused([op], result.builder.created)


def _pad_channels(op: ConvOp) -> None:
    """A GPU copies no less than a word, and three 16-bit channels are not whole words."""
    b, (left, right) = Builder(op), map(spec_of, op.operands)
    multiple = GPU_WORD_BYTES // left.dtype.itemsize
    if op.groups.data == 1 and multiple > 1 and right.shape[-2] % multiple != 0:
        x, w = _padded(b.tensor(op.operands[0]), b.tensor(op.operands[1]), multiple)
        replace(op, [b.build(ConvOp, x, w, **op.options).value])


class _Fit(NamedTuple):
    """What an operand becomes: `cast(operand + shift)`, which lies within `range`."""

    dtype: DType
    shift: int
    range: Range


class _Fitter:
    def __init__(self, rows: Sequence[Instruction]) -> None:
        self.rows, self.ranges, self.weights = rows, Ranges(), Weights()

    def fitted(self, op: Product) -> Tensor | None:
        b = Builder(op)
        if "right_range" in op.options or op.spec.dtype.bits > 32:
            return None
        is_integer = op.spec.dtype is DType.I32
        left, right, *scales = (
            self._as_stored(b, each) if is_integer or each in self.weights else b.tensor(each)
            for each in op.operands
        )
        are_integers = left.dtype.is_integer and right.dtype.is_integer
        if are_integers and (is_integer or isinstance(op, ScaledMatMulOp)):
            return self._of_integers(op, left, right, scales)
        return self._of_floats(op, left, right, scales) if op.spec.dtype.is_float else None

    def _as_stored(self, b: Builder, value: SSAValue) -> Tensor:
        """Without a cast that only widens it."""
        views: list[Operation] = []
        source = value
        while isinstance(op := source.owner, ReshapeOp | TransposeOp):
            views.append(op)
            source = op.input
        if not isinstance(op, CastOp) or not _only_widens(spec_of(op.input).dtype, op.spec.dtype):
            return b.tensor(value)
        stored = b.tensor(op.input)
        for view in reversed(views):
            assert isinstance(view, ReshapeOp | TransposeOp)
            stored = b.build(type(view), stored, **view.options)
        return stored

    def _of_floats(
        self, op: Product, left: Tensor, right: Tensor, scales: list[Tensor]
    ) -> Tensor | None:
        """A tile takes one operand an element at a time, and would widen each in every panel."""
        b, dtypes = left.builder, (left.dtype, right.dtype)
        if dtypes == (DType.F32, DType.F32) or any(row.operands == dtypes for row in self.rows):
            return None
        if left.value in self.weights and right.value not in self.weights:
            right = b.cast(right, DType.F32)
        else:
            left = b.cast(left, DType.F32)
        limits = self._packed_range(right)
        return b.cast(_built(op, left, right, *scales, right_range=limits), op.spec.dtype)

    def _of_integers(
        self, op: Product, left: Tensor, right: Tensor, scales: list[Tensor]
    ) -> Tensor | None:
        if max(left.dtype.bits, right.dtype.bits) > 16:
            return None
        best = max(self._choices(op, left, right), key=lambda choice: choice[0], default=None)
        if best is None:
            return _built(op, left, right, *scales, right_range=self._packed_range(right))
        _, row, (of_left, of_right) = best
        x, w = _shifted(left, of_left), _shifted(right, of_right)
        if of_right.dtype.bits > right.dtype.bits and right.value in self.weights:
            w = right  # Packing widens them.
        if of_right.shift and right.value in self.weights:
            _gather_shifted(right.value, of_right)
        limits = _promise(self.ranges.of(w.value), w.dtype, of_right.range)
        if isinstance(op, ScaledMatMulOp):
            return self._scaled(op, x, w, scales, of_right.shift, limits)
        b, total = x.builder, _built(op, *_padded(x, w, row.depth), right_range=limits)
        if of_left.shift:
            axes = range(w.rank - 1) if isinstance(op, ConvOp) else [-2]
            sums = b.reduce("add", b.cast(w, DType.I32), axes, keepdims=True)
            total = total - sums * of_left.shift
        if of_right.shift:
            sums = b.reduce("add", b.cast(left, DType.I32), [-1], keepdims=True)
            total = total - sums * of_right.shift
        return total

    def _scaled(
        self,
        op: ScaledMatMulOp,
        x: Tensor,
        w: Tensor,
        scales: list[Tensor],
        shift: int,
        limits: Range | None,
    ) -> Tensor:
        """Zero points and the shift come off as a product with the sums of the blocks of `x`."""
        b, (scale, *others) = x.builder, scales
        zero, left_scale = optional_operands(others, op.options.get("given"))
        given = {"given": ("left_scale",)} if left_scale is not None else {}
        kept = [scale] if left_scale is None else [scale, left_scale]
        total = b.build(ScaledMatMulOp, x, w, *kept, right_range=limits, **given)
        if zero is None and not shift:
            return total
        blocks = b.reshape(b.cast(x, DType.I32), (*x.shape[:-1], *op.reduction().extents))
        sums = b.cast(b.reduce("add", blocks, [-1]), DType.F32)
        sums = sums if left_scale is None else sums * b.cast(left_scale, DType.F32)
        if shift:
            total = total - b.build(MatMulOp, sums * shift, scale, widen=True)
        if zero is not None:
            limits = self._packed_range(zero)
            total = total - b.build(ScaledMatMulOp, sums, zero, scale, right_range=limits)
        return total

    def _packed_range(self, x: Tensor) -> Range | None:
        is_packed = x.dtype in (DType.I8, DType.U8) and x.value in self.weights
        return _promise(self.ranges.of(x.value), x.dtype) if is_packed else None

    def _choices(
        self, op: Product, left: Tensor, right: Tensor
    ) -> Iterator[tuple[tuple[float, int], Instruction, tuple[_Fit, _Fit]]]:
        """Each way to use an instruction, with its merit: its rate, and then the fewest shifts."""
        depth = right.shape[-2]
        if isinstance(op, ScaledMatMulOp):
            depth = op.reduction().extents[-1]
        can_pad = isinstance(op, MatMulOp) or op.options.get("groups") == 1
        for row in [row for row in self.rows if row.term.dtype is DType.I32]:
            growth = 1.0
            if isinstance(depth, int) and depth % row.depth:
                growth = expr.hint(expr.ceildiv(depth, row.depth)) * row.depth / depth
            if growth > (_MOST_PADDING if can_pad else 1):
                continue
            wanted = list(zip(row.operands, row.ranges, strict=True))
            for for_left, for_right in (wanted, wanted[::-1]):
                a, w = self._fit(left, *for_left), self._fit(right, *for_right)
                # Only the right operand's range can be promised.
                if not a or not w or a.range != Range.of_type(a.dtype):
                    continue
                if (
                    a.shift
                    if isinstance(op, ScaledMatMulOp)
                    else w.shift and isinstance(op, ConvOp)
                ):
                    continue  # The correction would be as large as the weights, or a convolution.
                yield (row.rate / growth, -bool(a.shift) - 2 * bool(w.shift)), row, (a, w)

    def _fit(self, x: Tensor, dtype: DType, limits: tuple[float, float]) -> _Fit | None:
        found, allowed = self.ranges.of(x.value), Range(*map(int, limits))
        if found.within(allowed):
            return _Fit(dtype, 0, allowed)
        # Equal layers get equal shifts, as these depend on the range's kind and not on its ends.
        kind = _promise(found, x.dtype) or Range.of_type(x.dtype)
        shift = allowed.low - kind.low if found.low < 0 <= allowed.low else -(kind.high + 1) // 2
        fits = Range(found.low + shift, found.high + shift).within(allowed)
        return _Fit(dtype, shift, allowed) if fits else None


def _only_widens(source: DType, dtype: DType) -> bool:
    return source.bits in (8, 16) and (
        dtype is DType.F32 or (dtype is DType.I32 and source.is_integer)
    )


def _promise(found: Range, dtype: DType, needed: Range | None = None) -> Range | None:
    """The narrowest of the ranges that matter, if it says more than the type does."""
    whole = Range.of_type(dtype)
    kinds = [each for each in (*_PACKED_RANGES, needed) if each and each.within(whole)]
    fitting = [each for each in kinds if found.within(each) and each.within(needed or whole)]
    return next((each for each in fitting if each != whole), None)


def _shifted(x: Tensor, fit: _Fit) -> Tensor:
    b = x.builder
    return b.cast(b.cast(x, DType.I32) + fit.shift if fit.shift else x, fit.dtype)


def _gather_shifted(table: SSAValue, fit: _Fit) -> None:
    """Let gathers read the shifted weights too, so that the model keeps only those."""
    for op in [use.operation for use in table.uses]:
        if isinstance(op, GatherOp) and op.input is table:
            b = Builder(op)
            shifted = _shifted(b.tensor(table), fit)
            read = b.build(GatherOp, shifted, b.tensor(op.indices), **op.options)
            restored = b.cast(b.cast(read, DType.I32) - fit.shift, op.spec.dtype)
            replace(op, [restored.value])


def _padded(x: Tensor, w: Tensor, multiple: int) -> tuple[Tensor, Tensor]:
    """With zeros up to a whole step of the instruction. An open depth ends in plain arithmetic."""
    b, depth = x.builder, w.shape[-2]
    if not isinstance(depth, int) or not (missing := -depth % multiple):
        return x, w
    x = b.pad(x, [0] * x.rank, replaced([0] * x.rank, x.rank - 1, missing))
    w = b.pad(w, [0] * w.rank, replaced([0] * w.rank, w.rank - 2, missing))
    return b.build(StopFusionOp, x, by="fit-operands"), w


def _built(op: Product, *operands: Tensor, **changes: Any) -> Tensor:
    widen = {} if isinstance(op, ScaledMatMulOp) else {"widen": True}
    return operands[0].builder.build(type(op), *operands, **(op.options | widen | changes))
