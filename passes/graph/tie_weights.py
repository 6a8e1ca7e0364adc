"""A table that is also a matmul's weights is stored once."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import spec_of
from ...dialects.graph import Builder, ConstantOp, GatherOp, MatMulOp, TransposeOp
from ..rewriting.base import Pass
from ..rewriting.rules import erase_if_unused, replace
from .weights import Weights

# Two matrices are compared this many rows at a time, so that the transposed one stays in cache.
_ROWS_COMPARED = 64


@dataclass(frozen=True)
class TieWeights(Pass):
    """Gather a table's rows from its transpose, if a matmul reads that.

        %rows = graph.gather %table, %ids, axis = 0 : tensor<5x64xf32>
        %y = graph.matmul %x, (the transpose of %table) : tensor<5x100xf32>

    becomes

        %w = graph.transpose %table, perm = [1, 0] : tensor<64x100xf32>
        %columns = graph.gather %w, %ids, axis = 1 : tensor<64x5xf32>
        %rows = graph.transpose %columns, perm = [1, 0] : tensor<5x64xf32>
        %y = graph.matmul %x, %w : tensor<5x100xf32>

    These are a language model's tied embeddings. Whatever later passes make of `%w` then serves
    both. Exporters often store the transpose as a second constant, so constants of such shapes
    are compared, up to their first difference.
    """

    name = "tie-weights"

    min_elements: int = 4096
    """A smaller table is not worth the slower gather."""

    def run(self, module: ModuleOp) -> None:
        weights = Weights()
        for function in program.functions(module):
            tables: dict[Spec, dict[SSAValue, None]] = defaultdict(dict)
            for op in program.statements(function):
                if op.parent is None:  # a gather that has been replaced
                    continue
                if isinstance(op, GatherOp) and op.axis.data == 0 and op.input in weights:
                    spec = spec_of(op.input)
                    if spec.rank == 2 and expr.fixed(spec.size) >= self.min_elements:
                        tables[spec._replace(shape=spec.shape[::-1])][op.input] = None
                elif isinstance(op, MatMulOp):
                    alike = tables[spec_of(op.right)]
                    if table := next((t for t in alike if _is_transpose(op, t)), None):
                        _tie(table, op)


def _is_transpose(product: MatMulOp, table: SSAValue) -> bool:
    """Whether the product's weights are the table's transpose, and the table is in its scope."""
    first, second = table.owner, product.right.owner
    if isinstance(second, TransposeOp):
        return second.input is table and second.perm.data == (1, 0)
    if not (isinstance(first, ConstantOp) and isinstance(second, ConstantOp)):
        return False
    if (
        first.is_splat
        or second.is_splat
        or not (first.parent and first.parent.is_ancestor(product))
    ):
        return False
    bits = f"u{first.spec.dtype.itemsize}"
    rows, columns = (
        op.value.data.array.view(bits).reshape([expr.fixed(size) for size in op.spec.shape])
        for op in (first, second)
    )
    parts = (slice(at, at + _ROWS_COMPARED) for at in range(0, len(rows), _ROWS_COMPARED))
    return all(np.array_equal(rows[part].T, columns[:, part]) for part in parts)


def _tie(table: SSAValue, product: MatMulOp) -> None:
    source, old = table.owner, product.right.owner
    assert isinstance(source, Operation) and source.next_op and isinstance(old, Operation)
    b = Builder(source.next_op, source.location)
    transposed = b.transpose(b.tensor(table), [1, 0]).value
    product.operands[1] = transposed
    erase_if_unused([old], b.created)
    for op in [use.operation for use in table.uses]:
        if isinstance(op, GatherOp) and op.axis.data == 0:
            b = Builder(op)
            operands = map(b.tensor, (transposed, op.indices))
            columns = b.build(GatherOp, *operands, **op.options | {"axis": 1})
            replace(op, [b.transpose(columns, [*range(1, columns.rank), 0]).value])
