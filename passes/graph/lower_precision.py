"""`precision=`: contractions round their operands, for faster instructions."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import spec_of
from ...dialects.graph import (
    Builder,
    CastOp,
    ConvOp,
    MatMulOp,
    PadOp,
    PoolOp,
    ReshapeOp,
    SliceOp,
    SplitOp,
    StopFusionOp,
    Tensor,
    TransposeOp,
)
from ...dialects.targets.target import target_of
from ...errors import BrazeError
from ..rewriting.base import Pass
from ..rewriting.reporting import count, remark
from ..rewriting.rules import erase_if_unused, replace
from .projections import NARROWABLE
from .weights import Weights

# With fewer channels, rounding an element costs as much as its products save.
_MIN_CHANNELS = 16
# Two activations are both rounded and packed in every call. This is above any attention's heads.
_MIN_SIDE_WITHOUT_WEIGHTS = 384
# Tensor cores take tiles of about this many rows. With fewer, the rounding would be all the work.
_MIN_GPU_SIDE = 16
# A slice that keeps this share, as a stride of 2 in an image does, is taken after the rounding.
_MIN_SLICED_SHARE = 1 / 4

_Move = ReshapeOp | TransposeOp | SliceOp | PadOp


@dataclass(frozen=True)
class LowerPrecision(Pass):
    """Round the operands of matmuls and convolutions to bf16 or tf32. The sums stay f32.

        %y = graph.matmul %x, %w : tensor<128x64xf32>

    becomes

        %0 = graph.cast %x : tensor<128x64xbf16>
        %1 = graph.cast %w : tensor<64x64xbf16>
        %y = graph.matmul %0, %1, widen = true : tensor<128x64xf32>

    `precision=` adds this pass. It leaves alone what would not gain: few channels, as in a
    depthwise convolution, and on a CPU products of two activations unless they are large. The
    module gets the attribute `braze.precision`, which allows instructions that round more.
    On a CPU without an instruction for bf16, the pass only makes a remark.

    tf32 is an f32 with 11 bits, which `graph.round_tf32` makes. With tf32x3 nothing is rounded, as
    three instructions take all the bits. Both need a GPU.
    """

    name = "lower-precision"
    needs_target = True
    approximates = True

    to: Literal["bf16", "tf32", "tf32x3"] = "bf16"
    """The type of the operands."""
    always: bool = False
    """Round whatever the target is, to see the error that another processor would give."""

    def run(self, module: ModuleOp) -> None:
        target, weights = target_of(module), Weights()
        ops = [op for function in program.functions(module) for op in program.statements(function)]
        products = [op for op in ops if isinstance(op, MatMulOp | ConvOp)]
        products = [op for op in products if _gains(op, weights, target.is_gpu)]
        has_bf16 = any(row.operands == (DType.BF16, DType.BF16) for row in target.instructions)
        if self.to != "bf16" and not (self.always or target.is_gpu):
            raise BrazeError(f"the precision {self.to} needs a GPU's target, not {target.cpu}")
        if not (self.always or has_bf16):
            if products:
                remark(products[0], f"precision stays f32: {target.cpu} has no bf16 instruction")
            return
        program.set_precision(module, self.to)
        if target.is_gpu:  # Tensor cores take either 16-bit float as it is.
            halves = {op: set(map(_half_of, op.operands)) for op in products}
            products = [op for op in products if len(halves[op]) > 1 or None in halves[op]]
        products = [] if self.to == "tf32x3" else products
        known: dict[Block | None, dict[SSAValue, SSAValue]] = defaultdict(dict)
        for op in products:
            b, sources = Builder(op), [each.owner for each in op.operands]
            operands = [
                self._rounded(b.tensor(each), weights, target.is_gpu, known[op.parent])
                for each in op.operands
            ]
            product = b.build(type(op), *operands, **op.options | {"widen": True})
            replace(op, [b.cast(product, op.spec.dtype).value])
            erase_if_unused([op for op in sources if isinstance(op, _Move | PoolOp)], b.created)
        for op in ops if products else ():
            if isinstance(op, SplitOp) and op.parent:
                self._round_whole(op)
        count("contractions rounded", len(products))

    def _round_whole(self, split: SplitOp) -> None:
        """If all its pieces are only rounded, as merged queries, keys and values are."""
        users = [[use.operation for use in piece.uses] for piece in split.results]
        if all(each and all(map(self._is_rounding, each)) for each in users):
            b = Builder(split)
            stop = op if isinstance(op := split.input.owner, StopFusionOp) else None
            whole = self._narrowed(b.tensor(stop.input if stop else split.input))
            whole = b.build(StopFusionOp, whole, **stop.options) if stop else whole
            for piece, roundings in zip(
                b.split(whole, split.options["sizes"], split.axis.data), users, strict=True
            ):
                for op in roundings:
                    replace(op, [piece.value])
            erase_if_unused([split], b.created)

    def _is_rounding(self, op: Operation) -> bool:
        if self.to == "bf16":
            return isinstance(op, CastOp) and op.spec.dtype is DType.BF16
        return op.name == "graph.round_tf32"

    def _narrowed(self, x: Tensor) -> Tensor:
        if self.to == "bf16":
            return x.builder.cast(x, DType.BF16)
        return x.builder.cast(x, DType.F32) if _half_of(x.value) else x.builder.round_tf32(x)

    def _rounded(
        self, x: Tensor, weights: Weights, is_gpu: bool, known: dict[SSAValue, SSAValue]
    ) -> Tensor:
        """An activation is rounded before its views and padding, in its producer's kernel."""
        b, moves = x.builder, list[_Move | PoolOp]()
        while x.dtype is not DType.BF16 and isinstance(move := x.value.owner, _Move | PoolOp):
            is_known = x.value in known
            if is_known or x.value in weights or not _is_better_after_cast(move, is_gpu):
                break
            moves.append(move)
            x = b.tensor(move.input)
        x = b.tensor(found) if (found := known.get(x.value)) else self._narrowed(x)
        for move in reversed(moves):
            fill = [self._narrowed(b.tensor(each)) for each in move.operands[1:]]
            x = b.build(type(move), x, *fill, **move.options)
            known[move.result] = x.value
        return x


def _half_of(value: SSAValue) -> DType | None:
    """The 16-bit float that holds it exactly, if it is one or was widened from one."""
    while isinstance(op := value.owner, _Move | CastOp) and not spec_of(value).dtype.is_half:
        if isinstance(op, PadOp):
            break
        value = op.input
    return dtype if (dtype := spec_of(value).dtype).is_half else None


def _is_only_multiplied(value: SSAValue) -> bool:
    return all(
        _is_only_multiplied(op.result)
        if isinstance(op, _Move)
        else isinstance(op, MatMulOp | ConvOp)
        for op in (use.operation for use in value.uses)
    )


def _gains(op: MatMulOp | ConvOp, weights: Weights, is_gpu: bool) -> bool:
    left, right = map(spec_of, op.operands)
    constants = sum(each in weights for each in op.operands)
    if constants == 2 or left.dtype not in NARROWABLE or right.dtype not in NARROWABLE:
        return False
    depth, columns = map(expr.hint, right.shape[-2:])
    if constants == 0 and isinstance(op, MatMulOp):
        least = _MIN_GPU_SIDE if is_gpu else _MIN_SIDE_WITHOUT_WEIGHTS
        return min(expr.hint(left.shape[-2]), depth, columns) >= least
    if is_gpu and isinstance(op, ConvOp) and op.groups.data == 1:  # Its window adds to the depth.
        depth = expr.hint(expr.product(right.shape[:-1]))
    return depth >= _MIN_CHANNELS


def _is_better_after_cast(move: _Move | PoolOp, is_gpu: bool) -> bool:
    if isinstance(move, PoolOp):  # Rounding keeps the order, and a GPU then moves half the bytes.
        is_max = move.combiner.data == "max" and move.input.has_one_use()
        return is_gpu and is_max and _is_only_multiplied(move.result)
    if isinstance(move, PadOp):  # It copies anyway, which only helps if it is the one reader.
        return move.input.has_one_use() and move.result.has_one_use()
    kept, whole = move.spec.size, spec_of(move.input).size
    if expr.symbols(whole) - expr.symbols(kept):  # It may be a small part, as of a state's buffer.
        return False
    return expr.hint(kept) >= _MIN_SLICED_SHARE * expr.hint(whole)
