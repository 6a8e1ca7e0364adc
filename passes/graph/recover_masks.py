"""Finding the indices again in masks that an exporter has already computed and stored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects import graph
from ...dialects.core import program
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array
from ...dialects.graph.folding import FOLD_LIMIT, MOVEMENT
from ..rewriting.base import Pass
from ..rewriting.rules import replace

_ON_THE_WAY = (graph.ElementwiseOp, graph.CastOp, *MOVEMENT)


@dataclass(frozen=True)
class RecoverMasks(Pass):
    """Turn a stored range, triangle or band on the way to a maximum into arithmetic on indices.

        %mask = graph.constant i1 [1, 0, 0, 1, 1, 0, 1, 1, 1] : tensor<3x3xi1>

    becomes, if it is large,

        %mask = graph.le (%columns - %rows), %zero : tensor<3x3xi1>

    Such a mask then takes no memory, and `--online-reductions` can see which blocks it hides.
    """

    name = "recover-masks"

    def run(self, module: ModuleOp) -> None:
        for function in program.functions(module):
            masking: set[Operation | object] = set()
            for op in reversed(program.statements(function)):
                is_peak = isinstance(op, graph.ReduceOp) and op.combiner.data == "max"
                if is_peak or (op in masking and isinstance(op, _ON_THE_WAY)):
                    masking.update(value.owner for value in op.operands)
                elif op in masking and isinstance(op, graph.ConstantOp):
                    _recover(op)


def _recover(op: graph.ConstantOp) -> None:
    b, literal = graph.Builder(op), op.value.data
    shape = [size for size in op.spec.shape if size != 1]
    if op.is_splat or literal.size <= FOLD_LIMIT:
        return
    found = None
    if len(shape) == 1 and op.spec.dtype in (DType.I32, DType.I64):
        found = _range(b, literal.array.reshape(-1))
    elif len(shape) == 2:
        found = _band(b, literal.array.reshape(np.array(shape)))
    if found is not None:
        replace(op, [b.reshape(b.cast(found, op.spec.dtype), op.spec.shape).value])


def _range(b: graph.Builder, numbers: Array) -> graph.Tensor | None:
    is_range = (np.diff(numbers.astype(np.int64)) == 1).all() and numbers[0] < numbers[-1]
    return b.iota(len(numbers)) + int(numbers[0]) if is_range else None


def _band(b: graph.Builder, mask: Array) -> graph.Tensor | None:
    """It has one value on a run of diagonals, and another on the rest."""
    (rows, columns), bits = mask.shape, mask.view(f"u{mask.itemsize}")
    # From the bottom left corner to the top right one, there is an element of each diagonal.
    edge, edge_bits = (np.concatenate([x[:0:-1, 0], x[0]]) for x in (mask, bits))
    changes = np.flatnonzero(edge_bits[1:] != edge_bits[:-1]) + 1
    is_band = len(changes) == 1 or (len(changes) == 2 and edge_bits[0] == edge_bits[-1])
    if not is_band or not (bits[1:, 1:] == bits[:-1, :-1]).all():
        return None
    diagonal = b.iota(columns) - b.reshape(b.iota(rows), (rows, 1))
    first, *end = (int(change) - (rows - 1) for change in changes)
    inside = (diagonal >= first) & (diagonal < end[0]) if end else diagonal >= first
    return b.select(inside, b.constant(edge[changes[0]]), b.constant(edge[0]))
