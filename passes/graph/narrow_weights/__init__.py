"""`weights=`: the weights of a float model are stored in 16, 8 or 4 bits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ....dialects.core import program
from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.values import spec_of
from ....dialects.graph import Builder, ConvOp, GatherOp, MatMulOp, ScaledMatMulOp, Tensor
from ....dialects.graph.blocks import quantized_in_blocks
from ....dialects.graph.composites import widened
from ...analysis.ranges import Range
from ...rewriting.base import Pass
from ...rewriting.reporting import count
from ...rewriting.rules import replace
from ..projections import NARROWABLE
from ..weights import Weights
from .choosing import direct_outputs, gathered_tables, origin, stored_float_bytes
from .quantizing import INT4, INT8, Rounded, balance, padded, quantized

# The weights that share a scale, as in llama.cpp's Q8_0 and Q4_0.
_BLOCK = 32

_Reader = MatMulOp | ConvOp | GatherOp


@dataclass(frozen=True)
class NarrowWeights(Pass):
    """Store the weights of matmuls, convolutions and gathers in fewer bits.

        %y = graph.matmul %x, %w : tensor<16x256xf32>

    becomes, with `to=int8` or `to=int4`,

        %0 = graph.scaled_matmul (%x as i8), (%w as i8), (its scales), (the scales of %x),
            given = [left_scale] : tensor<16x256xf32>
        %y = graph.mul %0, (a unit for each column's scales) : tensor<16x256xf32>

    `weights=` adds this pass. The work on weights is left for `--hoist-constants`, and `--cse` lets
    the matmuls of one input share its integers. Each block of 32 along the depth has a scale.
    First each row of `%w` is divided by a factor, and `%x` multiplied by it, to even them out.
    A gathered table has 8 bits, and only the gathered rows are decoded. So has the weight that
    gives an output. A convolution, or a batch of matrices, has 8 bits and a scale for each column.
    With `to=bf16` the weights are rounded and the activations are not.
    """

    name = "narrow-weights"
    approximates = True

    to: Literal["int8", "int4", "bf16"] = "int8"
    """What the weights are stored as."""
    min_elements: int = 4096
    """A smaller weight stays as it is: it fits the first cache anyway."""

    def run(self, module: ModuleOp) -> None:
        for function in program.functions(module):
            ops = program.statements(function)
            stored, tables = stored_float_bytes(ops), gathered_tables(ops)
            outputs, matrices = direct_outputs(ops, Weights()), _Matrices(tables)
            for op in ops:
                if (
                    isinstance(op, _Reader)
                    and (side := self._side_to_narrow(op, stored)) is not None
                ):
                    needs_8_bits = op.result in outputs or origin(op.operands[side]) in tables
                    levels = INT4 if self.to == "int4" and not needs_8_bits else INT8
                    b = Builder(op)
                    y = (
                        _in_bf16(b, op, side)
                        if self.to == "bf16"
                        else _in_ints(b, op, side, levels, matrices)
                    )
                    replace(op, [b.cast(y, op.spec.dtype).value])
                    count("weights narrowed")

    def _side_to_narrow(self, op: _Reader, stored: dict[SSAValue, int]) -> int | None:
        """The position of the operand that is a weight, if storing it narrow would pay."""
        sides = [side for side, each in enumerate(op.operands) if each in stored]
        if len(sides) != 1 or not _has_whole_block(op, sides[0]):
            return None
        weight = op.operands[sides[0]]
        size = expr.fixed(spec_of(weight).size)
        shrinks = stored[weight] > size * (2 if self.to == "bf16" else 1)
        floats = [weight] if isinstance(op, GatherOp) else op.operands
        fits = all(spec_of(each).dtype in NARROWABLE for each in floats)
        return sides[0] if fits and shrinks and size >= self.min_elements else None


def _has_whole_block(op: Operation, side: int) -> bool:
    """Whether each result is made of a block of weights or more."""
    shape = spec_of(op.operands[side]).shape
    if isinstance(op, GatherOp):  # A table of single numbers may hold anything, such as thresholds.
        depth = shape[1 - op.axis.data] if (side, len(shape)) == (0, 2) else 0
    elif isinstance(op, ConvOp):  # A depthwise one would decode a weight for each product.
        depth = expr.product(shape[:-1]) if side == 1 and shape[-2] != 1 else 0
    else:
        depth = shape[-2] if side == 1 else shape[-1]
    return expr.fixed(depth) >= _BLOCK


def _in_bf16(b: Builder, op: _Reader, side: int) -> Tensor:
    operands = [b.tensor(each) for each in op.operands]
    operands[side] = b.cast(operands[side], DType.BF16)
    widen = {} if isinstance(op, GatherOp) else {"widen": True}
    return b.build(type(op), *operands, **op.options | widen)


class _Matrices:
    """Quantises each matrix once, for all its readers in a block."""

    def __init__(self, tables: set[SSAValue]) -> None:
        self._tables = tables
        self._balances: dict[tuple[SSAValue, object], SSAValue] = {}
        self._known: dict[tuple[SSAValue, Range, object], list[SSAValue]] = {}

    def balanced(self, x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        """Operands with the same product. The matmuls of one `x` all take the first's factors."""
        b = x.builder
        if origin(w.value) in self._tables:  # A gather needs the same integers.
            return x, w
        if (key := (x.value, b.place.parent)) not in self._balances:
            self._balances[key] = balance(w).value
        factors = b.tensor(self._balances[key])
        return widened(x) * factors, widened(w) / b.reshape(factors, [w.shape[0], 1])

    def quantized(self, w: Tensor, levels: Range) -> Rounded:
        """As three matrices, with the columns of `w`."""
        b = w.builder
        if (key := (w.value, levels, b.place.parent)) not in self._known:
            parts = quantized(w, 0, _BLOCK, levels)
            self._known[key] = [b.reshape(each, _as_matrix(each)).value for each in parts]
        return Rounded(*map(b.tensor, self._known[key]))


def _in_ints(b: Builder, op: _Reader, side: int, levels: Range, matrices: _Matrices) -> Tensor:
    left, right = map(b.tensor, op.operands)
    if isinstance(op, GatherOp):
        return _gather(op, left, right, matrices)
    if isinstance(op, ConvOp):
        integers, scales = _by_columns(b.reshape(right, _as_matrix(right)))
        options = op.options | {"widen": True}
        return b.build(ConvOp, left, b.reshape(integers, right.shape), **options) * scales
    if side == 0:
        return _matmul(right.mT, left.mT, levels, matrices).mT
    return _matmul(left, right, levels, matrices)


def _matmul(x: Tensor, w: Tensor, levels: Range, matrices: _Matrices) -> Tensor:
    b = x.builder
    if w.rank > 2:
        integers, scales = _by_columns(w)
        return b.build(MatMulOp, x, integers, widen=True) * scales
    x, w = matrices.balanced(x, w)
    right, steps, units = matrices.quantized(w, levels)
    left, left_scale = quantized_in_blocks(padded(x, x.rank - 1, _BLOCK), _BLOCK)
    return b.build(ScaledMatMulOp, left, right, steps, left_scale, given=("left_scale",)) * units


def _gather(op: GatherOp, table: Tensor, indices: Tensor, matrices: _Matrices) -> Tensor:
    """Columns are gathered from the same matrices that a matmul would read."""
    b, by_columns = table.builder, op.axis.data == 1
    parts = matrices.quantized(table, INT8) if by_columns else quantized(table, 1, _BLOCK, INT8)
    integers, steps, units = (b.build(GatherOp, each, indices, **op.options) for each in parts)
    if by_columns:
        shape = integers.shape
        integers = b.reshape(integers, [steps.shape[0], _BLOCK, *indices.shape])
        steps = b.reshape(steps, [steps.shape[0], 1, *indices.shape])
    else:
        shape = (*indices.shape, integers.shape[-2] * _BLOCK)
    values = b.reshape(b.cast(integers, DType.F32) * widened(steps) * units, shape)
    return b.slice(values, [0] * values.rank, op.spec.shape)


def _by_columns(w: Tensor) -> tuple[Tensor, Tensor]:
    """8 bits, and one scale for each column of each matrix."""
    b, (*batch, depth, columns) = w.builder, w.shape
    integers, steps, units = quantized(w, len(batch), expr.fixed(depth), INT8)
    return b.reshape(integers, w.shape), b.reshape(widened(steps) * units, [*batch, 1, columns])


def _as_matrix(x: Tensor) -> list[expr.Size]:
    return [expr.product(x.shape[:-1]), x.shape[-1]]
