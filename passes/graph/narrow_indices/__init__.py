"""Gathers without checks, on 32-bit indices, and fewer of them.

A range analysis gives the least and the greatest value of each integer tensor. A gather whose
indices are then surely in range loses its check, and index arithmetic that fits in i32 is done in
i32, which doubles the lanes of a vector. Decision forests gain the most.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ....dialects.core import program
from ....dialects.core.attributes import Flag
from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.values import spec_of
from ....dialects.graph import Builder, CastOp, GraphOp, Tensor
from ....dialects.graph.folding import fold
from ....dialects.graph.gathers import GatheringOp
from ...analysis.ranges import Ranges, keeps_value_when_narrowed
from ...rewriting.base import Pass
from ...rewriting.rules import dependencies, erase_if_unused, replace, rewrite
from ..cse import merge_equal_operations
from . import exposing
from .tables import interleave_tables, pack_tables


@dataclass(frozen=True)
class NarrowIndices(Pass):
    """Use the ranges of integers, those in constant tables too, to make gathers cheaper.

        %next = graph.constant i64 [2, 0, 1] : tensor<3xi64>
        %i = graph.cast %flag : tensor<8xi64>
        %j = graph.gather %next, %i, axis = 0 : tensor<8xi64>
        %y = graph.gather %x, %j, axis = 0 : tensor<8xf32>

    becomes

        %next = graph.constant i32 [2, 0, 1] : tensor<3xi32>
        %i = graph.cast %flag : tensor<8xi32>
        %j = graph.gather %next, %i, axis = 0, in_bounds = true : tensor<8xi32>
        %y = graph.gather %x, %j, axis = 0, in_bounds = true : tensor<8xf32>

    Tables that are read at the same index are also merged, so that one gather serves for all.
    New tables are written as operations on the old ones, for `--hoist-constants` to move.
    """

    name = "narrow-indices"

    def run(self, module: ModuleOp) -> None:
        for function in program.functions(module):
            if not _gathers(function):
                continue
            rewrite(function, exposing.RULES)
            merge_equal_operations(function)
            ranges = Ranges()
            _drop_proven_checks(function, ranges)
            pack_tables(program.statements(function), ranges)
            rewrite(function, [interleave_tables])
            _narrow_index_arithmetic(function, ranges)
            erase_if_unused(program.statements(function))
            merge_equal_operations(function)


def _drop_proven_checks(function: FuncOp, ranges: Ranges) -> None:
    for gather in _gathers(function):
        low, high = ranges.of(gather.indices)
        size = spec_of(gather.input).shape[gather.axis.data]
        if low >= 0 and expr.is_nonnegative(size - 1 - high):
            gather.in_bounds = Flag(True)


def _narrow_index_arithmetic(function: FuncOp, ranges: Ranges) -> None:
    """Each i64 operation that fits becomes `cast(op(casts))`, and the casts in between cancel."""
    ops = program.statements(function)
    gathers = [op for op in ops if isinstance(op, GatheringOp)]
    behind_indices = set(dependencies(ops, [gather.indices for gather in gathers]))

    def can_narrow(value: SSAValue) -> bool:
        return spec_of(value).dtype is DType.I64 and ranges.fits(value, DType.I32)

    for op in ops:
        if isinstance(op, GatheringOp) and can_narrow(op.indices):
            op.operands[1] = _narrowed(Builder(op), op.indices).value
        if op in behind_indices and isinstance(op, GraphOp) and op.spec.dtype is DType.I64:
            data = [op.input] if isinstance(op, GatheringOp) else op.operands
            wide = {value for value in data if spec_of(value).dtype is DType.I64}
            if keeps_value_when_narrowed(op) and all(map(can_narrow, [*wide, *op.results])):
                _compute_in_i32(op, wide)


def _compute_in_i32(op: GraphOp, wide: set[SSAValue]) -> None:
    b = Builder(op)
    operands = [_narrowed(b, value) if value in wide else b.tensor(value) for value in op.operands]
    results = b.build_many(type(op), *operands, **op.options)
    for new, old in zip(results, op.results, strict=True):
        new.value.name_hint = old.name_hint
    replace(op, [b.cast(result, DType.I64).value for result in results])


def _narrowed(b: Builder, value: SSAValue) -> Tensor:
    """An i64 value that is known to fit, as i32."""
    source = value.owner.input if isinstance(value.owner, CastOp) else value
    narrow = b.cast(b.tensor(source), DType.I32)
    if narrow.value is not source and (folded := fold(b.created[-1], b)):
        narrow = folded[0]
    narrow.value.name_hint = narrow.value.name_hint or value.name_hint
    return narrow


def _gathers(function: FuncOp) -> list[GatheringOp]:
    return [op for op in function.walk() if isinstance(op, GatheringOp)]
